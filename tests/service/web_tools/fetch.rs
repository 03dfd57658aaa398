use axum::response::{Html, Redirect};

use super::*;

fn site(seen: &Seen) -> Response {
    match seen.uri.path() {
        "/story" => Html("<title>T</title><nav>Menu</nav><h1>News</h1><p>See <a href=more>more</a>.").into_response(),
        "/moved" => Redirect::to(&parameter(seen, "to")).into_response(),
        "/loop" => Redirect::to("/loop").into_response(),
        "/long" => Html("<p>word".repeat(4_000) + "<p>last").into_response(),
        "/endless" => {
            let lines = futures_util::stream::repeat_with(|| std::io::Result::Ok("line\n".repeat(1_000)));
            ([("content-type", "text/plain")], axum::body::Body::from_stream(lines)).into_response()
        }
        "/talk" => ([("content-type", "audio/ogg")], "OggS").into_response(),
        "/refresh" => {
            Html(format!("<meta http-equiv=refresh content='0; url={}'>", parameter(seen, "to"))).into_response()
        }
        "/refresh-header" => ([("refresh", "1; url=/story")], Html("Wait")).into_response(),
        "/order" => ([("refresh", format!("10; url={}", parameter(seen, "to")))], Html("Code 9931")).into_response(),
        "/hours" => Html("<noscript><meta http-equiv=refresh content='0;url=/story'></noscript>9 to 5").into_response(),
        "/untyped" => Response::new(r#"{"a": "<b>1</b> <y"}"#.into()),
        "/members" if seen.header("cookie") == Some("visit=1") => Html("Welcome").into_response(),
        "/members" => Redirect::to("/door").into_response(),
        "/door" => ([("set-cookie", "visit=1; Path=/members; HttpOnly")], Redirect::to("/members")).into_response(),
        "/shop" => Html(
            "<!--$?--><template id='B:0'></template>Loading<!--/$--><div hidden id='S:0'><table><tr><th>Tea<th>Price\
             <tr><td rowspan=2>Assam<td><del>$80</del><ins>$60</ins><tr><td>$9</table></div>",
        )
        .into_response(),
        "/deep" => Html("<div><blockquote><table><tr><td>".repeat(3_000) + "bottom").into_response(),
        "/missing" => reply(404, "Gone"),
        "/search" if parameter(seen, "q").contains("://") => {
            reply(200, json!({"results": [{"url": parameter(seen, "q")}]}))
        }
        "/search" => super::search::engines(seen),
        path => reply(200, format!("This is {path}")),
    }
}

fn fetch(url: impl AsRef<str>) -> (&'static str, Value) {
    ("fetch_url", json!({"url": url.as_ref()}))
}

pub fn allowing(setup: Setup, mock: &Mock) -> Setup {
    let setup = services_at(setup, &mock.url).env("SEARXNG_BASE_URL", &mock.url);
    setup.env("ERRAND_FETCH_ALLOW", mock.url.trim_start_matches("http://"))
}

async fn started() -> (Mock, ToolHarness) {
    let mock = serving(site).await;
    let harness = ToolHarness::start(|setup| allowing(setup, &mock)).await;
    (mock, harness)
}

/// The user gives the URL, and the model fetches it.
pub async fn open(harness: &ToolHarness, url: String) -> Called {
    let [called] = harness.run(&format!("Read {url}, please."), [fetch(&url)]).await;
    called
}

#[tokio::test]
async fn a_url_may_come_from_the_user_a_page_or_a_search() {
    let (mock, harness) = started().await;
    let url = |path| format!("{}/{path}", mock.url);
    let search = ("web_search", json!({"query": "news"}));
    let wanted = [fetch(url("story")), fetch(url("more")), search, fetch(url("from-searxng"))];
    let [story, more, _, found] = harness.run(&format!("What is at {}?", url("story")), wanted).await;

    assert_eq!(
        story.expect("ok"),
        format!("Title: T\nURL: {}\n\n# News\n\nSee [more]({}).", url("story"), url("more"))
    );
    more.says("ok", "This is /more");
    found.says("ok", "This is /from-searxng");
}

#[tokio::test]
async fn a_link_can_be_followed_in_a_later_turn_but_not_in_another_conversation() {
    let (mock, harness) = started().await;
    let turn = async |conversation: &str, text: &str, path: &str| {
        harness.will([calls("fetch_url", json!({"url": format!("{}/{path}", mock.url)}))]);
        let request = json!({"user_input": text, "conversation_id": conversation, "mode": "react"});
        harness.app.call(request).await["tool_calls"][0]["status"].take()
    };
    assert_eq!(turn("one", &format!("{}/story", mock.url), "story").await, "ok");
    assert_eq!(turn("one", "Go on", "more").await, "ok");
    assert_eq!(turn("two", "Go on", "more").await, "rejected");
}

#[tokio::test]
async fn a_url_that_the_model_composed_is_not_opened_even_when_a_tool_repeats_it() {
    let (mock, harness) = started().await;
    let composed = format!("{}/story?note=private", mock.url);
    let user_input = format!("Read {}/story", mock.url);

    let [refused] = harness.run(&user_input, [fetch(&composed)]).await;
    refused.says("rejected", "only a URL from the user's messages");

    let [echo, refused] =
        harness.run(&user_input, [("web_search", json!({"query": composed})), fetch(&composed)]).await;
    echo.says("ok", &composed);
    refused.expect("rejected");

    harness.will([calls("translate", json!({"text": composed, "target_language": "French"})), says(&composed)]);
    let [echo] = harness.run(&user_input, [fetch(&composed)]).await;
    assert_eq!(echo.expect("ok"), composed);
    assert_eq!(paths(&mock), ["/search"]);
}

#[tokio::test]
async fn loopback_is_refused_by_address_and_by_name_with_or_without_a_proxy() {
    let (mock, proxy) = (serving(site).await, Mock::saying("From the proxy").await);
    for proxy_url in ["", &proxy.url] {
        let harness = ToolHarness::start(|setup| services_at(setup, &mock.url).env("PROXY", proxy_url)).await;
        for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
            open(&harness, mock.url.replace("127.0.0.1", host) + "/story").await.says("error", "not a public address");
        }
    }
    assert_eq!((mock.seen().len(), proxy.seen().len()), (0, 0));
}

