use super::*;

pub const APP_ID: &str = "APPID-SECRET";
pub const GIF: &[u8] = b"GIF89a a plot";

pub fn wolfram(seen: &Seen) -> Response {
    if seen.uri.path() == "/plot.gif" {
        return ([("content-type", "image/gif")], GIF).into_response();
    }
    let input = parameter(seen, "input");
    let pod = |id: &str, texts: &[&str], picture: &str| {
        let subpods: Vec<_> = texts.iter().map(|text| json!({"plaintext": text, "img": {"src": picture}})).collect();
        json!({"id": id, "title": id, "primary": id == "Result", "subpods": subpods})
    };
    let own = format!("{}/plot.gif", origin(seen));
    let answer = |pods: &[Value]| {
        let pods = [&[pod("Input", &[&input], &own)], pods].concat();
        json!({"success": true, "error": false, "timedout": "", "pods": pods})
    };
    let result = match input.split_once(' ').unwrap_or((&input, "")) {
        ("solve", _) => answer(&[pod("Sum of roots", &["5"], &own), pod("Result", &["x = 2", "x = 3"], &own)]),
        ("plot", _) => answer(&[pod("Plot", &[""], &own)]),
        ("draw", picture) => answer(&[pod("Plot", &[""], picture)]),
        ("population", _) => answer(&[pod("Result", &["68 million people"], &own)]),
        ("key", _) => json!({"success": false, "error": {"code": "1", "msg": format!("Invalid appid {APP_ID}")}}),
        ("page", _) => return reply(500, &seen.uri),
        ("two", _) => json!({"success": false, "error": false, "didyoumeans": [{"val": "pelican"}, {"val": "pecan"}]}),
        _ => json!({"success": false, "error": false, "didyoumeans": {"score": "0.3", "val": "population France"}}),
    };
    reply(200, json!({"queryresult": result}))
}

async fn started(url: &str) -> ToolHarness {
    ToolHarness::start(|setup| services_at(setup, url).env("WOLFRAM_APP_ID", APP_ID)).await
}

async fn ask(harness: &ToolHarness, query: &str) -> Called {
    harness.call("wolfram", json!({"query": query})).await
}

#[tokio::test]
async fn not_understood_and_failed_are_told_apart_and_the_key_shows_nowhere() {
    let (mock, down) = (serving(wolfram).await, DeadEnd::default());
    let (harness, offline) = (started(&mock.url).await, started(&down.url).await);

    ask(&harness, "two birds").await.says("error", "Did you mean: pelican; pecan?");
    ask(&harness, "key").await.says("error", "Wolfram Alpha failed (Invalid appid");
    ask(&harness, "page").await.says("error", "Wolfram Alpha failed (HTTP 500)");
    ask(&offline, "solve x").await.says("error", "could not connect");
    for harness in [harness, offline] {
        assert!(
            !harness.app.log().contains(APP_ID) && !harness.model.asked().iter().any(|asked| asked.mentions(APP_ID))
        );
    }
}

#[tokio::test]
async fn a_plot_is_taken_only_from_wolframs_own_hosts() {
    let (mock, other) = (serving(wolfram).await, serving(wolfram).await);
    let called = ask(&started(&mock.url).await, &format!("draw {}/plot.gif", other.url)).await;

    called.says("ok", "could not be downloaded");
    assert_eq!((called.artifacts.len(), other.seen().len()), (0, 0));
}
