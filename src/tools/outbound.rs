//! HTTP for tools: replies of bounded size, and failures in words for the model.

use std::{error::Error, time::Duration};

use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode, header};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::ToolError;
use crate::{
    convert::{Media, starts_document},
    net::HttpClient,
};

/// The most that is read of a reply, after decompression.
const MAX_BODY_BYTES: usize = 2 << 20;
/// The same, for a reply that is of use only whole.
const MAX_FILE_BYTES: usize = 16 << 20;

/// Tools read whole replies and no streams, so they ask for compression.
pub(super) fn compressed(builder: ClientBuilder) -> ClientBuilder {
    let encodings = header::HeaderValue::from_static("gzip, deflate, br, zstd");
    builder.default_headers(header::HeaderMap::from_iter([(header::ACCEPT_ENCODING, encodings)]))
}

pub(super) async fn client(lazy: &HttpClient) -> Result<&Client, ToolError> {
    lazy.get().await.map_err(|error| ToolError::Failed(format!("No HTTP client could be made: {error:#}")))
}

/// A reply of any status.
pub struct HttpReply {
    pub status: StatusCode,
    pub headers: header::HeaderMap,
    pub body: Media,
}

impl HttpReply {
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        Self::within(request, |start| if starts_document(start) { MAX_FILE_BYTES } else { MAX_BODY_BYTES }).await
    }

    /// For a reply that may be kept as a file.
    pub async fn whole(request: RequestBuilder) -> reqwest::Result<Self> {
        Self::within(request, |_| MAX_FILE_BYTES).await
    }

    /// `limit` is given the start of the body.
    async fn within(request: RequestBuilder, limit: fn(&[u8]) -> usize) -> reqwest::Result<Self> {
        let mut response = request.send().await?;
        let mut body = Vec::new();
        while body.len() <= limit(&body)
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        let cut = body.len() > limit(&body);
        body.truncate(limit(&body));
        let headers = std::mem::take(response.headers_mut());
        let content_type = headers.get(header::CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        // The client removes the header once it has decoded the body. Some servers put a charset in it.
        let is_plain =
            |name: &[u8]| ["", "identity", "none", "utf-8"].iter().any(|it| name.eq_ignore_ascii_case(it.as_bytes()));
        let encoded =
            !body.is_empty() && headers.get(header::CONTENT_ENCODING).is_some_and(|it| !is_plain(it.as_bytes()));
        let body = Media { cut, encoded, ..Media::new(&content_type.unwrap_or_default(), body) };
        Ok(Self { status: response.status(), headers, body })
    }

    pub fn header(&self, name: header::HeaderName) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }
}

/// Why a request got no reply. It leaves out the URL, which may hold a key.
pub(super) fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "no answer in time".into();
    }
    let error = error.without_url();
    let stage = if error.is_connect() { "could not connect" } else { "the request broke off" };
    format!("{stage}: {}", root_cause(&error))
}

pub(super) fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// A list, or one item that stands for a list of one. Null stands for no item.
pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter(|item| !item.is_null())
}

pub(super) fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// How long one of `tries` requests may take, so that a silent service leaves time for the others and for a message.
pub(super) fn time_share(deadline: Instant, tries: usize, most: Duration) -> Duration {
    deadline.saturating_duration_since(Instant::now()).div_f64(tries as f64 + 0.1).min(most)
}
