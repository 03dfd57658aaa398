//! Tool calling for models that have none: the tools go into the instructions, and calls and results become text.
//!
//! The replies are read by [`reading`](super::reading).

use std::sync::Arc;

use serde_json::Value;

use super::{Message, Prompt};
use crate::domain::{Reply, ToolSpec};

/// Saves the tokens of an invented observation. The reader cuts the reply there whether or not these are sent.
pub const STOP: &[&str] = &["\nObservation:"];

const PROTOCOL: &str = include_str!("text_protocol.md");

/// The same prompt, for a model that is offered no tools.
pub fn rewrite(prompt: &Prompt) -> Prompt {
    let mut instructions = prompt.instructions.clone();
    if !prompt.tools.is_empty() {
        let tools: Vec<_> = prompt.tools.iter().map(|tool| describe(tool)).collect();
        instructions =
            format!("{instructions}\n\n{}", PROTOCOL.trim_end().replace("{tools}", &tools.join("\n"))).into();
    }
    Prompt {
        instructions,
        tools: Vec::new(),
        history: prompt.history.iter().flat_map(as_text).collect(),
        turn: prompt.turn.iter().flat_map(as_text).collect(),
        must_call: false,
        ..prompt.clone()
    }
}

fn describe(tool: &ToolSpec) -> String {
    format!("- {}: {} Arguments: {}", tool.name, tool.description, tool.parameters)
}

fn as_text(message: &Message) -> Vec<Message> {
    match message {
        Message::Round { reply, results } => {
            vec![Message::Assistant(actions(reply)), Message::User(observations(results))]
        }
        said => vec![said.clone()],
    }
}

fn actions(reply: &Reply) -> Arc<str> {
    let actions = reply
        .calls
        .iter()
        .map(|call| format!("Action: {}\nAction Input: {}", call.tool, Value::Object((*call.arguments).clone())));
    actions.collect::<Vec<_>>().join("\n").into()
}

fn observations(results: &[Arc<str>]) -> Arc<str> {
    results.iter().map(|result| format!("Observation: {result}")).collect::<Vec<_>>().join("\n").into()
}
