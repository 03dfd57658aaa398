//! Reading the streams of other protocols, and the scenes that their tests share.

use axum::http::Method;
use reqwest::{RequestBuilder, Response};

use super::{shop::Shop, *};

/// The `data` of each frame, with `[DONE]` as a string.
pub struct Frames {
    response: Response,
    buffer: Vec<u8>,
    pub seen: Vec<Value>,
    /// Enough of a Run for [`Client::until`].
    pub run: Value,
}

impl Frames {
    pub async fn post(client: &Client, path: &str, body: Value) -> Self {
        Self::open(client.request(Method::POST, path).json(&body)).await
    }

    pub async fn open(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 200, "{}", response.text().await.unwrap());
        let run = json!({"run_id": response.headers()["x-run-id"].to_str().unwrap()});
        Self { response, buffer: Vec::new(), seen: Vec::new(), run }
    }

    async fn next(&mut self) -> Option<&Value> {
        loop {
            let Some(end) = self.buffer.iter().position(|byte| *byte == b'\n') else {
                self.buffer.extend(self.response.chunk().await.unwrap()?);
                continue;
            };
            let line = String::from_utf8(self.buffer.drain(..=end).collect()).unwrap();
            if let Some(data) = line.trim_end().strip_prefix("data: ") {
                self.seen.push(serde_json::from_str(data).unwrap_or(data.into()));
                return self.seen.last();
            }
        }
    }

    /// Reads up to the first frame that has `text` anywhere in it.
    pub async fn until(&mut self, text: &str) {
        while !self.next().await.unwrap_or_else(|| panic!("the stream closed before {text}")).to_string().contains(text)
        {
        }
    }

    pub async fn finish(mut self) -> Self {
        while self.next().await.is_some() {}
        self
    }

    pub fn of_type(&self, kind: &str) -> Vec<&Value> {
        self.seen.iter().filter(|frame| frame["type"] == kind).collect()
    }

    /// The strings at a JSON pointer in each frame, joined.
    pub fn joined(&self, pointer: &str) -> String {
        self.seen.iter().filter_map(|frame| frame.pointer(pointer)?.as_str()).collect()
    }
}

pub fn calculates(expression: &str) -> [(&'static str, Value); 1] {
    [("calculator", json!({"expression": expression}))]
}

/// With every result reviewed: calculates, answers "It is 41.", and is sent back to answer "It is 42.".
pub async fn revising_once() -> Provider {
    Provider::scripted([
        calls_all(calculates("6*7")),
        reviews("pass", ""),
        says("It is 41.").paced(std::time::Duration::from_millis(10)),
        reviews("revise", "Look again"),
        says("It is 42."),
        reviews("pass", ""),
    ])
    .await
}

pub fn refund_of(order: &str) -> (&'static str, Value) {
    ("refund", json!({"order": order}))
}

/// With a tool `refund` that needs approval, and the shop that it calls.
pub async fn with_shop(model: &Provider) -> (Setup, Shop) {
    let shop = Shop::open().await;
    (Setup::new(model).await.config(&shop.tool("approval = true")), shop)
}

pub fn orders(shop: &Mock) -> Value {
    shop.seen().iter().map(|seen| seen.json()["order"].take()).collect()
}
