//! Calling tools through whole runs, for tests of the tools themselves.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use super::{Client, Errand, Provider, Script, Seen, Setup, Value, calls, column, json, says};

/// A service whose model makes the calls that a test hands it.
pub struct ToolHarness {
    pub app: Errand,
    pub model: Provider,
    replies: Arc<Mutex<VecDeque<Script>>>,
}

impl ToolHarness {
    pub async fn start(adjust: impl FnOnce(Setup) -> Setup) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::new()));
        let queue = replies.clone();
        // A long conversation's summary is asked for at any moment, and must not take a run's reply.
        let model = Provider::answering(move |asked| {
            queue.lock().unwrap().pop_front_if(|_| !asked.is_summary()).unwrap_or(says("Done."))
        })
        .await;
        let app = adjust(Setup::new(&model).await).start().await;
        Self { app, model, replies }
    }

    /// The model's next replies. After them it says "Done."
    pub fn will(&self, replies: impl IntoIterator<Item = Script>) {
        self.replies.lock().unwrap().extend(replies);
    }

    /// Makes the calls one after another in one run, which must go on to its answer.
    pub async fn run<const N: usize>(&self, user_input: &str, wanted: [(&str, Value); N]) -> [Called; N] {
        self.will(wanted.map(|(tool, arguments)| calls(tool, arguments)));
        let run = self.app.call(json!({"user_input": user_input, "mode": "react"})).await;
        assert_eq!(run["answer"], "Done.", "{run}");
        std::array::from_fn(|index| Called::of(&run, index))
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Called {
        let [called] = self.run("Go", [(tool, arguments)]).await;
        called
    }
}

/// Makes the call that the user's message spells out, then answers.
pub async fn obedient_model() -> Provider {
    Provider::answering(|asked| match serde_json::from_str::<(String, Value)>(asked.last_user()) {
        Ok((tool, arguments)) if asked.tool_results().is_empty() => calls(&tool, arguments),
        _ => says("Done."),
    })
    .await
}

/// A request that [`obedient_model`] turns into that call.
pub fn order(tool: &str, arguments: Value) -> Value {
    json!({"user_input": json!([tool, arguments]).to_string(), "mode": "react"})
}

/// An item of a Run's `tool_calls`.
#[derive(Debug)]
pub struct Called {
    pub status: String,
    pub output: String,
    /// The path of each file.
    pub artifacts: Vec<String>,
    pub file_names: Vec<String>,
}

impl Called {
    pub fn of(run: &Value, index: usize) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_else(|| panic!("no call {index} in {run}")).to_owned();
        let path = |it: &Value| format!("/api/runs/{}/artifacts/{}", text(&run["run_id"]), text(&it["artifact_id"]));
        let call = &run["tool_calls"][index];
        let artifacts = call["artifacts"].as_array().into_iter().flatten().map(path).collect();
        let file_names = call["artifacts"].as_array().into_iter().flatten().map(|it| text(&it["name"])).collect();
        Self { status: text(&call["status"]), output: text(&call["output"]), artifacts, file_names }
    }

    /// The output, after checking the status.
    #[track_caller]
    pub fn expect(&self, status: &str) -> &str {
        assert_eq!(self.status, status, "{}", self.output);
        &self.output
    }

    #[track_caller]
    pub fn says(&self, status: &str, words: &str) {
        assert!(self.expect(status).contains(words), "no {words:?} in {}", self.output);
    }

    #[track_caller]
    pub fn fails_with(&self, words: &str) {
        self.says("error", words);
    }
}

impl Client {
    pub async fn use_tool(&self, tool: &str, arguments: Value) -> Called {
        Called::of(&self.call(order(tool, arguments)).await, 0)
    }

    pub async fn python(&self, code: &str) -> Called {
        self.use_tool("python", json!({"code": code})).await
    }

    pub async fn tool_names(&self) -> Vec<String> {
        serde_json::from_value(column(&self.get("/api/tools?limit=500").await.expect(200)["items"], "name")).unwrap()
    }
}

/// A value of the request's query, or else of its form body.
pub fn parameter(seen: &Seen, name: &str) -> String {
    let pairs = seen.uri.query().map_or(&*seen.body, str::as_bytes);
    form_urlencoded::parse(pairs).find(|(key, _)| key == name).unwrap_or_default().1.into_owned()
}

/// A port that refuses connections for as long as it is held: bound, so nobody else takes it, but not listening.
pub struct DeadEnd {
    pub url: String,
    _socket: tokio::net::TcpSocket,
}

impl Default for DeadEnd {
    fn default() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self { url: format!("http://{}", socket.local_addr().unwrap()), _socket: socket }
    }
}
