//! DuckDuckGo's results page. It is no API, so a page that is not recognised is a failure, never "nothing found".

use std::time::Duration;

use html5ever::LocalName;
use reqwest::Method;
use url::Url;

use super::engine::Hit;
use crate::tools::{
    ToolError,
    builtin::html::{self, Reader, Tag, attribute, has_class},
    outbound::Service,
};

pub(super) async fn search(service: &Service, query: &str, timeout: Duration) -> Result<Vec<Hit>, ToolError> {
    let request = service.request(Method::POST, "/html/", timeout).await?;
    let answer = service.send(request.form(&[("q", query), ("b", ""), ("kl", "wt-wt")])).await?;
    let status = answer.status.as_u16();
    let page = html::off_runtime(move || Page::read(&answer.text())).await?;
    if page.challenge || matches!(status, 202 | 403 | 429) {
        // Asking again prolongs the block.
        return Err(service.rest(Duration::from_mins(15), service.failed("it is blocking this address for now")));
    }
    match status {
        200 if page.no_results || !page.hits.is_empty() => Ok(page.hits),
        200 => Err(service.failed("its page was not recognised")),
        _ => Err(service.failed(format_args!("HTTP {status}"))),
    }
}

#[derive(Default)]
struct Page {
    hits: Vec<Hit>,
    no_results: bool,
    challenge: bool,
    /// Whether the current result is an advert, or has no usable link.
    unwanted: bool,
    /// The element whose text is being collected.
    collecting: Option<LocalName>,
}

impl Page {
    fn read(html: &str) -> Self {
        let mut page = Self::default();
        html::read(html, &mut page);
        page
    }
}

impl Reader for Page {
    fn open(&mut self, tag: &Tag) {
        self.no_results |= has_class(tag, &["no-results"]);
        self.challenge |= attribute(tag, "id") == Some("challenge-form") || has_class(tag, &["anomaly-modal__title"]);
        if has_class(tag, &["result", "web-result", "result--ad"]) {
            self.unwanted = has_class(tag, &["result--ad"]);
        } else if !self.unwanted && has_class(tag, &["result__a"]) {
            let Some(url) = attribute(tag, "href").and_then(destination) else { return self.unwanted = true };
            self.hits.push(Hit { url, ..Hit::default() });
            self.collecting = Some(tag.name.clone());
        } else if let Some(hit) =
            self.hits.last_mut().filter(|_| !self.unwanted && has_class(tag, &["result__snippet"]))
        {
            hit.content = Some(String::new());
            self.collecting = Some(tag.name.clone());
        }
    }

    fn close(&mut self, name: &str) {
        self.collecting.take_if(|open| &**open == name);
    }

    fn text(&mut self, text: &str) {
        if let Some(hit) = self.hits.last_mut().filter(|_| self.collecting.is_some()) {
            hit.content.as_mut().unwrap_or(hit.title.get_or_insert_default()).push_str(text);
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
        let page = Page::read(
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
