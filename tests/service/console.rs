//! The console's files and their headers. What it does in a browser is tested in tests/console.

use std::collections::BTreeSet;

use url::Url;

use crate::support::*;

async fn service() -> Errand {
    Setup::bare().await.env("ERRAND_API_KEYS", "web:a-key-that-the-browser-lacks").start().await
}

/// What the page's tags and the modules' imports name.
fn references(source: &str) -> impl Iterator<Item = &str> {
    let after = ["src=\"", "href=\"", "from \""].into_iter().flat_map(|start| source.split(start).skip(1));
    after.filter_map(|rest| rest.split('"').next()).filter(|target| *target != "#")
}

#[tokio::test]
async fn every_file_that_the_page_needs_is_served_without_a_key_by_a_relative_url() {
    let errand = service().await;
    let root = Url::parse("http://proxy.test/prefix/").unwrap();
    let (mut waiting, mut seen) = (vec![root.clone()], BTreeSet::new());
    while let Some(url) = waiting.pop() {
        let path = url.as_str().strip_prefix(root.as_str()).unwrap_or_else(|| panic!("{url} leaves the prefix"));
        if !seen.insert(path.to_owned()) {
            continue;
        }
        let reply = errand.get(&format!("/{path}")).await;
        let media_type = match path.rsplit('.').next() {
            Some("js") => "text/javascript",
            Some("css") => "text/css",
            Some("svg") => "image/svg+xml",
            _ => "text/html",
        };
        assert_eq!(reply.headers["content-type"], format!("{media_type}; charset=utf-8"), "{path}");
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
        waiting.extend(references(reply.expect(200).as_str().unwrap()).map(|target| url.join(target).unwrap()));
    }
    assert!(seen.contains("console/markdown/inline.js"), "{seen:?}");
}

#[tokio::test]
async fn the_page_may_load_only_its_own_files_and_may_not_be_framed() {
    let headers = service().await.get("/").await.headers;
    let policy = headers["content-security-policy"].to_str().unwrap();
    let directives: Vec<_> = policy.split("; ").collect();
    for required in ["default-src 'none'", "script-src 'self'", "img-src 'self' data:", "frame-ancestors 'none'"] {
        assert!(directives.contains(&required), "{policy}");
    }
    assert!(!policy.contains("unsafe"), "{policy}");
    assert_eq!(headers["referrer-policy"], "no-referrer");
}

#[tokio::test]
async fn a_file_is_sent_again_only_if_the_browser_has_another_version() {
    let errand = service().await;
    let headers = errand.get("/console/main.js").await.headers;
    assert_eq!(headers["cache-control"], "no-cache");
    let etag = headers["etag"].to_str().unwrap();
    for (cached, status) in [(etag, 304), (format!("W/{etag}").as_str(), 304), ("\"older\"", 200)] {
        errand.with_header("if-none-match", cached).get("/console/main.js").await.expect(status);
    }
}

#[tokio::test]
async fn a_path_that_is_not_one_of_its_files_is_not_found() {
    let errand = service().await;
    for path in ["/console/missing.js", "/console/styles", "/console/..%2Fconsole.rs"] {
        errand.get(path).await.problem(404, "route_not_found");
    }
}
