//! The MCP project's reference server, `@modelcontextprotocol/server-everything`, and a server on its Python SDK.

use std::process::Stdio;

use tokio::{
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};

use crate::{
    installed,
    support::{
        processes::{descendants, until_gone},
        tools::obedient_model,
        *,
    },
};

async fn start(model: &Provider, table: &str) -> Errand {
    Setup::new(model).await.config(&format!("[mcp.reference]\nwait_secs = 60\n{table}")).start().await
}

async fn assert_echoes(errand: &Errand) {
    assert!(errand.tool_names().await.contains(&"echo".into()));
    assert_eq!(errand.use_tool("echo", json!({"message": "hello"})).await.expect("ok"), "Echo: hello");
}

/// The command line of the Python server, which ends with its transport.
fn sdk_server(transport: &str) -> [String; 3] {
    [
        installed("MCP_PYTHON"),
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/packages/sdk_server.py").into(),
        transport.into(),
    ]
}

async fn listen(command: &[String], port: u16) -> Child {
    let mut server = Command::new(&command[0]);
    server.args(&command[1..]).env("PORT", port.to_string()).stdout(Stdio::null()).stderr(Stdio::null());
    let server = server.kill_on_drop(true).spawn().unwrap();
    eventually("the server listens", async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
    server
}

#[tokio::test]
async fn the_reference_server_works_through_npx_and_ends_with_the_service() {
    let model = obedient_model().await;
    let table = format!("command = 'npx'\nargs = ['--no', 'mcp-server-everything']\ncwd = '{}'", installed("MCP_NODE"));
    let mut errand = start(&model, &table).await;
    assert_echoes(&errand).await;
    assert_eq!(errand.use_tool("get-tiny-image", json!({})).await.artifacts.len(), 1);
    let processes = descendants(errand.pid());
    assert!(processes.len() >= 3, "the watchdog, the launcher and the server");
    errand.kill().await;
    until_gone(&processes).await;
}

#[tokio::test]
async fn the_python_sdk_works_over_stdio() {
    let model = obedient_model().await;
    let [command, arguments @ ..] = sdk_server("stdio");
    assert_echoes(&start(&model, &format!("command = {command:?}\nargs = {arguments:?}")).await).await;
}

#[tokio::test]
async fn the_python_sdk_s_redirect_is_followed_and_its_old_transport_is_named() {
    let model = obedient_model().await;
    for (transport, path) in [("streamable-http", "mcp/"), ("sse", "sse")] {
        let port = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap().port();
        let _server = listen(&sdk_server(transport), port).await;
        let errand = start(&model, &format!("url = 'http://127.0.0.1:{port}/{path}'")).await;
        match transport {
            "sse" => eventually("it is named", async || errand.log().contains("HTTP+SSE").then_some(())).await,
            _ => assert_echoes(&errand).await,
        }
    }
}

#[tokio::test]
async fn both_work_over_http_and_after_they_restart() {
    let model = obedient_model().await;
    let reference = [installed("MCP_NODE") + "/node_modules/.bin/mcp-server-everything", "streamableHttp".into()];
    for command in [&reference[..], &sdk_server("streamable-http")] {
        let port = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap().port();
        let mut server = listen(command, port).await;
        let errand = start(&model, &format!("url = 'http://127.0.0.1:{port}/mcp'")).await;
        assert_echoes(&errand).await;
        server.kill().await.unwrap();
        server = listen(command, port).await;
        assert_echoes(&errand).await;
        server.kill().await.unwrap();
        errand.use_tool("echo", json!({"message": "hello"})).await.fails_with("can't be reached");
    }
}
