//! DuckDuckGo's results page. It is no API, so a page that is not recognised is a failure, never "nothing found".

use std::time::Duration;

use dom_query::Selection;
use reqwest::Method;
use url::Url;

use super::Hit;
use crate::{
    convert::html,
    tools::{
        ToolError,
        builtin::{off_runtime, service::Service},
    },
};

pub(super) async fn search(service: &Service, query: &str, timeout: Duration) -> Result<Vec<Hit>, ToolError> {
    let form = [("q", query), ("b", ""), ("kl", "wt-wt")];
    let reply = service.send(Method::POST, "/html/", |request| request.form(&form).timeout(timeout)).await?;
    let status = reply.status.as_u16();
    let page = off_runtime(move || ResultsPage::read(&reply.body.text().unwrap_or_default())).await?;
    if page.challenge || matches!(status, 202 | 403 | 429) {
        // Asking again prolongs the block.
        return Err(service.pause(Duration::from_mins(15), "it is blocking this address for now"));
    }
    match status {
        200 if page.no_results || !page.hits.is_empty() => Ok(page.hits),
        200 => Err(service.failed("its page was not recognised")),
        _ => Err(service.failed(format_args!("HTTP {status}"))),
    }
}

struct ResultsPage {
    hits: Vec<Hit>,
    no_results: bool,
    challenge: bool,
}

impl ResultsPage {
    fn read(html: &str) -> Self {
        let (page, _) = html::parse(html);
        let hit = |result: Selection| {
            let (link, snippet) = (result.select_single(".result__a"), result.select_single(".result__snippet"));
            let content = snippet.exists().then(|| snippet.text().into());
            Some(Hit { url: destination(&link.attr("href")?)?, title: Some(link.text().into()), content })
        };
        Self {
            hits: page.select(":is(.result, .web-result):not(.result--ad)").iter().filter_map(hit).collect(),
            no_results: page.select(".no-results").exists(),
            challenge: page.select("#challenge-form, .anomaly-modal__title").exists(),
        }
    }
}

/// Unwraps DuckDuckGo's redirect. Adverts lead to its `y.js`.
fn destination(href: &str) -> Option<String> {
    let link = Url::parse("https://duckduckgo.com").ok()?.join(href).ok()?;
    let wrapped = link.query_pairs().find(|(name, _)| name == "uddg" && link.path() == "/l/");
    let url = wrapped.map_or_else(|| link.to_string(), |(_, url)| url.into_owned());
    (!url.contains("duckduckgo.com/y.js")).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_unwrapped_once_and_adverts_dropped() {
        let page = ResultsPage::read(
            r#"<div class="result result--ad"><a class="result__a" href="https://ad.test">Ad</a>
                 <a class="result__snippet">Buy</a></div>
               <div class="result web-result"><h2><a class="result__a"
                 href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.test%2Fx%2520y&amp;rut=1">A <b>title</b></a></h2>
                 <a class="result__snippet">The <b>best</b> &amp; more</a></div>
               <div class="result web-result"><a class="result__a" href="https://b.test/">B</a></div>
               <div class="result web-result"><a class="result__a" href="https://duckduckgo.com/y.js?ad=1">Ad</a>
                 <a class="result__snippet">Buy</a></div>"#,
        );
        let hit = |url: &str, title: &str, content: Option<&str>| Hit {
            url: url.into(),
            title: Some(title.into()),
            content: content.map(Into::into),
        };
        let expected =
            [hit("https://a.test/x%20y", "A title", Some("The best & more")), hit("https://b.test/", "B", None)];
        assert_eq!(page.hits, expected);
    }
}
