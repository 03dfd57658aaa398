//! What real providers refuse. Every scripted provider refuses all of it, with messages of the same kind.

use std::collections::HashSet;

use serde_json::Value;

const MAX_TOOLS: usize = 128;
const WINDOW: u64 = 128_000;

type Checked = Result<(), String>;

pub fn ensure(holds: bool, message: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(message.into()) }
}

/// The error is the message of a 400.
pub fn check(body: &Value) -> Checked {
    // Such as a request for the list of models.
    let Some(messages) = body["messages"].as_array() else { return Ok(()) };
    check_fields(body)?;
    if let Some(tools) = body["tools"].as_array() {
        check_tools(tools)?;
    }
    let format = &body["response_format"]["json_schema"];
    if format["strict"] == true {
        each_schema(&format["schema"], &|node| {
            let Some(properties) = node["properties"].as_object() else { return Ok(()) };
            let all_required = node["required"].as_array().map(Vec::len) == Some(properties.len());
            ensure(all_required && node["additionalProperties"] == false, "Invalid schema for response_format: open")
        })?;
    }
    check_messages(messages)
}

fn check_fields(body: &Value) -> Checked {
    let has = |field| body.get(field).is_some();
    ensure(body.as_object().unwrap().values().all(|value| !value.is_null()), "A field is null")?;
    ensure(!has("max_tokens") || !has("max_completion_tokens"), "Only one output limit may be set")?;
    ensure(!has("stream_options") || body["stream"] == true, "'stream_options' is only allowed with 'stream'")?;
    ensure(!has("tool_choice") || has("tools"), "'tool_choice' is only allowed with 'tools'")?;
    ensure(!has("response_format") || !has("tools"), "json mode cannot be combined with tool calling")?;
    ensure(body["stop"].as_array().is_none_or(|stop| (1..=4).contains(&stop.len())), "'stop' takes 1 to 4 items")?;

    let window = body["options"]["num_ctx"].as_u64().unwrap_or(WINDOW);
    let limits = [&body["max_tokens"], &body["max_completion_tokens"], &body["options"]["num_predict"]];
    let fits = limits.iter().filter_map(|limit| limit.as_u64()).all(|limit| (1..window).contains(&limit));
    ensure(fits, format!("The output limit is too large. This model's maximum context length is {window} tokens."))
}

fn check_tools(tools: &[Value]) -> Checked {
    ensure(!tools.is_empty(), "Invalid 'tools': empty array.")?;
    let count = tools.len();
    let too_long = format!("Invalid 'tools': array too long. It may have maximum length {MAX_TOOLS}, and has {count}.");
    ensure(count <= MAX_TOOLS, too_long)?;
    let mut names = HashSet::new();
    for function in tools.iter().map(|tool| &tool["function"]) {
        let (name, schema) = (function["name"].as_str().unwrap_or_default(), &function["parameters"]);
        ensure(is_name(name) && names.insert(name), "Function names must be unique and match ^[a-zA-Z0-9_-]{1,64}$")?;
        let invalid = |why| format!("Invalid schema for function '{name}': {why}.");
        let is_plain = ["anyOf", "oneOf", "allOf", "enum", "not"].iter().all(|keyword| schema.get(keyword).is_none());
        ensure(schema["type"] == "object" && is_plain, invalid("the top level must be a plain object"))?;
        each_schema(schema, &|node| {
            ensure(node["type"] != "array" || node.get("items").is_some(), invalid("array schema missing items"))?;
            let pattern = node["pattern"].as_str().unwrap_or_default();
            let looks_around = ["(?=", "(?!", "(?<"].iter().any(|start| pattern.contains(start));
            ensure(!looks_around, "JSON schema conversion failed: Unsupported pattern syntax")
        })?;
    }
    Ok(())
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

pub fn each_schema(node: &Value, check: &impl Fn(&Value) -> Checked) -> Checked {
    check(node)?;
    let properties = node["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| node[keyword].as_array()).flatten();
    properties.chain(node.get("items")).chain(branches).try_for_each(|inner| each_schema(inner, check))
}

fn check_messages(messages: &[Value]) -> Checked {
    let (mut previous, mut unanswered, mut ids) = ("", Vec::new(), HashSet::new());
    for message in messages {
        let role = message["role"].as_str().unwrap_or_default();
        let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
        let content =
            message["content"].get(0).filter(|_| role == "user").map_or(&message["content"], |it| &it["text"]);
        let has_text = content.as_str().is_some_and(|text| !text.trim().is_empty());
        ensure(has_text || !calls.is_empty(), format!("A message with the role {role} must not be empty"))?;
        if role == "tool" {
            let at = unanswered.iter().position(|id| *id == &message["tool_call_id"]);
            unanswered.remove(at.ok_or("A tool message must answer a call of the message before it")?);
        } else {
            ensure(unanswered.is_empty(), "Each call must be followed by its result")?;
            let may_follow = matches!(
                (previous, role),
                ("", "system") | ("" | "system" | "assistant", "user") | ("user" | "tool", "assistant")
            );
            ensure(may_follow, "Conversation roles must alternate user/assistant/user/assistant/...")?;
        }
        for call in calls {
            let arguments = &call["function"]["arguments"];
            let parsed = arguments.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
            ensure(parsed.as_ref().unwrap_or(arguments).is_object(), "invalid tool call arguments")?;
            ensure(call["function"]["name"].as_str().is_some_and(is_name), "Invalid name in a tool call")?;
            ensure(call["id"].as_str().is_some_and(|id| !id.is_empty() && ids.insert(id)), "Invalid tool call id")?;
            unanswered.push(&call["id"]);
        }
        previous = role;
    }
    ensure(unanswered.is_empty() && matches!(previous, "user" | "tool"), "The last role must be user or tool")
}
