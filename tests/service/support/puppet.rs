//! A service whose model makes the calls that a test hands it, for tests of the tools themselves.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use super::{Errand, Provider, Script, Seen, Setup, Value, calls, json, says};

pub struct Puppet {
    pub app: Errand,
    pub model: Provider,
    replies: Arc<Mutex<VecDeque<Script>>>,
}

impl Puppet {
    pub async fn start(adjust: impl FnOnce(Setup) -> Setup) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::new()));
        let queue = replies.clone();
        let model = Provider::answering(move |_| queue.lock().unwrap().pop_front().unwrap_or(says("Done."))).await;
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
        std::array::from_fn(|index| Called(run["tool_calls"][index].clone()))
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Called {
        let [called] = self.run("Go", [(tool, arguments)]).await;
        called
    }
}

/// An item of a Run's `tool_calls`.
pub struct Called(pub Value);

impl Called {
    /// The output, after checking the status.
    #[track_caller]
    pub fn output(&self, status: &str) -> &str {
        assert_eq!(self.0["status"], status, "{}", self.0);
        self.0["output"].as_str().unwrap()
    }

    #[track_caller]
    pub fn says(&self, status: &str, words: &str) {
        assert!(self.output(status).contains(words), "no {words:?} in {}", self.0);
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
