//! How each search engine is asked, and how it says that it failed.

use std::time::Duration;

use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{Hit, MAX_RESULTS, duckduckgo};
use crate::{
    config::ToolSettings,
    net::HttpClient,
    tools::{ToolError, builtin::service::Service},
};

pub enum SearchEngine {
    Tavily(Service, SecretString),
    Searxng(Service),
    DuckDuckGo(Service),
}

#[derive(Deserialize)]
struct Found {
    results: Vec<Hit>,
    #[serde(default)]
    unresponsive_engines: Vec<IgnoredAny>,
}

impl SearchEngine {
    pub fn configured(settings: &ToolSettings, client: &HttpClient) -> Vec<Self> {
        let service = |name, base| Service::new(name, base, client);
        let tavily = settings.tavily_key.clone().map(|key| Self::Tavily(service("Tavily", &settings.tavily_url), key));
        let searxng = settings.searxng_url.as_ref().map(|base| Self::Searxng(service("SearXNG", base)));
        let duckduckgo = Self::DuckDuckGo(service("DuckDuckGo", &settings.duckduckgo_url));
        tavily.into_iter().chain(searxng).chain([duckduckgo]).collect()
    }

    /// An empty list means that the engine worked and found nothing.
    pub(super) async fn search(&self, query: &str, timeout: Duration) -> Result<Vec<Hit>, ToolError> {
        match self {
            Self::Tavily(service, key) => tavily(service, key, query, timeout).await,
            Self::Searxng(service) => searxng(service, query, timeout).await,
            Self::DuckDuckGo(service) => duckduckgo::search(service, query, timeout).await,
        }
    }
}

async fn tavily(service: &Service, key: &SecretString, query: &str, timeout: Duration) -> Result<Vec<Hit>, ToolError> {
    let (key, body) = (key.expose_secret(), json!({ "query": query, "max_results": MAX_RESULTS }));
    let ask = || service.send(Method::POST, "/search", |request| request.bearer_auth(key).json(&body).timeout(timeout));
    let mut reply = ask().await?;
    if reply.status.is_server_error() {
        reply = ask().await?;
    }
    match reply.status.as_u16() {
        401 | 403 => Err(service.pause(Duration::from_mins(5), "it refused TAVILY_API_KEY")),
        432 | 433 => Err(service.pause(Duration::from_hours(1), "the plan's allowance is used up")),
        _ => Ok(service.json::<Found>(&reply)?.results),
    }
}

async fn searxng(service: &Service, query: &str, timeout: Duration) -> Result<Vec<Hit>, ToolError> {
    let reply = service.get("/search", &json!({ "q": query, "format": "json" }), timeout).await?;
    match reply.status.as_u16() {
        403 => Err(service.failed("HTTP 403; list `json` under search.formats in its settings.yml")),
        429 => Err(service.failed("HTTP 429; set server.limiter to false in its settings.yml")),
        _ => match service.json::<Found>(&reply)? {
            Found { results, unresponsive_engines } if results.is_empty() && !unresponsive_engines.is_empty() => {
                Err(service.failed("its engines did not answer"))
            }
            found => Ok(found.results),
        },
    }
}
