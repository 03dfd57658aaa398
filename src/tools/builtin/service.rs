//! The outside services behind built-in tools, which are not asked for a while once they have shut Errand out.

use std::{fmt::Display, sync::Mutex, time::Duration};

use reqwest::{Method, RequestBuilder, header::RETRY_AFTER};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use crate::{
    domain::{headline, json::replace_lone_surrogates},
    net::HttpClient,
    tools::{
        ToolError,
        outbound::{HttpReply, cause, client},
    },
};

pub struct Service {
    name: &'static str,
    pub base: Url,
    pub client: HttpClient,
    /// Until when it is not asked, and why.
    paused: Mutex<Option<(Instant, ToolError)>>,
}

impl Service {
    pub fn new(name: &'static str, base: &Url, client: &HttpClient) -> Self {
        Self { name, base: base.clone(), client: client.clone(), paused: Mutex::default() }
    }

    pub async fn get(&self, path: &str, query: &Value, timeout: Duration) -> Result<HttpReply, ToolError> {
        self.send(Method::GET, path, |request| request.query(query).timeout(timeout)).await
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<HttpReply, ToolError> {
        if let Some((until, why)) = &*self.paused.lock().expect("never poisoned")
            && Instant::now() < *until
        {
            return Err(why.clone());
        }
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        let request = complete(client(&self.client).await?.request(method, url));
        let reply = HttpReply::to(request).await.map_err(|error| self.failed(cause(error)))?;
        match reply.header(RETRY_AFTER).and_then(|seconds| seconds.parse::<u32>().ok()) {
            Some(secs) if reply.status.is_client_error() => {
                Err(self.pause(Duration::from_secs(secs.into()), refusal(&reply)))
            }
            _ => Ok(reply),
        }
    }

    /// The body of a successful reply, whatever type it claims to be.
    pub fn json<T: DeserializeOwned>(&self, reply: &HttpReply) -> Result<T, ToolError> {
        if !reply.status.is_success() {
            return Err(self.failed(refusal(reply)));
        }
        serde_json::from_slice(&replace_lone_surrogates(&reply.body.bytes))
            .map_err(|_| self.failed("its reply could not be read"))
    }

    /// Gives this failure to every call for the next `wait`, without asking the service.
    pub fn pause(&self, wait: Duration, problem: impl Display) -> ToolError {
        let why = self.failed(problem);
        *self.paused.lock().expect("never poisoned") = Some((Instant::now() + wait, why.clone()));
        why
    }

    /// Also logged, since the operator would not otherwise hear of a service that another one stood in for.
    pub fn failed(&self, problem: impl Display) -> ToolError {
        tracing::warn!(service = self.name, %problem, "a tool's service failed");
        ToolError::Failed(format!("{} failed ({problem}).", self.name))
    }
}

/// The service's own words go to the model only from a JSON field: an error page may repeat the request's key.
fn refusal(reply: &HttpReply) -> String {
    let body: Value = serde_json::from_slice(&reply.body.bytes).unwrap_or_default();
    let reason = ["/detail/error", "/reason", "/msg"].iter().find_map(|field| body.pointer(field)?.as_str());
    format!("HTTP {}", reply.status.as_u16()) + &reason.map_or(String::new(), |it| format!(", {}", headline(it, 200)))
}

/// What the model is told when no service behind a tool could reply.
pub(super) fn unavailable(what: &str, failures: impl IntoIterator<Item = ToolError>) -> ToolError {
    let failures: String = failures.into_iter().map(|failure| format!("{failure} ")).collect();
    ToolError::Failed(format!("{what} is unavailable. {failures}Go on without it, and tell the user so."))
}
