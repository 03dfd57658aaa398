//! The messages that a client sends with every request, as a run's input and context.
//!
//! A client sends its whole history each time, so refusing one odd part would refuse every later turn. Such a part is
//! replaced by a note, from which the model can tell the user what it could not see.

use std::slice;

use serde_json::Value;

use crate::{
    domain::{ChatMessage, Origin, Role, RunRequest, headline, is_conversation_id, shorten},
    http::Problem,
};

/// The history is stored with every run, so without a bound a conversation would take quadratic room.
const MAX_HISTORY_BYTES: usize = 256 << 10;
const MAX_HISTORY_MESSAGES: usize = 200;
const MAX_INSTRUCTION_BYTES: usize = 256 << 10;
const MAX_PARTS_NAMED: usize = 20;
/// How the types of parts begin that record the assistant's work or an application's own data. They are no message's content.
const BOOKKEEPING: [&str; 8] =
    ["data-", "step-start", "reasoning", "thinking", "redacted_thinking", "tool", "dynamic-tool", "source-"];

#[derive(Default)]
pub(super) struct ClientMessages {
    instructions: Vec<String>,
    chat: Vec<ChatMessage>,
    ends_with_user: bool,
}

impl ClientMessages {
    /// Takes each message's role and content. Earlier tool calls are left out, as in a stored conversation.
    pub fn read<'a>(messages: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Self {
        let mut read = Self::default();
        for (role, content) in messages {
            match role {
                "system" | "developer" => read.instruct(text_of(content)),
                "user" => read.add(Role::User, text_of(content)),
                "assistant" => read.add(Role::Assistant, text_of(content)),
                "tool" | "function" => read.ends_with_user = false,
                "activity" | "reasoning" => {}
                unknown => {
                    read.add(Role::User, note(&format!("a message with the role {:?}", headline(unknown, 40))));
                    read.ends_with_user = false;
                }
            }
        }
        read
    }

    pub fn instruct(&mut self, text: String) {
        self.instructions.extend(Some(text).filter(|text| !text.trim().is_empty()));
    }

    fn add(&mut self, role: Role, text: String) {
        let is_blank = text.trim().is_empty();
        self.ends_with_user = role == Role::User && !is_blank;
        if !is_blank {
            self.chat.push(ChatMessage { role, content: text.into() });
        }
    }

    /// The last message, if it is the user's.
    pub fn question(&self) -> Option<&str> {
        self.chat.last().filter(|_| self.ends_with_user).map(|message| &**message.content.text())
    }

    pub fn into_request(mut self, origin: Origin) -> Result<RunRequest, Problem> {
        let Some(question) = self.chat.pop().filter(|_| self.ends_with_user) else {
            return Err(Problem::invalid_field("`messages` must end with a user message that is not blank."));
        };
        let instructions = self.instructions.join("\n\n");
        if instructions.len() > MAX_INSTRUCTION_BYTES {
            let detail = format!("The system messages are longer than {MAX_INSTRUCTION_BYTES} bytes. Send less.");
            return Err(Problem::invalid_field(detail));
        }
        Ok(RunRequest {
            history: Some(newest(self.chat)),
            instructions: Some(instructions).filter(|text| !text.is_empty()),
            origin,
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
    let fit = |mut message: ChatMessage| {
        let left = Some(room).filter(|left| *left > 0)?;
        room = left.saturating_sub(message.content.text().len());
        if room == 0 {
            message.content = message.content.with_text(shorten(message.content.text(), left));
        }
        Some(message)
    };
    let mut kept: Vec<_> = history.into_iter().rev().take(MAX_HISTORY_MESSAGES).map_while(fit).collect();
    kept.reverse();
    kept
}

/// All three protocols give content as a string, or as parts of which some are `{"type": "text", "text": …}`.
fn text_of(content: &Value) -> String {
    let parts = content.as_array().map_or(slice::from_ref(content), Vec::as_slice);
    let is_bookkeeping = |kind: &str| BOOKKEEPING.iter().any(|prefix| kind.starts_with(prefix));
    let (mut texts, mut unreadable) = (Vec::new(), Vec::new());
    for part in parts.iter().filter(|part| !part.is_null() && !part["type"].as_str().is_some_and(is_bookkeeping)) {
        match [part, &part["text"], &part["refusal"]].into_iter().find_map(Value::as_str) {
            Some(text) => texts.push(text.to_owned()),
            None => unreadable.push(part),
        }
    }
    if !unreadable.is_empty() {
        let names = unreadable.iter().take(MAX_PARTS_NAMED).map(|part| describe(part));
        let more = unreadable.get(MAX_PARTS_NAMED..).filter(|rest| !rest.is_empty());
        let names: Vec<_> = names.chain(more.map(|rest| format!("{} more", rest.len()))).collect();
        texts.push(note(&names.join(", ")));
    }
    texts.join("\n\n")
}

/// A part's type, with its media type and file name where a protocol gives them. Never its URL, which may hold the bytes.
fn describe(part: &Value) -> String {
    let details = ["/mediaType", "/mimeType", "/source/mimeType", "/filename", "/file/filename"];
    let details = details.into_iter().filter_map(|pointer| part.pointer(pointer)?.as_str());
    let words = [part["type"].as_str().unwrap_or("a part without a type")].into_iter().chain(details);
    words.map(|word| headline(word, 80)).collect::<Vec<_>>().join(" ")
}

fn note(what: &str) -> String {
    format!("[Not shown, because only text can be read: {what}]")
}
