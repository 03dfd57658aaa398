//! The MCP client against scripted servers. The makers' own are in `tests/packages`.
#![cfg(target_os = "linux")]

mod quirks;

use ::errand::{
    Config,
    tools::{Registry, Toolbox},
};
use axum::{Json, http::StatusCode, response::IntoResponse};
use futures_util::FutureExt;

use crate::support::{
    processes::{is_running, until_gone},
    tools::{obedient_model, order},
    *,
};

/// A table for `mcp_server.py`, started through a launcher that stays around, as `npx` does.
fn server(name: &str, arguments: &str) -> String {
    format!("[mcp.{name}]\ncommand = 'sh'\nargs = ['-c', 'python3 server.py {arguments}; exit']\n")
}

async fn setup(model: &Provider, config: &str) -> Setup {
    Setup::new(model).await.file("server.py", include_str!("support/mcp_server.py")).config(config)
}

/// Every server process so far, each followed by its child.
async fn pids(setup: &Setup) -> Vec<i32> {
    let written = async || std::fs::read_to_string(setup.folder().join("pids")).ok().filter(|it| it.ends_with('\n'));
    eventually("a server has started", written).await.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

async fn until_offered(errand: &Errand, tool: &str) {
    let offered = async || errand.tool_names().await.iter().any(|name| name == tool).then_some(());
    eventually(&format!("{tool} is offered"), offered).await;
}

#[tokio::test]
async fn tools_are_listed_and_called_in_old_and_new_revisions() {
    let model = obedient_model().await;
    for revision in ["old", "new"] {
        let config = server("notes", &format!("{revision} echo fail draw structured")) + "wait_secs = 60";
        let errand = setup(&model, &config).await.start().await;
        assert_eq!(errand.tool_names().await, listed_tools_and(&["echo", "fail", "draw", "structured"]));
        assert_eq!(errand.use_tool("echo", json!({"text": "grüß"})).await.expect("ok"), "echo: grüß");
        assert_eq!(errand.use_tool("structured", json!({})).await.expect("ok"), r#"{"total":7}"#);
        errand.use_tool("fail", json!({})).await.fails_with("no such note");
        let picture = errand.get(&errand.use_tool("draw", json!({})).await.artifacts[0]).await;
        assert_eq!((picture.headers["content-type"].as_bytes(), &picture.body), (&b"image/png"[..], &json!("PNG")));
    }
}

#[tokio::test]
async fn a_server_gets_its_own_variables_and_no_keys() {
    let model = obedient_model().await;
    let config = server("notes", "old environment") + "env = { NOTES_TOKEN = '${SAVED}' }";
    let errand = setup(&model, &config).await.env("CANARY", "tweet").file(".env", "SAVED=1").start().await;
    until_offered(&errand, "environment").await;
    let names = errand.use_tool("environment", json!({})).await.output;
    assert!(names.contains("NOTES_TOKEN"), "{names}");
    assert!(!["CANARY", "API_KEY", "SAVED", "DATABASE_URL"].iter().any(|name| names.contains(name)), "{names}");
}

#[tokio::test]
async fn a_server_that_dies_is_started_again_and_its_children_are_ended() {
    let model = obedient_model().await;
    let errand = setup(&model, &server("notes", "old echo crash")).await.start().await;
    until_offered(&errand, "crash").await;
    let first = pids(&errand.setup).await;
    errand.use_tool("crash", json!({})).await.expect("interrupted");
    assert_eq!(errand.use_tool("echo", json!({"text": "back"})).await.expect("ok"), "echo: back");
    until_gone(&first).await;
}

#[tokio::test]
async fn no_child_outlives_the_service_however_it_ends() {
    let model = obedient_model().await;
    for (revision, signal) in [("old", libc::SIGTERM), ("old", libc::SIGKILL), ("silent", libc::SIGTERM)] {
        let mut errand = setup(&model, &(server("notes", revision) + "wait_secs = 0")).await.start().await;
        let children = pids(&errand.setup).await;
        assert!(children.iter().copied().all(is_running));
        errand.signal(signal);
        errand.exited().await;
        until_gone(&children).await;
    }
}

#[tokio::test]
async fn a_server_that_is_down_does_not_stop_start_up_and_joins_later() {
    let model = obedient_model().await;
    let late = "[mcp.late]\ncommand = 'python3'\nargs = ['late.py', 'old', 'echo', 'grow']\n";
    let config = format!("{late}[mcp.missing]\ncommand = './missing'\n[agents.clerk]\ntools = ['late']");
    let errand = setup(&model, &config).await.start().await;
    assert_eq!(errand.tool_names().await, listed_tools_and(&[]));
    std::fs::rename(errand.setup.folder().join("server.py"), errand.setup.folder().join("late.py")).unwrap();
    until_offered(&errand, "grow").await;
    let mut request = order("grow", json!({}));
    request["agent"] = json!("clerk");
    assert_eq!(errand.call(request).await["tool_calls"][0]["status"], "ok");
    assert_eq!(model.asked()[0].tools(), ["echo", "grow"]);
    until_offered(&errand, "grown").await;
}

#[tokio::test]
async fn a_tool_is_waited_for_while_a_server_that_may_have_it_is_down() {
    let folder = tempfile::tempdir().unwrap();
    let (file, script) = (folder.path().join("errand.toml"), folder.path().join("server.py"));
    std::fs::write(&file, server("notes", "old echo") + &format!("cwd = {:?}", folder.path())).unwrap();
    let env = [("ERRAND_CONFIG", file.to_str().unwrap()), ("ERRAND_TOOLS", "clock")];
    let config = Config::from_env(env.into_iter().collect()).unwrap();
    let toolbox = Toolbox::start(&config, Registry::default(), None).await.unwrap();
    let is_ready = |name| toolbox.wait_for_tool(name).now_or_never().is_some();
    assert_eq!(["clock", "echo", "unknown"].map(is_ready), [true, false, false]);

    std::fs::write(script, include_str!("support/mcp_server.py")).unwrap();
    tokio::time::timeout(PATIENCE, toolbox.wait_for_tool("unknown")).await.unwrap();
    assert!(toolbox.registry.all().iter().any(|tool| tool.about.name == "echo"));
    toolbox.shutdown().await;
}

#[tokio::test]
async fn names_that_clash_or_that_providers_refuse_are_changed() {
    let model = obedient_model().await;
    let a = server("a", &format!("old search clock files.read 2fa b {}", "x".repeat(70)));
    let config = format!(
        "{a}wait_secs = 60\n{}wait_secs = 60\n{}wait_secs = 60\nprefix = 'my_'",
        server("b", "old search"),
        server("c", "old search")
    );
    let errand = setup(&model, &config).await.start().await;
    let mut names = errand.tool_names().await.split_off(listed_tools_and(&[]).len());
    assert_eq!(names.remove(5).len(), 64);
    assert_eq!(names, ["a_search", "a_clock", "files_read", "_2fa", "a_b", "b_search", "my_search"]);
    assert_eq!(errand.use_tool("files_read", json!({})).await.expect("ok"), "files.read: ");
}

#[tokio::test]
async fn approval_and_timeouts_are_set_for_a_server_or_for_one_tool() {
    let model = obedient_model().await;
    let settings = "wait_secs = 60\napproval = true\ntimeout_secs = 0.2\n[tools.hang]\napproval = false";
    let errand = setup(&model, &(server("notes", "old echo hang") + settings)).await.start().await;
    errand.until(&errand.start(order("echo", json!({}))).await, "awaiting_approval").await;
    errand.use_tool("hang", json!({})).await.expect("interrupted");
}

#[tokio::test]
async fn an_http_server_gets_its_headers_and_a_failed_call_is_not_repeated() {
    let remote = Mock::start(async |seen: Seen| {
        let request = seen.json();
        let result = match request["method"].as_str() {
            Some("initialize") => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                                         "serverInfo": {"name": "test", "version": "1"}}),
            Some("tools/list") => json!({"tools": [{"name": "pay", "inputSchema": {}}]}),
            Some("tools/call") if request["params"]["arguments"]["fail"] == true => {
                return StatusCode::BAD_GATEWAY.into_response();
            }
            Some("tools/call") => json!({"content": [{"type": "text", "text": "paid"}]}),
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
    })
    .await;
    let model = obedient_model().await;
    let config = format!("[mcp.shop]\nurl = '{}/mcp'\nheaders = {{ Authorization = 'Bearer ${{TOKEN}}' }}", remote.url);
    let errand = setup(&model, &config).await.env("TOKEN", "t0ken").start().await;
    until_offered(&errand, "pay").await;
    errand.use_tool("pay", json!({"fail": true})).await.expect("interrupted");
    assert_eq!(errand.use_tool("pay", json!({})).await.expect("ok"), "paid");
    assert_eq!(remote.seen().iter().filter(|seen| seen.json()["method"] == "tools/call").count(), 2);
    assert!(remote.seen().iter().all(|seen| seen.header("authorization") == Some("Bearer t0ken")));
}

#[tokio::test]
async fn a_mistake_in_a_server_s_table_stops_start_up_by_line_and_key() {
    let model = obedient_model().await;
    let mistakes = [
        ("command = 'x'\nurl = 'http://127.0.0.1'", "url"),
        ("args = []\nurl = 'ftp://secret'", "url"),
        ("command = 'x'\ntimeout_secs = -1", "timeout_secs"),
        ("command = 'x'\naproval = true", "aproval"),
    ];
    for (table, key) in mistakes {
        let ran = setup(&model, &format!("[mcp.notes]\n{table}")).await.run(&["serve"], "").await;
        assert!(!ran.ok && ran.stderr.contains('3') && ran.stderr.contains(key), "{ran:?}");
        assert!(!ran.stderr.contains("secret"));
    }
}
