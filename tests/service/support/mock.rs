//! An HTTP server that records what it is sent and answers as the test says.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, Method, Uri},
    response::IntoResponse,
    serve::ListenerExt,
};
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::eventually;

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

pub struct Mock {
    /// Scheme, host and port.
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _server: AbortOnDropHandle<()>,
}

impl Mock {
    pub async fn start<F>(answer: impl Fn(Seen) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, answer) = (seen.clone(), Arc::new(answer));
        let handler = move |method, uri, headers, body| {
            let request = Seen { method, uri, headers, body };
            log.lock().unwrap().push(request.clone());
            let answering = answer(request);
            async move { answering.await.into_response() }
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let router = Router::new().fallback(handler).layer(DefaultBodyLimit::disable());
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, seen, _server: AbortOnDropHandle::new(server) }
    }

    /// Answers everything with `text`.
    pub async fn saying(text: impl Into<String>) -> Self {
        let text = text.into();
        Self::start(move |_| std::future::ready(text.clone())).await
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub async fn until_seen(&self, count: usize) {
        let enough = async || (self.seen.lock().unwrap().len() >= count).then_some(());
        eventually(&format!("the mock has had {count} requests"), enough).await;
    }
}

/// Holds a reply until the test lets it go, which forces an order without relying on time.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub async fn pass(&self) {
        self.0.subscribe().wait_for(|open| *open).await.unwrap();
    }

    /// Waits until `count` replies are held here. Zero shows that their callers have hung up.
    pub async fn until_holding(&self, count: usize) {
        eventually(&format!("the gate holds {count}"), async || (self.0.receiver_count() == count).then_some(())).await;
    }
}
