//! Guided planning, for models that call tools badly on their own. A schema holds each reply to one shape: what is
//! still missing, and then either the calls that get it or the answer.
//!
//! The replies are read by [`parse`](crate::llm::parse).

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Format, Message, Passages, Prompt, schema, signature::describe};
use crate::{
    config::SchemaRules,
    domain::{Reply, RequestedCall, ToolSpec, headline},
};

const PROTOCOL: &str = include_str!("guided.md");
const MAX_CALLS: usize = 8;
/// A small model loses sight of the request, so it follows each round's results, unless it is longer than this.
const MAX_REPEATED_BYTES: usize = 800;
const MAX_VALUE_CHARS: usize = 60;

/// What the schema lets a reply be. It allows at least one of the two.
pub struct Allowed {
    pub calls: Vec<Arc<ToolSpec>>,
    pub answer: bool,
}

/// The same prompt, with `tools` in its instructions, a schema for the reply, and `remark` at its end.
///
/// A small model copies its own last words, so it is shown neither an answer that was sent back nor what it said was
/// missing.
pub fn rewrite(prompt: &Prompt, tools: &[Arc<ToolSpec>], allowed: &Allowed, remark: Option<&str>) -> Prompt {
    let reminder = match prompt.turn.first() {
        Some(Message::User(request)) if request.text().len() <= MAX_REPEATED_BYTES => {
            format!("Request: {}", request.text())
        }
        _ => "Go on with the request.".into(),
    };
    let remark = remark.map(|remark| Message::User(remark.into()));
    let mut turn = Vec::new();
    for message in prompt.turn.iter().chain(&remark) {
        match (message, turn.last_mut()) {
            (Message::User(more), Some(Message::User(last))) => {
                *last = Passages::join([last.clone(), more.clone()], "\n")
            }
            (Message::User(request), _) => {
                turn.push(Message::User(Passages::join(["Request:".into(), request.clone()], " ")))
            }
            (Message::Assistant(_), _) => {}
            (Message::Round { reply, results, .. }, _) => {
                let results = reply.calls.iter().zip(results).map(|(call, result)| report(call, result));
                let results = Passages::join(results.chain([reminder.as_str().into()]), "\n");
                turn.extend([Message::Assistant(steps(reply).into()), Message::User(results)]);
            }
        }
    }
    Prompt {
        instructions: format!("{}\n\n{PROTOCOL}{}", prompt.instructions, describe(tools)).into(),
        tools: Vec::new(),
        turn,
        format: Some(Format { name: "guided", schema: reply_schema(allowed, prompt.rounds().next().is_some()).into() }),
        must_call: false,
        ..prompt.clone()
    }
}

/// With results, a reply first says what they mean. Without any, a model would make that up.
fn reply_schema(allowed: &Allowed, has_results: bool) -> Value {
    let call = |tool: &Arc<ToolSpec>| {
        // Servers compile the schema into a grammar, and fail on keywords that they cannot.
        let parameters = schema::declare(tool, SchemaRules::Basic)["function"]["parameters"].take();
        object([("tool", json!({"type": "string", "enum": [tool.name]})), ("arguments", parameters)])
    };
    let calls: Vec<_> = allowed.calls.iter().map(call).collect();
    let steps = json!({"type": "array", "items": {"anyOf": calls}, "minItems": 1, "maxItems": MAX_CALLS});
    let text = |name| (name, json!({"type": "string"}));
    let ending_in = |last| object(has_results.then(|| text("found")).into_iter().chain([text("missing"), last]));
    match (calls.is_empty(), allowed.answer) {
        (true, _) => ending_in(text("answer")),
        (false, false) => ending_in(("steps", steps)),
        (false, true) => json!({"anyOf": [ending_in(("steps", steps)), ending_in(text("answer"))]}),
    }
}

fn object(members: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    let properties: Map<_, _> = members.into_iter().map(|(name, schema)| (name.into(), schema)).collect();
    let required: Vec<_> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn steps(reply: &Reply) -> String {
    let calls: Vec<_> =
        reply.calls.iter().map(|call| json!({"tool": call.tool, "arguments": call.arguments})).collect();
    spaced(&json!({"steps": calls}))
}

/// The lines of a result are indented, so that none of them can pass for a request.
fn report(call: &RequestedCall, result: &Passages) -> Passages {
    let mut result = result.clone();
    result.quotes_mut().for_each(|quote| *quote = quote.with_text(quote.text().trim_end().replace('\n', "\n  ")));
    let shown =
        |value: &Value| headline(&value.as_str().map_or_else(|| value.to_string(), Into::into), MAX_VALUE_CHARS);
    let values: Vec<_> = call.arguments.values().map(shown).collect();
    Passages::join([format!("{}({}) gave", call.tool, values.join(", ")).into(), result], " ")
}

/// JSON with the spaces that the examples have.
fn spaced(value: &Value) -> String {
    let list = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(", ");
    match value {
        Value::Array(items) => format!("[{}]", list(&mut items.iter().map(spaced))),
        Value::Object(members) => {
            format!("{{{}}}", list(&mut members.iter().map(|(name, it)| format!("{}: {}", json!(name), spaced(it)))))
        }
        scalar => scalar.to_string(),
    }
}
