//! Tool calling for models that have none: the tools go into the instructions, and calls and results become text.
//!
//! The replies are read by [`parse`](crate::llm::parse).

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::json;

use super::{Message, Prompt, signature::describe};
use crate::domain::Reply;

/// Saves the tokens of an invented observation. The parser cuts the reply there whether or not these are sent.
pub const STOP: &[&str] = &["\nObservation:"];

static WORDING: LazyLock<Wording> =
    LazyLock::new(|| toml::from_str(include_str!("text_protocol.toml")).expect("the protocol's wording is valid"));

#[derive(Deserialize)]
struct Wording {
    protocol: String,
    must_call: String,
}

/// The same prompt, for a model that is offered no tools.
pub fn rewrite(prompt: &Prompt) -> Prompt {
    let mut instructions = prompt.instructions.clone();
    if !prompt.tools.is_empty() {
        let protocol = WORDING.protocol.replace("{tools}", &describe(&prompt.tools));

        let must_call = if prompt.must_call { &WORDING.must_call } else { "" };
        instructions = [&instructions, "\n\n", &protocol, must_call].concat().trim().into();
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

fn as_text(message: &Message) -> Vec<Message> {
    let Message::Round { reply, results, .. } = message else { return vec![message.clone()] };
    let observations: Vec<_> = results.iter().map(|result| format!("Observation: {}", result.text())).collect();
    vec![Message::Assistant(actions(reply).into()), Message::User(observations.join("\n").into())]
}

fn actions(reply: &Reply) -> String {
    let thought = (!reply.text.is_empty()).then(|| format!("Thought: {}", reply.text));
    let actions = reply.calls.iter().map(|it| format!("Action: {}\nAction Input: {}", it.tool, json!(it.arguments)));
    thought.into_iter().chain(actions).collect::<Vec<_>>().join("\n")
}
