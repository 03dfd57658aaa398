//! Repairs a server's messages before `rmcp` reads them, since it refuses a whole message for one odd part.

use futures_util::stream;
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::{bytes::Bytes, io::StreamReader};

use crate::{
    domain::{headline, json::replace_lone_surrogates},
    tools::outbound::items,
};

/// `rmcp`'s own limit.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A float may not hold every digit of a longer number.
const MAX_EXACT_DIGITS: usize = 16;

/// Repairs each line of a server's standard output. A line that is too long passes unchanged, for `rmcp` to refuse.
pub fn repair_lines(output: impl AsyncRead + Send + Unpin + 'static) -> impl AsyncRead + Send + Unpin + 'static {
    let lines = stream::try_unfold(BufReader::new(output), |mut output| async {
        let mut line = Vec::new();
        (&mut output).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await?;
        if let Some(message) = line.strip_suffix(b"\n") {
            line = (repair(message) + "\n").into_bytes();
        }
        std::io::Result::Ok((!line.is_empty()).then(|| (Bytes::from(line), output)))
    });
    StreamReader::new(Box::pin(lines))
}

pub fn repair(message: &[u8]) -> String {
    let text = String::from_utf8_lossy(&replace_lone_surrogates(message)).trim_start_matches('\u{feff}').to_owned();
    let text = if text.contains("NaN") || text.contains("Infinity") { quote_non_finite(&text) } else { text };
    let Ok(Value::Object(mut message)) = serde_json::from_str(&text) else { return text };
    if message.get("error").is_none_or(Value::is_null) && message.contains_key("result") {
        message.remove("error");
        message["result"] = repair_result(message["result"].take(), &text);
    } else {
        message.remove("result");
    }
    Value::Object(message).to_string()
}

/// Python writes `NaN` and `Infinity`, which JSON lacks.
fn quote_non_finite(json: &str) -> String {
    let mut in_string = false;
    let quote = |piece: &str| {
        let words = [("NaN", r#""NaN""#), ("-Infinity", r#""-inf""#), ("Infinity", r#""inf""#)];
        let quoted = words.iter().filter(|_| !in_string).fold(piece.to_owned(), |it, (from, to)| it.replace(from, to));
        in_string ^= piece.bytes().rev().skip(1).take_while(|byte| *byte == b'\\').count() % 2 == 0;
        quoted
    };
    json.split_inclusive('"').map(quote).collect()
}

fn repair_result(mut result: Value, message: &str) -> Value {
    let Some(fields) = result.as_object_mut() else { return json!({}) };
    if let Some(data) = fields.remove("toolResult") {
        fields.entry("structuredContent").or_insert(data);
    }
    if fields.contains_key("protocolVersion") {
        // `rmcp` requires both, and Errand reads nothing of `serverInfo`.
        fields.insert("serverInfo".into(), json!({"name": "", "version": ""}));
        fields.entry("capabilities").or_insert(json!({}));
    } else if let Some(Value::Array(tools)) = fields.get_mut("tools") {
        *tools = tools.iter().filter_map(tool).collect();
        fields.retain(|key, value| key != "nextCursor" || value.is_string());
    } else if ["content", "structuredContent", "isError"].iter().any(|key| fields.contains_key(*key))
        && fields.get("resultType").is_none_or(|kind| kind == "complete" || kind.is_null())
    {
        return call_result(&result, message);
    }
    result
}

/// The fields that Errand uses, where they have the right type.
fn tool(listed: &Value) -> Option<Value> {
    let Some(name) = listed["name"].as_str().filter(|name| !name.is_empty()) else {
        tracing::warn!(tool = headline(&listed.to_string(), 100), "an MCP tool without a name is left out");
        return None;
    };
    let hint = |name: &str| listed["annotations"][name].as_bool();
    Some(json!({
        "name": name,
        "title": listed["title"].as_str(),
        "description": listed["description"].as_str(),
        "inputSchema": listed["inputSchema"].as_object().unwrap_or(&Map::new()),
        "outputSchema": listed["outputSchema"].as_object(),
        "annotations": { "readOnlyHint": hint("readOnlyHint"), "idempotentHint": hint("idempotentHint") },
    }))
}

/// The content becomes blocks of text and of bytes. Structured content follows as text, unless that repeats a block.
fn call_result(result: &Value, message: &str) -> Value {
    let mut content: Vec<_> = items(&result["content"]).map(block).collect();
    let texts: Vec<_> = content.iter().filter_map(|block| block["text"].as_str()).collect();
    let data = &result["structuredContent"];
    if !data.is_null() && !repeats(data, &texts) {
        content.push(text_block(&exact_data(message).unwrap_or_else(|| data.to_string())));
    }
    let is_error = [json!(true), json!("true"), json!(1)].contains(&result["isError"]);
    json!({ "resultType": "complete", "content": content, "isError": is_error })
}

fn block(block: &Value) -> Value {
    let part = block.get("resource").or(block.get("source")).unwrap_or(block);
    let field = |name: &str| part[name].as_str();
    if let Some(text) = block.as_str().or(field("text")) {
        text_block(text)
    } else if let Some(data) = field("blob").or(field("data")) {
        let media_type = field("mimeType").or(field("media_type")).unwrap_or("application/octet-stream");
        json!({ "type": "image", "data": data, "mimeType": media_type })
    } else if let Some(uri) = field("uri") {
        text_block(&format!("{}: {uri}", field("name").unwrap_or("resource")))
    } else {
        text_block(&block.to_string())
    }
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// The protocol asks servers to send the data as text too. SDKs first wrap a string, number or list in an object.
fn repeats(data: &Value, texts: &[&str]) -> bool {
    let is_same = |value: &Value, text: &str| value == text || text.parse::<Value>().is_ok_and(|it| it == *value);
    let is_shown = |value: &Value| texts.iter().any(|text| is_same(value, text));
    let Some(fields) = data.as_object().filter(|fields| fields.len() <= 1 && !texts.is_empty()) else {
        return is_shown(data);
    };
    is_shown(data)
        || fields.iter().all(|(key, value)| match (key.as_str(), value) {
            ("result", Value::Array(items)) if items.len() == texts.len() && !is_shown(value) => {
                items.iter().zip(texts).all(|(item, text)| is_same(item, text))
            }
            ("result" | "content", _) => is_shown(value),
            _ => false,
        })
}

/// The structured content as the server wrote it, if it has a number that parsing would round.
fn exact_data(message: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Enclosing<'a> {
        #[serde(borrow, alias = "structuredContent", alias = "toolResult")]
        result: &'a RawValue,
    }
    let inside = |json| serde_json::from_str::<Enclosing>(json).ok().map(|enclosing| enclosing.result.get());
    let data = inside(inside(message)?)?;
    let mut numbers = data.split(|c: char| !c.is_ascii_digit() && c != '.');
    numbers.any(|number| number.len() > MAX_EXACT_DIGITS).then(|| data.to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};
    use rmcp::model::{ServerJsonRpcMessage, ServerResult};

    use super::*;

    fn odd_value() -> impl Strategy<Value = Value> {
        let keys = "type text data blob uri name resource mimeType annotations inputSchema description readOnlyHint";
        let key = select(keys.split(' ').collect::<Vec<_>>());
        let leaf = select(vec![json!(null), json!(1), json!(true), json!("text"), json!("image"), json!([])]);
        leaf.prop_recursive(3, 12, 4, move |inner| {
            prop::collection::vec((key.clone(), inner), 0..4).prop_map(Value::from_iter)
        })
    }

    fn read(result: Value) -> Option<ServerResult> {
        let message = json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string();
        let message: ServerJsonRpcMessage = serde_json::from_str(&repair(message.as_bytes())).ok()?;
        Some(message.into_response()?.0)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_odd_part_costs_the_sound_one(odd in odd_value()) {
            let listed = read(json!({"tools": [{"name": "sound"}, odd], "nextCursor": odd}));
            prop_assert!(matches!(listed, Some(ServerResult::ListToolsResult(it)) if it.tools[0].name == "sound"));
            let called = read(json!({"content": [text_block("sound"), odd], "structuredContent": odd, "_meta": odd}));
            let is_sound = |block: &rmcp::model::ContentBlock| block.as_text().is_some_and(|it| it.text == "sound");
            prop_assert!(matches!(called, Some(ServerResult::CallToolResult(it)) if is_sound(&it.content[0])));
        }
    }
}
