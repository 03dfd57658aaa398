//! The reply parser: samples of what models write, and properties that hold for any reply.

mod answers;
mod cases;
mod properties;
mod samples;
mod served;

use std::sync::{Arc, Mutex};

use errand::{
    domain::ToolSpec,
    llm::{
        Listener,
        parse::{ParsedReply, Protocol, RawCall, ReplyParser, Unusable},
    },
};
use serde_json::{Value, json};

fn tool(name: &str, required: &[&str], properties: Value) -> Arc<ToolSpec> {
    let parameters = json!({ "type": "object", "required": required, "properties": properties });
    Arc::new(ToolSpec {
        name: name.into(),
        description: format!("The {name} tool."),
        parameters,
        has_effects: false,
        is_lookup: true,
    })
}

/// The tools that the samples assume.
fn tools() -> Vec<Arc<ToolSpec>> {
    let text = json!({ "type": "string" });
    let order = json!({
        "order_id": text,
        "quantity": { "type": "integer" },
        "express": { "type": "boolean" },
        "tags": { "type": "array", "items": text },
    });
    // Were it open to any member, `{"arguments": {}}` would be valid for it, and so be left as it is.
    let mut clock = tool("clock", &[], json!({}));
    Arc::make_mut(&mut clock).parameters["additionalProperties"] = false.into();
    vec![
        tool("calculator", &["expression"], json!({ "expression": text })),
        tool("python", &["code"], json!({ "code": text })),
        clock,
        tool("order_lookup", &["order_id"], order),
    ]
}

#[derive(Debug, Clone, Default)]
struct Heard {
    /// Since the last reset.
    text: String,
    /// What resets took back.
    withdrawn: String,
    thoughts: Vec<String>,
}

/// How much was streamed before a reset depends on the pieces. Nothing else may.
impl PartialEq for Heard {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, &self.thoughts) == (&other.text, &other.thoughts)
    }
}

#[derive(Default)]
struct Recorder(Mutex<Heard>);

impl Recorder {
    fn heard(&self) -> Heard {
        self.0.lock().unwrap().clone()
    }
}

impl Listener for Recorder {
    fn text(&self, piece: &str) {
        self.0.lock().unwrap().text.push_str(piece);
    }

    fn reset(&self) {
        let mut heard = self.0.lock().unwrap();
        let text = std::mem::take(&mut heard.text);
        heard.withdrawn.push_str(&text);
    }

    fn thought(&self, text: &str) {
        self.0.lock().unwrap().thoughts.push(text.to_owned());
    }
}

type Outcome = Result<ParsedReply, Unusable>;

/// `text` in pieces of `size` characters.
fn pieces(text: &str, size: usize) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(size).map(String::from_iter).collect()
}

/// Reads content, and checks that what was streamed is the reading's text.
fn read(pieces: &[impl AsRef<str>], protocol: Protocol, cut_off: bool) -> (Outcome, Heard) {
    read_with(&tools(), pieces, protocol, cut_off)
}

fn read_with(
    tools: &[Arc<ToolSpec>],
    pieces: &[impl AsRef<str>],
    protocol: Protocol,
    cut_off: bool,
) -> (Outcome, Heard) {
    let listener = Recorder::default();
    let mut reader = ReplyParser::new(tools, protocol, &listener);
    pieces.iter().for_each(|piece| reader.push(piece.as_ref()));
    let (outcome, heard) = (reader.finish(Vec::new(), cut_off), listener.heard());
    assert_eq!(heard.text, outcome.as_ref().map_or("", |reading| &reading.text));
    (outcome, heard)
}

fn read_native_call(name: &str, arguments: &str, cut_off: bool) -> Outcome {
    let call = RawCall { id: "c1".into(), name: name.into(), arguments: arguments.into() };
    ReplyParser::new(&tools(), Protocol::Native, &()).finish(vec![call], cut_off)
}

/// What the agent would do with a reading, in the form of a sample's `expect`.
fn verdict(outcome: &Outcome) -> Value {
    let reask = json!({ "reask": true });
    let Ok(reading) = outcome else { return reask };
    if reading.calls.is_empty() {
        return json!({ "answer": reading.text });
    }
    let tools = tools();
    let runnable = reading.calls.iter().filter(|call| call.fault.is_none()).filter_map(|call| {
        let arguments = json!(call.arguments);
        let tool = tools.iter().find(|tool| tool.name == call.tool)?;
        jsonschema::is_valid(&tool.parameters, &arguments).then(|| json!({ "tool": call.tool, "arguments": arguments }))
    });
    let calls: Vec<_> = runnable.collect();
    if calls.is_empty() { reask } else { json!({ "calls": calls }) }
}
