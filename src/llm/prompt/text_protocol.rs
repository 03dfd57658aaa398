//! Tool calling for models that have none: the tools go into the instructions, and calls and results become text.
//!
//! The replies are read by [`parse`](crate::llm::parse).

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Message, Prompt};
use crate::domain::{Reply, ToolSpec};

/// Saves the tokens of an invented observation. The parser cuts the reply there whether or not these are sent.
pub const STOP: &[&str] = &["\nObservation:"];

static WORDING: LazyLock<Wording> =
    LazyLock::new(|| toml::from_str(include_str!("text_protocol.toml")).expect("the protocol's wording is valid"));

#[derive(Deserialize)]
struct Wording {
    protocol: String,
    about_examples: String,
    must_call: String,
    examples: Vec<Example>,
}

#[derive(Deserialize)]
struct Example {
    /// The tools that it calls, each with the parameter that it passes.
    #[serde(default)]
    needs: BTreeMap<String, String>,
    /// The user's message and the reply, in turns.
    exchanges: Vec<(Arc<str>, Arc<str>)>,
}

impl Example {
    fn suits(&self, tools: &[Arc<ToolSpec>]) -> bool {
        self.needs.iter().all(|(name, parameter)| {
            tools.iter().any(|tool| *tool.name == **name && tool.parameters["properties"].get(parameter).is_some())
        })
    }
}

/// The same prompt, for a model that is offered no tools.
pub fn rewrite(prompt: &Prompt) -> Prompt {
    let examples = examples(&prompt.tools);
    let mut instructions = prompt.instructions.clone();
    if !prompt.tools.is_empty() {
        let tools: Vec<_> = prompt.tools.iter().map(|tool| describe(tool)).collect();
        let protocol = WORDING.protocol.replace("{tools}", &tools.join("\n"));
        let about_examples = if examples.is_empty() { "" } else { &WORDING.about_examples };
        let must_call = if prompt.must_call { &WORDING.must_call } else { "" };
        instructions = [&instructions, "\n\n", &protocol, about_examples, must_call].concat().trim().into();
    }
    Prompt {
        instructions,
        tools: Vec::new(),
        history: examples.into_iter().chain(prompt.history.iter().flat_map(as_text)).collect(),
        turn: prompt.turn.iter().flat_map(as_text).collect(),
        must_call: false,
        ..prompt.clone()
    }
}

/// Small models learn the format from chat turns far better than from a description.
fn examples(tools: &[Arc<ToolSpec>]) -> Vec<Message> {
    let suited: Vec<_> = WORDING.examples.iter().filter(|example| example.suits(tools)).collect();
    // Without one that calls a tool, the others would only teach the model not to.
    if suited.iter().all(|example| example.needs.is_empty()) {
        return Vec::new();
    }
    let exchanges = suited.into_iter().flat_map(|example| example.exchanges.iter().cloned());
    exchanges.flat_map(|(said, reply)| [Message::User(said.into()), Message::Assistant(reply.into())]).collect()
}

fn describe(tool: &ToolSpec) -> String {
    format!("- {} {}: {}", tool.name, signature(&tool.parameters), tool.description)
}

/// A schema as `{city: string, days?: integer}`, which is shorter, and which models do not copy into their calls.
fn signature(schema: &Value) -> String {
    let Some(mut keywords) = schema.as_object().cloned() else { return schema.to_string() };
    let mut take = |keyword| keywords.shift_remove(keyword).unwrap_or_default();
    let (required, description) = (take("required"), take("description"));
    take("additionalProperties");
    let mut text = match (take("type"), take("properties"), take("items")) {
        (_, Value::Object(properties), _) => members(&properties, &required),
        (_, _, items @ Value::Object(_)) => format!("[{}]", signature(&items)),
        (Value::String(kind), ..) => kind,
        (Value::Null, ..) => "any".to_owned(),
        (kinds, ..) => kinds.to_string(),
    };
    if !keywords.is_empty() {
        text = format!("{text} {}", Value::Object(keywords));
    }
    match description {
        Value::String(description) => format!("{text} ({description})"),
        _ => text,
    }
}

fn members(properties: &Map<String, Value>, required: &Value) -> String {
    let member = |(name, schema): (&String, &Value)| {
        let is_required = required.as_array().is_some_and(|names| names.iter().any(|it| it == name));
        format!("{name}{}: {}", if is_required { "" } else { "?" }, signature(schema))
    };
    format!("{{{}}}", properties.iter().map(member).collect::<Vec<_>>().join(", "))
}

fn as_text(message: &Message) -> Vec<Message> {
    let Message::Round { reply, results } = message else { return vec![message.clone()] };
    let observations: Vec<_> = results.iter().map(|result| format!("Observation: {}", result.text())).collect();
    vec![Message::Assistant(actions(reply).into()), Message::User(observations.join("\n").into())]
}

fn actions(reply: &Reply) -> String {
    let thought = (!reply.text.is_empty()).then(|| format!("Thought: {}", reply.text));
    let actions = reply.calls.iter().map(|it| format!("Action: {}\nAction Input: {}", it.tool, json!(it.arguments)));
    thought.into_iter().chain(actions).collect::<Vec<_>>().join("\n")
}
