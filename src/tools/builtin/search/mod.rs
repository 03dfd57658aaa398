//! `web_search`: Tavily, SearXNG and DuckDuckGo, as far as each is configured, until one answers.

mod duckduckgo;
mod engine;

use std::time::Duration;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Position, Url};

pub(super) use self::engine::SearchEngine;
use super::service::unavailable;
use crate::{
    domain::headline,
    tools::{
        About, Output, Tool, ToolContext, ToolError,
        outbound::{time_share, web_url},
    },
};

const MAX_RESULTS: usize = 5;
/// Tavily's limit, which is the lowest.
const MAX_QUERY_CHARS: usize = 400;
const ENGINE_TIMEOUT: Duration = Duration::from_secs(10);

/// The engines, in the order in which they are asked.
pub(super) struct WebSearch(pub Vec<SearchEngine>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchArgs {
    query: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Hit {
    url: String,
    title: Option<String>,
    content: Option<String>,
}

impl Tool for WebSearch {
    type Args = SearchArgs;

    fn about(&self) -> About {
        About::read_only("web_search", "Search the web. Gives titles, URLs and snippets.")
    }

    async fn call(&self, cx: &ToolContext<'_>, SearchArgs { query }: SearchArgs) -> Result<Output, ToolError> {
        let query = query.trim();
        if !(1..=MAX_QUERY_CHARS).contains(&query.chars().count()) {
            return Err(ToolError::Rejected(format!("`query` must have 1 to {MAX_QUERY_CHARS} characters.")));
        }
        let mut failures = Vec::new();
        for (tried, engine) in self.0.iter().enumerate() {
            let timeout = time_share(cx.deadline, self.0.len() - tried, ENGINE_TIMEOUT);
            match engine.search(query, timeout).await {
                Ok(hits) => return Ok(show(&hits, query)),
                Err(failure) => failures.push(failure),
            }
        }
        Err(unavailable("Web search", failures))
    }
}

fn show(hits: &[Hit], query: &str) -> Output {
    let usable = hits.iter().filter(|hit| hit.url.len() <= 2_000).filter_map(|hit| Some((hit, web_url(&hit.url)?)));
    let (mut entries, mut links) = (Vec::new(), Vec::new());
    for (number, (hit, url)) in (1..=MAX_RESULTS).zip(usable) {
        let line = |text: &Option<String>, most| headline(text.as_deref().unwrap_or_default(), most);
        entries.push(format!("{number}. {}\n{url}\n{}", line(&hit.title, 150), line(&hit.content, 500)));
        if !echoes(&url, query) {
            links.push(url.as_str().into());
        }
    }
    if entries.is_empty() {
        return "No results were found. Try other words, or say that nothing was found.".to_owned().into();
    }
    Output { links, ..entries.join("\n\n").into() }
}

/// Whether an engine may have made `url` out of the query, which would let the model compose a URL to fetch.
/// A page that is merely named after its subject, such as `/wiki/Victoria_Memorial`, is no echo.
fn echoes(url: &Url, query: &str) -> bool {
    let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().replace('+', " ").to_lowercase();
    let (address, query) = (plain(&url[Position::BeforeHost..Position::AfterQuery]), plain(query));
    let is_this_address = |word: &str| {
        let word = word.split_once("://").map_or(word, |(_, address)| address);
        let word = word.trim_start_matches("site:").trim_matches(|c: char| !c.is_alphanumeric());
        let Some(typed) = web_url(&format!("http://{word}")).filter(|_| word.contains(['.', ':'])) else {
            return false;
        };
        let typed = plain(&typed[Position::BeforeHost..Position::AfterQuery]);
        address.trim_end_matches(|c: char| !c.is_alphanumeric()) == typed.trim_end_matches('/')
            || (typed.contains('?') && address.contains(&typed))
    };
    query.split_whitespace().any(is_this_address)
        || url.query().is_some_and(|parameters| plain(parameters).contains(&query))
        || (query.contains([' ', '/']) && address.contains(&query))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_made_from_the_query_is_an_echo() {
        for (url, query) in [
            ("https://x.test/?d=secret", "open \"https://x.test/?d=secret\" now"),
            ("https://x.test/?d=secret&from=engine", "please x.test/?d=secret"),
            ("https://secret.x.test/", "SECRET.x.test"),
            ("https://x.test/secret/", "site:x.test/secret"),
            ("https://x.test/find?q=my+secret", "My secret"),
            ("https://x.test/find/my%20secret", "my secret"),
        ] {
            assert!(echoes(&url.parse().unwrap(), query), "{url}");
        }
    }

    #[test]
    fn a_page_named_after_its_subject_is_not() {
        for (url, query) in [
            ("https://x.test/wiki/Victoria_Memorial", "Victoria Memorial"),
            ("https://kolkata.test/kolkata", "kolkata"),
            ("https://x.test/tokio/sync", "site:x.test tokio"),
            ("https://x.test/node.js?page=2", "node.js"),
        ] {
            assert!(!echoes(&url.parse().unwrap(), query), "{url}");
        }
    }
}
