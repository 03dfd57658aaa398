//! The messages that a client sends with every request, as a run's input and context.

use serde_json::Value;

use crate::{
    domain::{ChatMessage, Role, RunRequest, headline, is_conversation_id, shorten},
    http::Problem,
};

/// The history is stored with every run, so without a bound a conversation would take quadratic room.
const MAX_HISTORY_BYTES: usize = 256 << 10;
const MAX_HISTORY_MESSAGES: usize = 200;
const MAX_INSTRUCTION_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Transcript {
    instructions: Vec<String>,
    said: Vec<ChatMessage>,
    ends_with_user: bool,
}

impl Transcript {
    /// Takes each message's role and content. Of the assistant's, only the words are kept, as in a stored conversation.
    pub fn read<'a>(messages: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Result<Self, Problem> {
        let mut transcript = Self::default();
        for (index, (role, content)) in messages.into_iter().enumerate() {
            let refuse = |problem| Problem::invalid_field(format!("`messages[{index}]` {problem}."));
            match role {
                "system" | "developer" => transcript.instruct(only_text(content).map_err(refuse)?),
                "user" => transcript.add(Role::User, only_text(content).map_err(refuse)?),
                "assistant" => transcript.add(Role::Assistant, text(content)),
                "tool" | "function" => transcript.ends_with_user = false,
                "activity" | "reasoning" => {}
                _ => return Err(refuse("has an unknown role; use system, user or assistant".into())),
            }
        }
        Ok(transcript)
    }

    pub fn instruct(&mut self, text: String) {
        self.instructions.push(text);
    }

    fn add(&mut self, role: Role, text: String) {
        let is_blank = text.trim().is_empty();
        self.ends_with_user = role == Role::User && !is_blank;
        if !is_blank {
            self.said.push(ChatMessage { role, content: text.into() });
        }
    }

    /// The last message, if it is the user's.
    pub fn question(&self) -> Option<&str> {
        self.said.last().filter(|_| self.ends_with_user).map(|said| &**said.content.text())
    }

    pub fn into_request(mut self) -> Result<RunRequest, Problem> {
        let Some(question) = self.said.pop().filter(|_| self.ends_with_user) else {
            return Err(Problem::invalid_field("`messages` must end with a user message that is not blank."));
        };
        let instructions = self.instructions.join("\n\n");
        if instructions.len() > MAX_INSTRUCTION_BYTES {
            let detail = format!("The system messages are longer than {MAX_INSTRUCTION_BYTES} bytes. Send less.");
            return Err(Problem::invalid_field(detail));
        }
        Ok(RunRequest {
            history: Some(newest(self.said)),
            instructions: Some(instructions).filter(|text| !text.is_empty()),
            ..RunRequest::new(question.content)
        })
    }
}

/// The client's name for its thread is the conversation's.
pub(super) fn check_thread(field: &str, id: &str) -> Result<(), Problem> {
    let refusal = || Problem::invalid_field(format!("`{field}` must be 1 to 128 printable characters."));
    is_conversation_id(id).then_some(()).ok_or_else(refusal)
}

fn newest(history: Vec<ChatMessage>) -> Vec<ChatMessage> {
    let mut room = MAX_HISTORY_BYTES;
    let fit = |said: ChatMessage| {
        let left = Some(room).filter(|left| *left > 0)?;
        room = left.saturating_sub(said.content.text().len());
        Some(if room > 0 {
            said
        } else {
            ChatMessage { content: said.content.with_text(shorten(said.content.text(), left)), ..said }
        })
    };
    let mut kept: Vec<_> = history.into_iter().rev().take(MAX_HISTORY_MESSAGES).map_while(fit).collect();
    kept.reverse();
    kept
}

/// All three protocols give content as a string, or as parts of which some are `{"type": "text", "text": …}`.
fn text(content: &Value) -> String {
    let texts = parts(content).iter().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(texts).collect::<Vec<_>>().join("\n\n")
}

fn only_text(content: &Value) -> Result<String, String> {
    // The AI SDK's `data-` parts are the application's own, and are never meant for a model.
    let mut kinds = parts(content).iter().map(|part| part["type"].as_str().unwrap_or("untyped"));
    match kinds.find(|kind| *kind != "text" && !kind.starts_with("data-")) {
        Some(kind) => Err(format!("has a part of type {}, but only text can be read; remove it", headline(kind, 40))),
        None if content.is_string() || content.is_array() => Ok(text(content)),
        None => Err("needs its content, as a string or a list of text parts".into()),
    }
}

fn parts(content: &Value) -> &[Value] {
    content.as_array().map_or(&[], Vec::as_slice)
}
