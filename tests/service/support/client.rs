//! Calling the service.

use axum::http::{HeaderMap, Method};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

use super::{PATIENCE, eventually};

#[derive(Clone)]
pub struct Client {
    pub url: String,
    http: reqwest::Client,
    headers: HeaderMap,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// The body as JSON, or as a string if it is not JSON.
    pub body: Value,
}

impl Reply {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        Self { status, headers, body: serde_json::from_str(&text).unwrap_or(text.into()) }
    }

    /// The body, after checking the status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// The detail, after checking that this is that problem.
    #[track_caller]
    pub fn problem(self, status: u16, code: &str) -> String {
        assert_eq!((self.status, &self.body["code"]), (status, &json!(code)), "{}", self.body);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self.body["detail"].as_str().unwrap().to_owned()
    }
}

/// A bare string stands for `{"user_input": …}`.
fn fields(fields: impl Into<Value>) -> Value {
    match fields.into() {
        Value::String(text) => json!({"user_input": text}),
        fields => fields,
    }
}

/// The path of a run, from a Run or from a `run_started` event.
pub fn run_path(run: &Value) -> String {
    format!("/api/runs/{}", run["run_id"].as_str().unwrap_or_else(|| panic!("not a run: {run}")))
}

impl Client {
    pub fn new(url: String) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).read_timeout(PATIENCE).build().unwrap();
        Self { url, http, headers: HeaderMap::new() }
    }

    /// The same client, sending this header with every request.
    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name, value.parse().unwrap());
        client
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).headers(self.headers.clone())
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::of(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::of(self.request(Method::POST, path).json(&body)).await
    }

    /// Runs the agent to its end.
    pub async fn call(&self, request: impl Into<Value>) -> Value {
        self.post("/api/agent/call_agent", fields(request)).await.expect(200)
    }

    /// Starts a run in the background.
    pub async fn start(&self, request: impl Into<Value>) -> Value {
        self.post("/api/runs", fields(request)).await.expect(202)
    }

    pub async fn stream(&self, request: impl Into<Value>) -> Events {
        Events::open(self.request(Method::POST, "/api/agent/stream_agent").json(&fields(request))).await
    }

    pub async fn events(&self, run: &Value) -> Events {
        Events::open(self.request(Method::GET, &format!("{}/events", run_path(run)))).await
    }

    /// Reads the run until it has `status`.
    pub async fn until(&self, run: &Value, status: &str) -> Value {
        let reached = async || {
            let run = self.get(&run_path(run)).await.expect(200);
            let ended = ["completed", "failed", "cancelled"].iter().any(|end| run["status"] == *end);
            assert!(run["status"] == status || !ended, "expected {status}: {run}");
            (run["status"] == status).then_some(run)
        };
        eventually(&format!("the run is {status}"), reached).await
    }

    /// The role and content of each of a conversation's messages.
    pub async fn messages(&self, conversation: &str) -> Vec<(String, String)> {
        let page = self.get(&format!("/api/conversations/{conversation}/messages?limit=500")).await.expect(200);
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        page["items"].as_array().unwrap().iter().map(|it| (text(&it["role"]), text(&it["content"]))).collect()
    }
}

/// A stream of Errand's own events, read as a client would.
pub struct Events {
    response: Response,
    buffer: Vec<u8>,
    /// The `data` of each event so far.
    pub seen: Vec<Value>,
    pub last_id: String,
    /// The tokens since the last `answer_reset`, joined.
    pub text: String,
    pub comments: usize,
}

impl Events {
    pub async fn open(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 200, "{}", response.text().await.unwrap());
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self {
            response,
            buffer: Vec::new(),
            seen: Vec::new(),
            last_id: String::new(),
            text: String::new(),
            comments: 0,
        }
    }

    /// Hangs up, and goes on from the last event through `request`.
    pub async fn reconnect(self, request: RequestBuilder) -> Self {
        let Self { response, seen, last_id, text, .. } = self;
        drop(response);
        Self { seen, text, ..Self::open(request.header("last-event-id", &last_id)).await }.after(last_id)
    }

    fn after(self, last_id: String) -> Self {
        Self { last_id, ..self }
    }

    /// The next event, or null for a comment. `None` when the stream has closed.
    pub async fn next(&mut self) -> Option<Value> {
        let end = loop {
            match self.buffer.windows(2).position(|pair| pair == b"\n\n") {
                Some(end) => break end,
                None => self.buffer.extend(self.response.chunk().await.ok()??),
            }
        };
        let frame = String::from_utf8(self.buffer.drain(..end + 2).collect()).unwrap();
        let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
        let Some(data) = field("data: ") else {
            self.comments += 1;
            return Some(Value::Null);
        };
        let event: Value = serde_json::from_str(data).unwrap();
        assert_eq!(event["type"], field("event: ").unwrap());
        self.last_id = field("id: ").unwrap().to_owned();
        match event["type"].as_str().unwrap() {
            "token" => self.text += event["text"].as_str().unwrap(),
            "answer_reset" => self.text.clear(),
            _ => {}
        }
        self.seen.push(event.clone());
        Some(event)
    }

    pub async fn until(&mut self, kind: &str) -> Value {
        while let Some(event) = self.next().await {
            if event["type"] == kind {
                return event;
            }
        }
        panic!("the stream closed before {kind}: {:?}", self.seen);
    }

    pub async fn until_text(&mut self, text: &str) {
        while self.text.trim_end() != text.trim_end() {
            self.until("token").await;
        }
    }

    /// Reads to the end and gives the Run, after checking what holds for every stream.
    pub async fn finish(&mut self) -> Value {
        let run = self.until("run_finished").await["run"].take();
        assert_eq!(self.next().await, None, "nothing follows run_finished");
        assert_eq!(self.seen[0]["type"], "run_started");
        assert_eq!(self.text, run["answer"].as_str().unwrap_or_default(), "the tokens add up to the answer");
        run
    }

    /// The events' types, with each stretch of tokens as one.
    pub fn kinds(&self) -> Vec<&str> {
        let mut kinds: Vec<_> = self.seen.iter().map(|event| event["type"].as_str().unwrap()).collect();
        kinds.dedup_by(|a, b| *a == "token" && a == b);
        kinds
    }
}
