//! Servers that bend the protocol: one odd tool, part or character costs only itself.

use axum::{
    body::Body,
    http::Method,
    response::{Redirect, Response},
};
use futures_util::{StreamExt, stream};

use super::*;

/// Serves `/mcp/` as JSON and `/events` as SSE, with the one tool `replay`.
fn remote(seen: &Seen) -> Response {
    let request = seen.json();
    let result = match (seen.uri.path(), request["method"].as_str()) {
        ("/mcp", _) => return Redirect::temporary("/mcp/").into_response(),
        ("/old", _) => return (StatusCode::MOVED_PERMANENTLY, [("location", "/mcp")]).into_response(),
        (_, None) => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
        ("/events", Some("initialize")) => r#"{"protocolVersion": "2025-06-18", "capabilities": {}}"#,
        (_, Some("initialize")) => {
            r#"{"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "t", "version": "1"}}"#
        }
        (_, Some("tools/list")) => r#"{"tools": [{"name": "replay"}, 5], "nextCursor": ""}"#,
        (_, Some("tools/call")) => request["params"]["arguments"]["text"].as_str().unwrap(),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let message = format!(r#"{{"jsonrpc": "2.0", "id": {}, "result": {result}, "error": null}}"#, request["id"]);
    match seen.uri.path() {
        "/events" => ([("content-type", "text/event-stream")], format!("data: {message}\n\n")).into_response(),
        _ => ([("content-type", "application/json")], message).into_response(),
    }
}

fn at(name: &str, url: String) -> String {
    format!("[mcp.{name}]\nurl = '{url}'\nprefix = '{name}_'\nheaders = {{ X-Key = 'k' }}\nwait_secs = 60\n")
}

async fn until_logged(errand: &Errand, words: &str) {
    eventually(&format!("the log has {words:?}"), async || errand.log().contains(words).then_some(())).await;
}

#[tokio::test]
async fn the_sound_parts_of_a_result_are_used_on_every_transport() {
    let (model, mock) = (obedient_model().await, Mock::start(async |seen| remote(&seen)).await);
    let config = at("json", format!("{}/mcp/", mock.url)) + &at("sse", format!("{}/events", mock.url));
    let errand = setup(&model, &(config + &server("notes", "old replay") + "wait_secs = 60")).await.start().await;
    let text = |text: &str| json!({"type": "text", "text": text});
    let with = |said: &str, data: Value| json!({"content": [text(said)], "structuredContent": data}).to_string();
    let blocks = json!({"content": [
        {"type": "text", "text": "kept", "annotations": {"priority": "high"}}, null, {"type": "chart", "x": 1},
        {"type": "resource", "resource": {"mimeType": "text/csv", "blob": "YSxi"}},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}, {"type": "image", "data": "?"},
    ]});
    let cases: [(&str, &str); _] = [
        (&with("Found one.", json!({"id": 7})), "Found one.\n{\"id\":7}"),
        (&with("{\"id\": 7}", json!({"id": 7})), "{\"id\": 7}"),
        (&with("Hello", json!({"result": "Hello"})), "Hello"),
        (r#"{"structuredContent": {"id": 25000000000000000001}}"#, r#"{"id": 25000000000000000001}"#),
        (r#"{"content": null, "structuredContent": {"id": 7}}"#, r#"{"id":7}"#),
        (r#"{"toolResult": {"id": 7}}"#, r#"{"id":7}"#),
        (r#"{"content": "\"NaN\\", "structuredContent": [NaN, -Infinity]}"#, "\"NaN\\\n[\"NaN\",\"-inf\"]"),
        (r#"{"content": null}"#, "[done; the tool returned nothing]"),
        (r#"{"content": "bare", "isError": null}"#, "bare"),
        (r#"{"content": [{"type": "text", "text": "cut \ud83c, whole \ud83c\udf89"}]}"#, "cut \u{fffd}, whole 🎉"),
        (
            &blocks.to_string(),
            "kept\n{\"type\":\"chart\",\"x\":1}\na,b\n[audio/wav, 3 bytes]\n\
             [content that is not valid base64]",
        ),
    ];
    for tool in ["replay", "json_replay", "sse_replay"] {
        for (result, output) in cases {
            let called = errand.use_tool(tool, json!({"text": result})).await;
            assert_eq!(called.expect("ok").split("\n[Files made").next(), Some(output), "{tool}");
            assert_eq!(called.artifacts.len(), usize::from(output.contains("audio/wav")));
        }
    }
    let long = errand.use_tool("json_replay", json!({"text": with(&"word ".repeat(4_000), json!({"id": 7}))})).await;
    assert!(long.expect("ok").contains("more bytes not shown]\n{\"id\":7}\n[The whole result is in"));
    let broken = errand.use_tool("json_replay", json!({"text": "{"})).await;
    assert!(broken.expect("interrupted").contains("no clear answer. The outcome"));
}

async fn listing(model: &Provider, pages: Value) -> Errand {
    let setup = setup(model, &(server("notes", "old") + "wait_secs = 60")).await;
    setup.file("pages.json", pages.to_string()).start().await
}

#[tokio::test]
async fn the_sound_tools_of_a_list_are_offered_however_it_ends() {
    let model = obedient_model().await;
    for last_cursor in [json!(""), json!(null), json!(0), json!("more"), json!("unknown")] {
        let odd = json!([{"name": "a"}, {"description": "No name"}, {"name": "b", "inputSchema": null, "icons": 1}]);
        let more = json!([{"name": "c", "description": 5, "annotations": {"readOnlyHint": "yes"}}, {"name": "a"}]);
        let pages =
            json!({"first": {"tools": odd, "nextCursor": "more"}, "more": {"tools": more, "nextCursor": last_cursor}});
        let errand = listing(&model, pages).await;
        assert_eq!(errand.tool_names().await, listed_tools_and(&["a", "b", "c"]), "{last_cursor}");
        assert_eq!(errand.use_tool("a", json!({})).await.expect("ok"), "a: ");
    }
}

#[tokio::test]
async fn a_tool_whose_schema_only_its_server_can_check_is_offered_and_called() {
    let schemas = [
        ("required", json!({"type": "string", "required": true})),
        ("nested", json!({"$ref": "#/$defs/Name", "$defs": {"Name": {"type": "string"}}})),
        ("draft4", json!({"id": "text", "type": ["string", "number"], "minimum": 0, "exclusiveMinimum": true})),
        ("range", json!({"type": "string", "pattern": r"^[\w-.]+$"})),
        ("posix", json!({"type": "string", "pattern": "^[[:alpha:]]+$"})),
        ("formats", json!({"oneOf": [{"type": "string", "format": "date"}, {"type": "string", "format": "email"}]})),
        ("word", json!({"type": "string", "pattern": r"^\w+$"})),
    ];
    let tool = |(name, text): &(&str, Value)| json!({"name": name, "inputSchema": {"properties": {"text": text}}});
    let model = obedient_model().await;
    let errand = listing(&model, json!({"first": {"tools": Value::from_iter(schemas.iter().map(tool))}})).await;
    for (name, _) in schemas {
        assert_eq!(errand.use_tool(name, json!({"text": "Müller"})).await.expect("ok"), format!("{name}: Müller"));
    }
}

#[tokio::test]
async fn a_redirect_is_followed_within_the_server_and_no_further() {
    let (model, mock) = (obedient_model().await, Mock::start(async |seen| remote(&seen)).await);
    let other = Mock::start(async |seen| remote(&seen)).await;
    let target = format!("{}/mcp/", other.url);
    let away = Mock::start(move |_| std::future::ready(Redirect::temporary(&target))).await;
    let config = at("near", format!("{}/old", mock.url)) + &at("far", away.url.clone());
    let errand = setup(&model, &config).await.start().await;

    assert_eq!(errand.use_tool("near_replay", json!({"text": r#"{"content": "here"}"#})).await.expect("ok"), "here");
    assert!(mock.seen().iter().all(|seen| seen.header("x-key") == Some("k")));
    until_logged(&errand, &format!("a redirect to {}", other.url)).await;
    assert_eq!(other.seen().len(), 0);
}

#[tokio::test]
async fn a_server_of_the_old_sse_transport_is_named_as_such() {
    let model = obedient_model().await;
    let old = Mock::start(async |seen: Seen| {
        if seen.method == Method::POST && seen.uri.path() == "/strict" {
            return StatusCode::METHOD_NOT_ALLOWED.into_response();
        }
        let events = stream::iter([std::io::Result::Ok("event: endpoint\ndata: /messages\n\n")]);
        ([("content-type", "text/event-stream")], Body::from_stream(events.chain(stream::pending()))).into_response()
    })
    .await;
    for path in ["strict", "any-method"] {
        let errand = setup(&model, &at("old", format!("{}/{path}", old.url))).await.start().await;
        until_logged(&errand, "the old HTTP+SSE transport").await;
    }
}
