//! HTTP for tools:  replies of bounded size, and failures in words for the model.

use std::{error::Error, fmt::Display, sync::Mutex, time::Duration};

use encoding_rs::{Encoding, UTF_8};
use reqwest::{Client, Method, RequestBuilder, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::ToolError;
use crate::{
    config::{ConfigError, Env},
    domain::headline,
    net::HttpClient,
};

/// The most that is read of any reply.
const MAX_BODY_BYTES: usize = 2 << 20;

pub(super) async fn client(lazy: &HttpClient) -> Result<&Client, ToolError> {
    lazy.get().await.map_err(|error| ToolError::Failed(format!("No HTTP client could be made: {error:#}")))
}

/// A reply of any status.
pub(super) struct Answer {
    pub status: StatusCode,
    headers: header::HeaderMap,
    pub body: Vec<u8>,
    /// Whether `body` is only the start of what was sent.
    pub cut: bool,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let mut response = request.send().await?;
        let mut body = Vec::new();
        while body.len() <= MAX_BODY_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        let cut = body.len() > MAX_BODY_BYTES;
        body.truncate(MAX_BODY_BYTES);
        Ok(Self { status: response.status(), headers: std::mem::take(response.headers_mut()), body, cut })
    }

    pub fn header(&self, name: header::HeaderName) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    /// In lower case and without parameters; empty if none was sent.
    pub fn media_type(&self) -> String {
        let content_type = self.header(header::CONTENT_TYPE).unwrap_or_default();
        content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
    }

    pub fn charset(&self) -> Option<&'static Encoding> {
        charset_in(self.header(header::CONTENT_TYPE)?)
    }

    pub fn text(&self) -> String {
        self.charset().unwrap_or(UTF_8).decode(&self.body).0.into_owned()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.header(header::RETRY_AFTER)?.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()))
    }
}

pub(super) fn charset_in(content_type: &str) -> Option<&'static Encoding> {
    let content_type = content_type.to_ascii_lowercase();
    let label = content_type.split_once("charset=")?.1.split(';').next()?;
    Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes())
}

/// Why a request got no answer. It leaves out the URL, which may hold a key.
pub(super) fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "no answer in time".into();
    }
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last().unwrap_or(&error);
    let stage = if error.is_connect() { "could not connect" } else { "the request broke off" };
    format!("{stage}: {root}")
}

pub(super) fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// How long one of `tries` requests may take, so that a silent service leaves time for the others and for a message.
pub(super) fn time_share(deadline: Instant, tries: usize, most: Duration) -> Duration {
    deadline.saturating_duration_since(Instant::now()).div_f64(tries as f64 + 0.1).min(most)
}

/// An outside service behind a built-in tool.
pub(super) struct Service {
    name: &'static str,
    pub base: Url,
    pub client: HttpClient,
    /// Until when it is left alone, and why.
    resting: Mutex<Option<(Instant, ToolError)>>,
}

impl Service {
    /// At the URL in `setting`, or else at `public`.
    pub fn new(
        name: &'static str,
        (setting, public): (&str, &str),
        env: &Env,
        client: &HttpClient,
    ) -> Result<Self, ConfigError> {
        let base = web_url(env.get(setting).unwrap_or(public))
            .ok_or_else(|| ConfigError::setting(setting, "expected a URL that starts with http:// or https://"))?;
        Ok(Self { name, base, client: client.clone(), resting: Mutex::default() })
    }

    pub async fn request(&self, method: Method, path: &str, timeout: Duration) -> Result<RequestBuilder, ToolError> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        Ok(client(&self.client).await?.request(method, url).timeout(timeout))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Answer, ToolError> {
        if let Some((until, why)) = &*self.resting.lock().expect("never poisoned")
            && Instant::now() < *until
        {
            return Err(why.clone());
        }
        let answer = Answer::to(request).await.map_err(|error| self.failed(cause(error)))?;
        match answer.retry_after() {
            Some(wait) if answer.status.is_client_error() => Err(self.rest(wait, self.refused(&answer))),
            _ => Ok(answer),
        }
    }

    /// The body of a successful answer, whatever type it claims to be.
    pub fn json<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T, ToolError> {
        if !answer.status.is_success() {
            return Err(self.refused(answer));
        }
        serde_json::from_slice(&answer.body).map_err(|_| self.failed("its reply could not be read"))
    }

    /// Gives `why` to every call for the next `wait`, without asking the service.
    pub fn rest(&self, wait: Duration, why: ToolError) -> ToolError {
        *self.resting.lock().expect("never poisoned") = Some((Instant::now() + wait, why.clone()));
        why
    }

    /// The service's own words go to the model only from a JSON field: an error page may repeat the request's key.
    fn refused(&self, answer: &Answer) -> ToolError {
        let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        match ["/detail/error", "/reason", "/msg"].iter().find_map(|field| body.pointer(field)?.as_str()) {
            Some(reason) => self.failed(format_args!("HTTP {}, {}", answer.status.as_u16(), headline(reason, 200))),
            None => self.failed(format_args!("HTTP {}", answer.status.as_u16())),
        }
    }

    /// Also logged, since the operator would not otherwise hear of a service that another one stood in for.
    pub fn failed(&self, problem: impl Display) -> ToolError {
        tracing::warn!(service = self.name, %problem, "a tool's service failed");
        ToolError::Failed(format!("{} failed ({problem}).", self.name))
    }
}

/// What the model is told when no service behind a tool could answer.
pub(super) fn unavailable(what: &str, failures: impl IntoIterator<Item = ToolError>) -> ToolError {
    let failures: String = failures.into_iter().map(|failure| format!("{failure} ")).collect();
    ToolError::Failed(format!("{what} is unavailable. {failures}Go on without it, and tell the user so."))
}
