use super::*;

/// All three engines. A query names what each of them is to do, such as `tavily=432 searxng=empty`.
pub fn engines(seen: &Seen) -> Response {
    let (engine, query) = match (seen.method.as_str(), seen.uri.path()) {
        ("POST", "/search") => ("tavily", seen.json()["query"].as_str().unwrap().to_owned()),
        ("GET", "/search") => ("searxng", parameter(seen, "q")),
        _ => ("duck", parameter(seen, "q")),
    };
    let order = query.split(' ').find_map(|word| word.strip_prefix(engine)?.strip_prefix('='));
    let url = format!("{}/from-{engine}", origin(seen));
    match (engine, order) {
        ("duck", None) => reply(200, format!("<div class='web-result'><a class='result__a' href='{url}'>Title</a>")),
        ("duck", Some("empty")) => reply(200, "<div class='no-results'>No results.</div>"),
        (_, None) => reply(200, json!({"results": [{"title": "Title", "url": url, "content": "A\n snippet"}]})),
        (_, Some("empty")) => reply(200, json!({"results": []})),
        (_, Some("unresponsive")) => reply(200, json!({"results": [], "unresponsive_engines": [["a", "timeout"]]})),
        (_, Some(status)) => reply(status.parse().unwrap(), "<html>Something else</html>"),
    }
}

async fn with_every_engine(mock: &Mock) -> ToolHarness {
    let keys = |setup: Setup| setup.env("TAVILY_API_KEY", "tvly-key").env("SEARXNG_BASE_URL", &mock.url);
    ToolHarness::start(|setup| keys(services_at(setup, &mock.url))).await
}

async fn search(harness: &ToolHarness, query: &str) -> Called {
    harness.call("web_search", json!({"query": query})).await
}

#[tokio::test]
async fn each_engine_stands_in_for_the_one_before() {
    let mock = serving(engines).await;
    let harness = with_every_engine(&mock).await;

    let found = search(&harness, "a & b").await;
    assert_eq!(found.expect("ok"), format!("1. Title\n{}/from-tavily\nA snippet", mock.url));
    let asked = &mock.seen()[0];
    assert_eq!(asked.header("authorization"), Some("Bearer tvly-key"));
    assert_eq!(asked.json(), json!({"query": "a & b", "max_results": 5}));

    search(&harness, "tavily=500").await.says("ok", "/from-searxng");
    search(&harness, "tavily=200 searxng=unresponsive").await.says("ok", "/from-duck");
    assert_eq!(mock.seen().iter().filter(|seen| seen.header("authorization").is_some()).count(), 4);
}

#[tokio::test]
async fn nothing_found_is_not_a_failure() {
    let mock = serving(engines).await;
    let harness = with_every_engine(&mock).await;

    search(&harness, "tavily=empty").await.says("ok", "No results");
    search(&harness, "tavily=400 searxng=500 duck=empty").await.says("ok", "No results");
    let failed = search(&harness, "tavily=400 searxng=403 duck=200").await;
    failed.says("error", "Web search is unavailable");
    failed.says("error", "search.formats");
    failed.says("error", "not recognised");
    search(&harness, &"long ".repeat(100)).await.says("rejected", "400 characters");
}

#[tokio::test]
async fn an_engine_that_shut_us_out_is_left_alone() {
    let mock = serving(engines).await;
    let harness = with_every_engine(&mock).await;

    search(&harness, "tavily=432 searxng=500 duck=202").await.says("error", "blocking this address");
    search(&harness, "searxng=500").await.says("error", "allowance is used up");
    assert_eq!(paths(&mock), ["/search", "/search", "/html/", "/search"]);
}

#[tokio::test]
async fn a_silent_engine_leaves_time_for_the_next() {
    let (silent, mock) = (Mock::start(|_| std::future::pending::<()>()).await, serving(engines).await);
    let harness = ToolHarness::start(|setup| {
        services_at(setup, &mock.url).env("SEARXNG_BASE_URL", &silent.url).env("ERRAND_TOOL_TIMEOUT_SECS", 4)
    });
    search(&harness.await, "anything").await.says("ok", "/from-duck");
    assert_eq!(paths(&silent), ["/search"]);
}
