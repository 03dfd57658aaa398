//! `fetch_url`: a page's readable text, a part at a time.

mod address;
mod page;
mod provenance;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use reqwest::{
    cookie::{CookieStore, Jar},
    header,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;
use url::Url;

pub(super) use self::address::AddressGuard;
use self::page::WebPage;
use super::off_runtime;
use crate::{
    domain::{headline, shorten},
    tools::{
        About, MAX_OUTPUT_BYTES, Output, Tool, ToolContext, ToolError,
        outbound::{HttpReply, cause, time_share, web_url},
    },
};

const MAX_REDIRECTS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(20);
/// Leaves room for the title, the URL and the closing note.
const PART_BYTES: usize = MAX_OUTPUT_BYTES - 2_000;

pub(super) struct FetchUrl(pub AddressGuard);

#[derive(Deserialize, JsonSchema)]
pub(super) struct FetchArgs {
    url: String,
    part: Option<usize>,
}

impl Tool for FetchUrl {
    type Args = FetchArgs;

    fn about(&self) -> About {
        About::read_only("fetch_url", "Read a web page. The URL must come from the user, a search or a fetched page.")
    }

    async fn call(&self, cx: &ToolContext<'_>, FetchArgs { url, part }: FetchArgs) -> Result<Output, ToolError> {
        let url = url.trim();
        let asked = if url.contains("://") { web_url(url) } else { web_url(&format!("https://{url}")) };
        let asked = asked.ok_or_else(|| ToolError::Rejected("`url` must be an http or https URL.".into()))?;
        let (user_texts, links) = (cx.user_texts.to_vec(), cx.links.to_vec());
        let known = off_runtime(move || provenance::known(&asked, &user_texts, &links)).await?.ok_or_else(|| {
            let rule = "Not fetched: only a URL from the user's messages, search results or a fetched page may be \
                        opened. Copy one exactly, or search for the page.";
            ToolError::Rejected(rule.into())
        })?;
        let mut passed = String::new();
        let followed = self.follow(known, cx.deadline, &mut passed).await;
        let with_passed = |error| if passed.is_empty() { error } else { ToolError::Failed(format!("{passed}{error}")) };
        let (url, mut page) = followed.map_err(with_passed)?;
        page.text.insert_str(0, &passed);
        off_runtime(move || show(&page, &url, part.unwrap_or(1).max(1))).await?
    }
}

impl FetchUrl {
    /// Redirects and refreshes are followed here, not by the client, so that each one passes the guard.
    /// A page that refreshes may say something first, such as a confirmation: its text is added to `passed`.
    async fn follow(&self, mut url: Url, deadline: Instant, passed: &mut String) -> Result<(Url, WebPage), ToolError> {
        let failed = |problem: &str| ToolError::Failed(format!("The page could not be fetched ({problem})."));
        // Cookies last for one call, so that no user's visit shapes another's.
        let cookies = Jar::default();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.0.admit(&url).await?.get(url.clone()).timeout(time_share(deadline, 1, TIMEOUT));
            let request = request.header(header::ACCEPT, "text/html, text/*;q=0.9, */*;q=0.5");
            let request = request.headers(cookies.cookies(&url).map(|it| (header::COOKIE, it)).into_iter().collect());
            let reply = HttpReply::to(request).await.map_err(|error| failed(&cause(error)))?;
            cookies.set_cookies(&mut reply.headers.get_all(header::SET_COOKIE).iter(), &url);
            let next = if reply.status.is_success() {
                let from = url.clone();
                let page = off_runtime(move || read(&reply, &from)).await??;
                if page.moved_to.is_none() {
                    return Ok((url, page));
                }
                if !page.text.is_empty() {
                    *passed += &shorten(&page.text, page::MAX_NOTICE_BYTES);
                    *passed += "\n\n[That page sent the reader on to the next.]\n\n";
                }
                page.moved_to
            } else {
                let location = reply.header(header::LOCATION).filter(|_| reply.status.is_redirection());
                url.join(location.ok_or_else(|| failed(&format!("HTTP {}", reply.status)))?).ok()
            };
            let next = next.filter(|next| next.as_str().len() <= provenance::MAX_URL_BYTES);
            url = next.and_then(|next| web_url(next.as_str())).ok_or_else(|| failed("a redirect to no web page"))?;
        }
        Err(failed("too many redirects"))
    }
}

fn read(reply: &HttpReply, url: &Url) -> Result<WebPage, ToolError> {
    let body = &reply.body;
    let not_text = || ToolError::Failed(format!("Only text can be read, and this is {}.", body.describe()));
    let text = body.text().ok_or_else(not_text)?;
    let is_untyped_html = body.media_type.is_empty() && text.trim_start().starts_with('<');
    let page = match if is_untyped_html { "text/html" } else { &body.media_type } {
        "text/html" | "application/xhtml+xml" => {
            WebPage::convert(&body.bytes, body.charset, reply.header(header::REFRESH), url)
        }
        _ => WebPage { text, whole: true, ..WebPage::default() },
    };
    Ok(WebPage { whole: page.whole && !body.cut, ..page })
}

fn show(page: &WebPage, url: &Url, number: usize) -> Result<Output, ToolError> {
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
