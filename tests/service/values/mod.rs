//! A valid value reaches its tool as it was written, and checking one is always quick.

mod arguments;
mod costs;
mod dialects;
mod numbers;

use axum::{Json, http::StatusCode, response::IntoResponse};

use crate::support::{tools::ToolHarness, *};

fn object_of(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// A service with the HTTP tool `send`, and the server behind it, which echoes each body.
async fn with_http_tool(parameters: Value) -> (ToolHarness, Mock) {
    let server = Mock::start(async |seen| seen.body).await;
    let config = toml::to_string(&json!({"tools": {"send": {"url": server.url, "parameters": parameters}}})).unwrap();
    (ToolHarness::start(|setup| setup.config(&config)).await, server)
}

/// An MCP server whose tool `tN` has the Nth schema and echoes its arguments, and the table that configures it.
async fn mcp_server(schemas: &[Value]) -> (Mock, String) {
    let tools: Value =
        schemas.iter().enumerate().map(|(n, it)| json!({"name": format!("t{n}"), "inputSchema": it})).collect();
    let server = Mock::start(move |seen| {
        let request = seen.json();
        let about = json!({"name": "echo", "version": "1"});
        let (member, content) = match request["method"].as_str() {
            Some("initialize") => {
                ("result", json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}))
            }
            Some("tools/list") => ("result", json!({"tools": tools})),
            Some("tools/call") => {
                ("result", json!({"content": [{"type": "text", "text": request["params"]["arguments"].to_string()}]}))
            }
            _ => ("error", json!({"code": -32601, "message": "Method not found"})),
        };
        std::future::ready(match request.get("id") {
            Some(id) => Json(json!({"jsonrpc": "2.0", "id": id, member: content})).into_response(),
            None if seen.method == "POST" => StatusCode::ACCEPTED.into_response(),
            None => StatusCode::METHOD_NOT_ALLOWED.into_response(),
        })
    })
    .await;
    let config = format!("[mcp.echo]\nurl = '{}/mcp'\nwait_secs = 60\n", server.url);
    (server, config)
}

fn step(id: u32, tool: &str, arguments: &Value) -> Value {
    json!({"id": id, "description": "A step", "tool": tool, "arguments": arguments})
}