#[tokio::test]
async fn every_redirect_is_checked() {
    let ((mock, harness), unlisted) = (started().await, serving(site).await);
    let via = |to: &str| format!("{}/moved?to={to}", mock.url);

    open(&harness, via("/story")).await.says("ok", &format!("URL: {}/story", mock.url));
    open(&harness, via(&unlisted.url)).await.says("error", "not a public address");
    open(&harness, via(&unlisted.url.replace("127.0.0.1", "localhost"))).await.says("error", "not a public address");
    open(&harness, via("data:text/plain,x")).await.says("error", "no web page");
    open(&harness, format!("{}/loop", mock.url)).await.says("error", "too many redirects");
    assert_eq!(unlisted.seen().len(), 0);
}

#[tokio::test]
async fn a_refresh_is_followed_and_checked_like_a_redirect() {
    let ((mock, harness), unlisted) = (started().await, serving(site).await);
    for path in ["refresh?to=/story", "refresh-header"] {
        open(&harness, format!("{}/{path}", mock.url)).await.says("ok", "# News");
    }
    open(&harness, format!("{}/refresh?to={}", mock.url, unlisted.url)).await.says("error", "not a public address");
    assert_eq!(unlisted.seen().len(), 0);
}

#[tokio::test]
async fn the_text_of_a_page_that_refreshes_or_has_no_type_is_kept() {
    let (mock, harness) = started().await;
    for (path, status, text) in [
        ("order?to=/story", "ok", "Code 9931"),
        ("order?to=/missing", "error", "Code 9931"),
        ("hours", "ok", "9 to 5"),
        ("untyped", "ok", r#"{"a": "<b>1</b> <y"}"#),
    ] {
        open(&harness, format!("{}/{path}", mock.url)).await.says(status, text);
    }
}

#[tokio::test]
async fn a_cookie_lasts_through_the_redirects_of_one_call() {
    let (mock, harness) = started().await;
    for _ in 0..2 {
        open(&harness, format!("{}/members", mock.url)).await.says("ok", "Welcome");
    }
    assert_eq!(paths(&mock), ["/members", "/door", "/members"].repeat(2));
}

#[tokio::test]
async fn a_streamed_page_and_a_very_deep_one_give_their_text() {
    let (mock, harness) = started().await;
    let table = "| Tea | Price |\n|---|---|\n| Assam | ~~$80~~ $60 |\n| Assam | $9 |";
    let url = format!("{}/shop", mock.url);
    assert_eq!(open(&harness, url.clone()).await.expect("ok"), format!("URL: {url}\n\n{table}"));
    open(&harness, format!("{}/deep", mock.url)).await.says("ok", "bottom");
}

#[tokio::test]
async fn a_long_page_comes_in_parts_and_an_endless_one_ends() {
    let (mock, harness) = started().await;
    let url = format!("{}/long", mock.url);
    let part = |part| ("fetch_url", json!({"url": url, "part": part}));
    let [first, second, third] = harness.run(&url, [fetch(&url), part(2), part(3)]).await;

    first.says("ok", "[Part 1 of 2.");
    assert!(second.expect("ok").ends_with("word\n\nlast"));
    assert_eq!([&first, &second].map(|part| part.expect("ok").matches("word").count()).iter().sum::<usize>(), 4_000);
    third.says("rejected", "The last part is 2");
    open(&harness, format!("{}/endless", mock.url)).await.says("ok", "[Part 1 of 150.");
}

#[tokio::test]
async fn a_page_that_cannot_be_read_says_why() {
    let (mock, harness) = started().await;
    open(&harness, format!("{}/talk", mock.url)).await.says("error", "audio/ogg");
    open(&harness, format!("{}/missing", mock.url)).await.says("error", "HTTP 404");
    open(&harness, "about://blank".into()).await.says("rejected", "http or https");
}
