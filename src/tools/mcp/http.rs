//! The requests of the streamable HTTP transport. Unlike `rmcp`'s own client, this one repairs what it reads.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::{
    Client, Response,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION},
};
use rmcp::{
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
    },
};
use sse_stream::{Sse, SseStream};
use tokio_util::bytes::Bytes;
use url::Url;

use super::messages::{MAX_MESSAGE_BYTES, repair};

const SESSION_ID: &str = "mcp-session-id";
const MAX_REDIRECTS: usize = 5;
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type HttpError = StreamableHttpError<reqwest::Error>;

#[derive(Clone)]
pub struct McpHttpClient {
    client: Client,
    /// The configured URL, or where that redirects to.
    url: Arc<Mutex<Url>>,
}

impl McpHttpClient {
    pub fn new(client: &Client, url: &Url) -> Self {
        Self { client: client.clone(), url: Arc::new(Mutex::new(url.clone())) }
    }

    /// A server of the transport before streamable HTTP answers a GET with an `endpoint` event.
    pub async fn is_legacy_sse(&self, headers: &Headers) -> bool {
        let request = self.client.get(self.url()).headers(HeaderMap::from_iter(headers.clone()));
        let Ok(response) = request.header(ACCEPT, "text/event-stream").timeout(PROBE_TIMEOUT).send().await else {
            return false;
        };
        matches!(SseStream::from_bytes_stream(body(response)).boxed().next().await, Some(Ok(it)) if is_endpoint(&it))
    }

    fn url(&self) -> Url {
        self.url.lock().expect("never poisoned").clone()
    }

    async fn post(&self, message: &ClientJsonRpcMessage, headers: HeaderMap) -> Result<Response, HttpError> {
        let mut url = self.url();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.client.post(url.clone()).header(ACCEPT, "application/json, text/event-stream");
            let response = request.json(message).headers(headers.clone()).send().await;
            let response = response.map_err(reqwest::Error::without_url)?;
            let location = response.headers().get(LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
            let Some(location) = location.filter(|_| matches!(response.status().as_u16(), 301 | 302 | 307 | 308))
            else {
                *self.url.lock().expect("never poisoned") = url;
                return Ok(response);
            };
            let elsewhere = location.origin().ascii_serialization();
            url = on_same_server(&url, location)
                .ok_or_else(|| unexpected(format!("a redirect to {elsewhere}; if you trust it, put it in `url`")))?;
        }
        Err(unexpected("too many redirects".into()))
    }
}

impl StreamableHttpClient for McpHttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Posted, HttpError> {
        let mut headers = HeaderMap::from_iter(headers);
        if let Some(session) = session.as_deref().and_then(|id| HeaderValue::try_from(id).ok()) {
            headers.insert(SESSION_ID, session);
        }
        let response = self.post(&message, headers).await?;
        let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let (status, new_session) = (response.status(), header(SESSION_ID));
        let is_stream = header(CONTENT_TYPE.as_str()).is_some_and(|it| it.to_lowercase().contains("event-stream"));
        let awaits_result = matches!(message, ClientJsonRpcMessage::Request(_));
        match status.as_u16() {
            404 if session.is_some() => return Err(HttpError::SessionExpired),
            202 | 204 => return Ok(Posted::Accepted),
            200..300 if !awaits_result => return Ok(Posted::Accepted),
            200..300 if is_stream => {
                return Ok(Posted::Sse(repair_events(SseStream::from_bytes_stream(body(response))), new_session));
            }
            _ => {}
        }
        let text = repair(&body(response).try_collect::<Vec<_>>().await?.concat());
        match (serde_json::from_str(&text), status.as_u16()) {
            (Ok(reply), 200..300) => Ok(Posted::Json(reply, new_session)),
            (Ok(reply @ ServerJsonRpcMessage::Error(_)), code) if !matches!(code, 401 | 403 | 429) => {
                Ok(Posted::Json(reply, new_session))
            }
            _ => Err(unexpected(format!("HTTP {status}: {text:.300}"))),
        }
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        self.client.get_stream(self.url().as_str().into(), session, last_event, auth, headers).await.map(repair_events)
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.client.delete_session(self.url().as_str().into(), session, auth, headers).await
    }
}

/// The headers hold keys, so a redirect may change the path or turn TLS on, and nothing else.
fn on_same_server(from: &Url, mut to: Url) -> Option<Url> {
    // A server behind a proxy that ends TLS does not know that it is reached by `https`.
    if from.scheme() == "https" {
        to.set_scheme("https").ok()?;
    }
    (matches!(to.scheme(), "http" | "https") && to.host() == from.host() && to.port() == from.port()).then_some(to)
}

fn body(response: Response) -> impl Stream<Item = std::io::Result<Bytes>> + Send + 'static {
    let mut total = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| std::io::Error::other(error.without_url()))?;
        total += chunk.len();
        if total > MAX_MESSAGE_BYTES { Err(std::io::Error::other("a reply of more than 16 MiB")) } else { Ok(chunk) }
    })
}

/// Some old servers answer even a POST with their `endpoint` event, and then stay silent.
fn repair_events(events: impl Stream<Item = Result<Sse, SseError>> + Send + 'static) -> Events {
    let events = events.try_take_while(|event| std::future::ready(Ok(!is_endpoint(event))));
    events.map_ok(|event| Sse { data: event.data.map(|data| repair(data.as_bytes())), ..event }).boxed()
}

fn is_endpoint(event: &Sse) -> bool {
    event.event.as_deref() == Some("endpoint")
}

fn unexpected(reply: String) -> HttpError {
    HttpError::UnexpectedServerResponse(reply.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_keeps_the_host_the_port_and_tls() {
        let follow = |from: &str, to: &str| on_same_server(&from.parse().unwrap(), to.parse().unwrap());
        for (from, to) in [("https://a.test/mcp", "http://a.test/mcp/"), ("http://a.test/mcp", "https://a.test/mcp/")] {
            assert_eq!(follow(from, to).unwrap().as_str(), "https://a.test/mcp/");
        }
        for to in ["https://b.test/mcp", "https://a.test:8443/mcp", "https://x.a.test/mcp"] {
            assert_eq!(follow("https://a.test/mcp", to), None, "{to}");
        }
    }
}
