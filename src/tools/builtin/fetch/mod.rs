//! `fetch_url`: a page's readable text, a part at a time.

mod address;
mod markdown;
mod provenance;

use crate::net::HttpClient;
use std::{collections::BTreeSet, sync::Arc, time::Duration};

use reqwest::header;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;
use url::Url;

use self::{address::Guard, markdown::Page};
use crate::tools::{
    About, MAX_OUTPUT_BYTES, Output, Tool, ToolContext, ToolError,
    builtin::html::off_runtime,
    outbound::{Answer, cause, time_share, web_url},
};
use crate::{
    config::{ConfigError, Env},
    domain::headline,
};

const MAX_REDIRECTS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(20);
/// Leaves room for the title, the URL and the closing note.
const PART_BYTES: usize = MAX_OUTPUT_BYTES - 2_000;

pub(super) struct FetchUrl {
    guard: Guard,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    url: String,
    part: Option<usize>,
}

impl Tool for FetchUrl {
    type Args = Args;

    fn about(&self) -> About {
        About::read_only("fetch_url", "Read a web page. The URL must come from the user, a search or a fetched page.")
    }

    async fn call(&self, cx: &ToolContext<'_>, Args { url, part }: Args) -> Result<Output, ToolError> {
        let url = url.trim();
        let asked = if url.contains("://") { web_url(url) } else { web_url(&format!("https://{url}")) };
        let asked = asked.ok_or_else(|| ToolError::Rejected("`url` must be an http or https URL.".into()))?;
        let (user_texts, links) = (cx.user_texts.to_vec(), cx.links.to_vec());
        let known = off_runtime(move || provenance::known(&asked, &user_texts, &links)).await?.ok_or_else(|| {
            let rule = "Not fetched: only a URL from the user's messages, search results or a fetched page may be \
                        opened. Copy one exactly, or search for the page.";
            ToolError::Rejected(rule.into())
        })?;
        let (url, answer) = self.follow(known, cx.deadline).await?;
        off_runtime(move || show(&read(&answer, &url)?, &url, part.unwrap_or(1).max(1))).await?
    }
}

impl FetchUrl {
    pub fn new(env: &Env, network: &crate::config::NetworkSettings, client: &HttpClient) -> Result<Self, ConfigError> {
        Ok(Self { guard: Guard::new(env, network, client)? })
    }

    /// Redirects are followed here, not by the client, so that each one passes the guard.
    async fn follow(&self, mut url: Url, deadline: Instant) -> Result<(Url, Answer), ToolError> {
        let failed = |problem: &str| ToolError::Failed(format!("The page could not be fetched ({problem})."));
        for _ in 0..=MAX_REDIRECTS {
            let request = self.guard.admit(&url).await?.get(url.clone()).timeout(time_share(deadline, 1, TIMEOUT));
            let request = request.header(header::ACCEPT, "text/html, text/*;q=0.9, */*;q=0.5");
            let answer = Answer::to(request).await.map_err(|error| failed(&cause(error)))?;
            if answer.status.is_success() {
                return Ok((url, answer));
            }
            let location = answer.header(header::LOCATION).filter(|_| answer.status.is_redirection());
            let location = location.ok_or_else(|| failed(&format!("HTTP {}", answer.status)))?;
            let next = url.join(location).ok().filter(|next| next.as_str().len() <= provenance::MAX_URL_BYTES);
            url = next.and_then(|next| web_url(next.as_str())).ok_or_else(|| failed("a redirect to no web page"))?;
        }
        Err(failed("too many redirects"))
    }
}

fn read(answer: &Answer, url: &Url) -> Result<Page, ToolError> {
    let page = match answer.media_type().as_str() {
        "" | "text/html" | "application/xhtml+xml" => markdown::convert(&answer.body, answer.charset(), url),
        kind if kind.starts_with("text/") || kind.ends_with("json") || kind.ends_with("xml") => {
            Page { title: String::new(), text: answer.text(), whole: true }
        }
        kind => return Err(ToolError::Failed(format!("Only text can be read, and this is {}.", headline(kind, 80)))),
    };
    Ok(Page { whole: page.whole && !answer.cut, ..page })
}

fn show(page: &Page, url: &Url, number: usize) -> Result<Output, ToolError> {
    let parts = split(&page.text);
    let count = parts.len();
    let part = parts.get(number - 1).ok_or_else(|| ToolError::Rejected(format!("The last part is {count}.")))?;
    let note = if number < count {
        format!("\n\n[Part {number} of {count}. For more, call again with part={}.]", number + 1)
    } else if !page.whole {
        "\n\n[The rest of the page is too large to read.]".into()
    } else if part.trim().is_empty() {
        "[The page has no readable text. It may need JavaScript.]".into()
    } else {
        String::new()
    };
    let title = if page.title.is_empty() { String::new() } else { format!("Title: {}\n", page.title) };
    let links: BTreeSet<&str> = provenance::urls_in(part).chain([url.as_str()]).collect();
    let text = format!("{title}URL: {}\n\n{part}{note}", headline(url.as_str(), 1_000));
    Ok(Output { links: links.into_iter().map(Arc::from).collect(), ..text.into() })
}

/// Cuts between words where there are any, so that no link is cut in two.
fn split(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while text.len() > PART_BYTES {
        let most = text.floor_char_boundary(PART_BYTES);
        let end = text[..most].rfind([' ', '\n']).filter(|end| *end > PART_BYTES / 2).unwrap_or(most);
        parts.push(&text[..end]);
        text = &text[end..];
    }
    parts.push(text);
    parts
}
