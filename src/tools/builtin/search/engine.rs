//! How each search engine is asked, and how it says that it failed.

use crate::net::HttpClient;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{MAX_RESULTS, duckduckgo};
use crate::{
    config::{ConfigError, Env},
    tools::{ToolError, outbound::Service},
};

pub(super) enum Engine {
    Tavily(Service, SecretString),
    Searxng(Service),
    DuckDuckGo(Service),
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Hit {
    pub url: String,
    pub title: Option<String>,
    pub content: Option<String>,
}

#[derive(Deserialize)]
struct Found {
    results: Vec<Hit>,
    #[serde(default)]
    unresponsive_engines: Vec<IgnoredAny>,
}

impl Engine {
    pub fn configured(env: &Env, client: &HttpClient) -> Result<Vec<Self>, ConfigError> {
        let service = |name, base| Service::new(name, base, env, client);
        let mut engines = Vec::new();
        if let Some(key) = env.get("TAVILY_API_KEY") {
            engines.push(Self::Tavily(service("Tavily", ("TAVILY_BASE_URL", "https://api.tavily.com"))?, key.into()));
        }
        if let Some(base) = env.get("SEARXNG_BASE_URL") {
            engines.push(Self::Searxng(service("SearXNG", ("SEARXNG_BASE_URL", base))?));
        }
        engines.push(Self::DuckDuckGo(service("DuckDuckGo", ("DUCKDUCKGO_BASE_URL", "https://html.duckduckgo.com"))?));
        Ok(engines)
    }

    /// An empty list means that the engine worked and found nothing.
    pub async fn search(&self, query: &str, timeout: Duration) -> Result<Vec<Hit>, ToolError> {
        match self {
            Self::Tavily(service, key) => tavily(service, key, query, timeout).await,
            Self::Searxng(service) => searxng(service, query, timeout).await,
            Self::DuckDuckGo(service) => duckduckgo::search(service, query, timeout).await,
        }
    }
}

async fn tavily(service: &Service, key: &SecretString, query: &str, timeout: Duration) -> Result<Vec<Hit>, ToolError> {
    let ask = || async {
        let request = service.request(Method::POST, "/search", timeout).await?.bearer_auth(key.expose_secret());
        service.send(request.json(&json!({ "query": query, "max_results": MAX_RESULTS }))).await
    };
    let mut answer = ask().await?;
    if answer.status.is_server_error() {
        answer = ask().await?;
    }
    match answer.status.as_u16() {
        401 | 403 => Err(service.rest(Duration::from_mins(5), service.failed("it refused TAVILY_API_KEY"))),
        432 | 433 => Err(service.rest(Duration::from_hours(1), service.failed("the plan's allowance is used up"))),
        _ => Ok(service.json::<Found>(&answer)?.results),
    }
}

async fn searxng(service: &Service, query: &str, timeout: Duration) -> Result<Vec<Hit>, ToolError> {
    let request = service.request(Method::GET, "/search", timeout).await?.query(&[("q", query), ("format", "json")]);
    let answer = service.send(request).await?;
    match answer.status {
        StatusCode::FORBIDDEN => Err(service.failed("HTTP 403; list `json` under search.formats in its settings.yml")),
        StatusCode::TOO_MANY_REQUESTS => {
            Err(service.failed("HTTP 429; set server.limiter to false in its settings.yml"))
        }
        _ => match service.json::<Found>(&answer)? {
            Found { results, unresponsive_engines } if results.is_empty() && !unresponsive_engines.is_empty() => {
                Err(service.failed("its engines did not answer"))
            }
            found => Ok(found.results),
        },
    }
}
