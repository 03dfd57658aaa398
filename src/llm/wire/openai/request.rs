//! Writes the body of a chat completion request.

use serde_json::{Value, json};

use crate::{
    convert::Picture,
    llm::{
        prompt::schema,
        wire::{
            messages::{self, WireCall, WireMessage, plain},
            request::{EffortMode, Request},
        },
    },
};

/// What Gemini takes in place of a signature, on a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub fn body(request: &Request) -> Value {
    let Request { model, capabilities, prompt, tools, .. } = *request;
    let stream = prompt.format.is_none() || model.vendor.streams_formats;
    let mut body = json!({"model": model.name});
    body["messages"] = messages::in_order(request).into_iter().flat_map(|it| write_message(it, request)).collect();
    if !tools.is_empty() {
        body["tools"] = tools.into();
        if prompt.must_call && capabilities.tool_choice {
            body["tool_choice"] = "required".into();
        }
    }
    body["stream"] = stream.into();
    if stream && capabilities.stream_options {
        body["stream_options"] = json!({"include_usage": true});
    }
    let limit = if capabilities.max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
    body[limit] = request.output_tokens.into();
    if !request.stop.is_empty() {
        body["stop"] = request.stop.into();
    }
    if let Some(format) = &prompt.format {
        let (schema, strict) = schema::for_format(&format.schema, capabilities.schema_rules);
        let json_schema = json!({"name": format.name, "strict": strict, "schema": schema});
        body["response_format"] = json!({"type": "json_schema", "json_schema": json_schema});
    }
    for (name, value) in &model.extras {
        if name != "reasoning_effort" || capabilities.effort != EffortMode::Omitted {
            body[name] = value.clone();
        }
    }
    if capabilities.effort == EffortMode::NoneWithTools && !tools.is_empty() {
        body["reasoning_effort"] = "none".into();
    }
    body
}

fn write_message(message: WireMessage, request: &Request) -> Vec<Value> {
    let (text, calls, echo) = match message {
        WireMessage::System(text) => return vec![plain("system", &text)],
        WireMessage::User(text, pictures) if pictures.is_empty() => return vec![plain("user", &text)],
        WireMessage::User(text, pictures) => {
            let parts =
                [json!({"type": "text", "text": text})].into_iter().chain(pictures.into_iter().map(write_picture));
            return vec![json!({"role": "user", "content": parts.collect::<Value>()})];
        }
        WireMessage::Assistant { text, calls, echo } => (text, calls, echo),
    };
    let mut message = if text.is_empty() { json!({"role": "assistant"}) } else { plain("assistant", &text) };
    if !calls.is_empty() {
        message["tool_calls"] = calls.iter().map(write_call).collect();
        if request.model.vendor.signs_calls && calls[0].extra_content.is_none() {
            message["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": UNSIGNED}});
        }
    }
    if request.capabilities.needs_reasoning_content {
        message["reasoning_content"] = "".into();
    }
    echo.into_iter().flatten().for_each(|(name, value)| message[name] = value.clone());
    let results = calls.iter().map(|call| json!({"role": "tool", "content": call.result, "tool_call_id": call.id}));
    [message].into_iter().chain(results).collect()
}

fn write_picture(Picture { media_type, base64 }: &Picture) -> Value {
    json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{base64}")}})
}

fn write_call(call: &WireCall) -> Value {
    let function = json!({"name": call.name, "arguments": json!(call.arguments).to_string()});
    let mut written = json!({"id": call.id, "type": "function", "function": function});
    if let Some(extra_content) = call.extra_content {
        written["extra_content"] = extra_content.clone();
    }
    written
}
