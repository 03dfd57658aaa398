//! What the scripted model does, keyed on words at the start of the last user message:
//!
//! - `calculate`: one `calculator` call.
//! - `chain-N`: N calculator calls that each need the one before; as one plan if it may plan, else a call a turn.
//! - `fan-N`: a plan of N independent `work` calls that take 800 ms each.
//! - `blob-N`: one `work` call that returns N bytes.
//! - `tokens-N`: an answer of N tokens.
use serde_json::{Value, json};

pub struct Move {
    pub call: Option<(&'static str, Value)>,
    pub tokens: Option<usize>,
}

pub fn next_move(messages: &[Value], tools: &Value) -> Move {
    let turn = &messages[messages.iter().rposition(|message| message["role"] == "user").unwrap_or(0)..];
    let text = turn.first().and_then(|message| message.get("content")).map(Value::to_string).unwrap_or_default();
    let words: Vec<_> = text.split([' ', '"']).take(16).collect();
    let number = |prefix| words.iter().find_map(|word| word.strip_prefix(prefix)?.parse::<usize>().ok());
    let results: Vec<_> = turn.iter().filter(|message| message["role"] == "tool").collect();
    let tools = tools.as_array().map_or(&[][..], Vec::as_slice);
    let may_plan = tools.iter().any(|tool| tool["function"]["name"] == "submit_plan");

    let call = if tools.is_empty() {
        None
    } else if let Some(length) = number("chain-").filter(|_| !may_plan) {
        let last = results.last().and_then(|result| result["content"].as_str()).unwrap_or("1");
        (results.len() < length).then(|| ("calculator", json!({"expression": format!("{last} + 2")})))
    } else if !results.is_empty() {
        None
    } else if let Some(length) = number("chain-") {
        let before = |id| if id == 1 { "1".into() } else { format!("{{{{step.{}}}}}", id - 1) };
        Some(plan(length, "calculator", |id| json!({"expression": format!("{} + 2", before(id))})))
    } else if let Some(width) = number("fan-") {
        Some(plan(width, "work", |_| json!({"ms": 800})))
    } else if let Some(bytes) = number("blob-") {
        Some(("work", json!({"bytes": bytes})))
    } else {
        words.contains(&"calculate").then(|| ("calculator", json!({"expression": "(121*3)+42"})))
    };
    Move { call, tokens: number("tokens-") }
}

fn plan(steps: usize, tool: &str, arguments: impl Fn(usize) -> Value) -> (&'static str, Value) {
    let step = |id| json!({"id": id, "description": format!("Step {id}"), "tool": tool, "arguments": arguments(id)});
    ("submit_plan", json!({"goal": "The benchmark's plan", "steps": (1..=steps).map(step).collect::<Vec<_>>()}))
}
