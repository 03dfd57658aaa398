//! A model that follows [`script`](crate::script), and the services behind the tools that it calls.
use crate::{
    FIRST_TOKEN, LAST_TOKEN, Result,
    script::{self, Move},
};
use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::{Instant, sleep, sleep_until};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    port: u16,
    #[arg(long, default_value_t = 0)]
    first_token_ms: u64,
    #[arg(long, default_value_t = 0)]
    token_ms: u64,
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u64).range(2..))]
    tokens: u64,
}

#[derive(Default)]
struct Stats {
    requests: u64,
    tool_calls: u64,
    prompt_bytes: usize,
}

type App = Arc<(Args, Mutex<Stats>)>;

pub async fn serve(args: Args) -> Result<()> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(([127, 0, 0, 1], args.port).into())?;
    let listener = socket.listen(4096)?.tap_io(|tcp| drop(tcp.set_nodelay(true)));
    let models = json!({"object": "list", "data": [{"id": "mock", "object": "model"}]});
    let router = Router::new()
        .route("/v1/chat/completions", post(complete))
        .route("/v1/models", get(Json(models)))
        .route("/stats", get(stats))
        .route("/work", get(work))
        .layer(DefaultBodyLimit::max(64 << 20))
        .with_state(Arc::new((args, Mutex::default())));
    Ok(axum::serve(listener, router).await?)
}

async fn stats(State(app): State<App>) -> Json<Value> {
    let s = app.1.lock().unwrap();
    Json(json!({"requests": s.requests, "tool_calls": s.tool_calls, "prompt_bytes": s.prompt_bytes}))
}

/// A tool's service: it takes `ms` milliseconds and returns `bytes` bytes.
async fn work(Query(asked): Query<HashMap<String, u64>>) -> String {
    let number = |name| asked.get(name).copied().unwrap_or(0);
    sleep(Duration::from_millis(number("ms"))).await;
    "word ".repeat(number("bytes") as usize / 5 + 1)
}

async fn complete(State(app): State<App>, body: Bytes) -> Response {
    let args = &app.0;
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(messages) = request["messages"].as_array() else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let Move { call, tokens } = script::next_move(messages, &request["tools"]);
    let (call_tool, tokens) = (call.is_some(), tokens.unwrap_or(args.tokens as usize));

    let prompt_tokens = body.len() / 4;
    let id = {
        let mut stats = app.1.lock().unwrap();
        stats.requests += 1;
        stats.prompt_bytes += body.len();
        stats.tool_calls += u64::from(call_tool);
        stats.requests
    };

    let schema = &request["response_format"]["json_schema"]["schema"];
    let object = schema.is_object().then(|| minimal(schema, schema, 0).to_string());
    let pieces: Vec<&str> = match &object {
        _ if call_tool => vec![],
        Some(object) => vec![object],
        None => [&[FIRST_TOKEN][..], &vec![" tok"; tokens.max(2) - 2], &[LAST_TOKEN]].concat(),
    };
    let mut message = json!({"role": "assistant", "content": null});
    if let Some((name, arguments)) = call {
        message["tool_calls"] = json!([{"index": 0, "id": format!("call_{id}"), "type": "function",
            "function": {"name": name, "arguments": arguments.to_string()}}]);
    }
    let finish = if call_tool { "tool_calls" } else { "stop" };
    let count = pieces.len().max(1);
    let usage =
        json!({"prompt_tokens": prompt_tokens, "completion_tokens": count, "total_tokens": prompt_tokens + count});
    let (start, first_ms, token_ms) = (Instant::now(), args.first_token_ms, args.token_ms);
    let wait_for_token = move |n: usize| async move {
        let ms = first_ms + token_ms * n.min(count - 1) as u64;
        if ms > 0 {
            sleep_until(start + Duration::from_millis(ms)).await;
        }
    };

    if request["stream"] != true {
        wait_for_token(count).await;
        if !call_tool {
            message["content"] = pieces.concat().into();
        }
        return Json(json!({"id": format!("chatcmpl-{id}"), "object": "chat.completion", "created": 1,
            "model": "mock", "usage": usage,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}]}))
        .into_response();
    }

    let head = format!(r#"data: {{"id":"chatcmpl-{id}","object":"chat.completion.chunk","created":1,"model":"mock""#);
    let frame = |delta: Value, finish: Value| {
        Bytes::from(format!("{head},\"choices\":[{{\"index\":0,\"delta\":{delta},\"finish_reason\":{finish}}}]}}\n\n"))
    };
    if let Some(first) = pieces.first() {
        message["content"] = (*first).into();
    }
    let mut frames = vec![frame(message, Value::Null)];
    for run in pieces.get(1..).unwrap_or_default().chunk_by(|a, b| a == b) {
        frames.extend(std::iter::repeat_n(frame(json!({"content": run[0]}), Value::Null), run.len()));
    }
    frames.push(frame(json!({}), finish.into()));
    frames.push(format!("{head},\"choices\":[],\"usage\":{usage}}}\n\ndata: [DONE]\n\n").into());
    let paced = stream::iter(frames).enumerate().then(move |(n, frame)| async move {
        wait_for_token(n).await;
        Ok::<_, Infallible>(frame)
    });
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(paced)).into_response()
}

/// A small value for `schema`: honours types, `required`, enums, unions, local refs and lower bounds.
fn minimal(schema: &Value, root: &Value, depth: u8) -> Value {
    if depth > 16 {
        return Value::Null;
    }
    let inner = |s: &Value| minimal(s, root, depth + 1);
    let target = schema["$ref"].as_str().and_then(|r| root.pointer(r.trim_start_matches('#')));
    if let Some(other) = target.or(schema["anyOf"].get(0)).or(schema["oneOf"].get(0)) {
        return inner(other);
    }
    if let Some(fixed) = schema.get("const").or(schema["enum"].get(0)) {
        return fixed.clone();
    }
    let at_least = |key: &str| schema[key].as_u64().unwrap_or(0).min(1024) as usize;
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("string") => "x".repeat(at_least("minLength").max(1)).into(),
        Some("integer" | "number") => schema.get("minimum").cloned().unwrap_or(0.into()),
        Some("boolean") => true.into(),
        Some("array") => (0..at_least("minItems")).map(|_| inner(&schema["items"])).collect(),
        Some("null") => Value::Null,
        _ => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required.map(|key| (key, inner(&schema["properties"][key]))).collect()
        }
    }
}
