//! `fetch_url`: the readable text of a page or a document, a part at a time.

mod address;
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
use super::{off_runtime, parts};
use crate::{
    convert::{
        self,
        html::{MAX_NOTICE_BYTES, MAX_URL_BYTES, WebPage},
    },
    domain::{headline, shorten},
    tools::{
        About, Output, Tool, ToolContext, ToolError,
        outbound::{HttpReply, cause, time_share, web_url},
    },
};

const MAX_REDIRECTS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct FetchUrl(pub AddressGuard);

#[derive(Deserialize, JsonSchema)]
pub(super) struct FetchArgs {
    url: String,
    part: Option<usize>,
}

impl Tool for FetchUrl {
    type Args = FetchArgs;

    fn about(&self) -> About {
        About::read_only(
            "fetch_url",
            "Read a web page or PDF. The URL must come from the user, a search or a fetched page.",
        )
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
        off_runtime(move || show(&page, &url, part)).await?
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
                let page = read(reply, url.clone()).await?;
                if page.moved_to.is_none() {
                    return Ok((url, page));
                }
                if !page.text.is_empty() {
                    *passed += &shorten(&page.text, MAX_NOTICE_BYTES);
                    *passed += "\n\n[That page sent the reader on to the next.]\n\n";
                }
                page.moved_to
            } else {
                let location = reply.header(header::LOCATION).filter(|_| reply.status.is_redirection());
                url.join(location.ok_or_else(|| failed(&format!("HTTP {}", reply.status)))?).ok()
            };
            let next = next.filter(|next| next.as_str().len() <= MAX_URL_BYTES);
            url = next.and_then(|next| web_url(next.as_str())).ok_or_else(|| failed("a redirect to no web page"))?;
        }
        Err(failed("too many redirects"))
    }
}

async fn read(reply: HttpReply, url: Url) -> Result<WebPage, ToolError> {
    let refresh = reply.header(header::REFRESH).map(str::to_owned);
    let (whole, body) = (!reply.body.cut, reply.body);
    let is_html = |text: String| body.is_html() || (body.media_type.is_empty() && text.trim_start().starts_with('<'));
    if body.text().is_some_and(is_html) {
        let page = off_runtime(move || WebPage::convert(&body.bytes, body.charset, refresh.as_deref(), &url)).await?;
        return Ok(WebPage { whole: page.whole && whole, ..page });
    }
    let document = convert::to_text(url.path(), body).await.map_err(|error| ToolError::Failed(error.to_string()))?;
    Ok(WebPage { text: document.text(), whole, ..WebPage::default() })
}

fn show(page: &WebPage, url: &Url, number: Option<usize>) -> Result<Output, ToolError> {
    let (part, more) = parts::part(&page.text, number, true)?;
    let note = if let Some(more) = more {
        more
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
