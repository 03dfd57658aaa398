//! The messages that a client sends with every request, as a run's input and context.
//!
//! A client sends its whole history each time, so refusing one odd part would refuse every later turn. Such a part is
//! replaced by a note, from which the model can tell the user what it could not see.

use std::slice;

use serde_json::Value;

use super::files::{ChatFiles, FilePart, listed_file};
use crate::{
    domain::{
        ChatMessage, Content, MAX_FILES_IN_MESSAGE, Origin, Role, RunRequest, headline, is_conversation_id,
        last_of_each, shorten,
    },
    http::{Problem, links::linked_file},
};

/// The history is stored with every run, so without a bound a conversation would take quadratic room.
const MAX_HISTORY_BYTES: usize = 256 << 10;
const MAX_HISTORY_MESSAGES: usize = 200;
const MAX_INSTRUCTION_BYTES: usize = 256 << 10;
const MAX_PARTS_NAMED: usize = 20;
const MAX_URL_BYTES: usize = 2000;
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
    pub fn read<'a>(messages: impl IntoIterator<Item = (&'a str, &'a Value)>, files: &ChatFiles) -> Self {
        let mut read = Self::default();
        for (role, content) in messages {
            match role {
                "system" | "developer" => {
                    read.instruct(content_of(content, Role::User, &ChatFiles::new()).text().to_string())
                }
                "user" => read.add(Role::User, content_of(content, Role::User, files)),
                "assistant" => read.add(Role::Assistant, content_of(content, Role::Assistant, files)),
                "tool" | "function" => read.ends_with_user = false,
                "activity" | "reasoning" => {}
                unknown => {
                    read.add(Role::User, note(&format!("a message with the role {:?}", headline(unknown, 40))).into());
                    read.ends_with_user = false;
                }
            }
        }
        read
    }

    pub fn instruct(&mut self, text: String) {
        self.instructions.extend(Some(text).filter(|text| !text.trim().is_empty()));
    }

    fn add(&mut self, role: Role, mut content: Content) {
        self.ends_with_user = role == Role::User && !content.is_blank();
        if content.is_blank() {
            return;
        }
        // Providers refuse an answer without words, so files that came alone join the answer before them.
        if role == Role::Assistant && content.text().trim().is_empty() {
            let answer = self.chat.pop_if(|last| last.role == role).map_or("(files)".into(), |last| last.content);
            content = Content::new(answer.text().clone(), answer.files().chain(content.files()).cloned());
        }
        // Two files of one name in an answer are versions, of which the last counts. A user's are numbered instead.
        if role == Role::Assistant && content.has_files() {
            let files = last_of_each(Vec::from_iter(content.files().cloned()), |file| file.name.clone());
            content = Content::new(content.text().clone(), files);
        }
        self.chat.push(ChatMessage { role, content });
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
    let (mut room, mut file_room) = (MAX_HISTORY_BYTES, MAX_FILES_IN_MESSAGE);
    let fit = |mut message: ChatMessage| {
        let left = Some(room).filter(|left| *left > 0)?;
        let files = message.content.files().count();
        if files > file_room {
            let text = format!("{}\n\n{}", message.content.text(), note(&format!("{} files", files - file_room)));
            message.content = Content::new(text.trim_start(), message.content.files().take(file_room).cloned());
        }
        file_room = file_room.saturating_sub(files);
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
fn content_of(content: &Value, role: Role, known: &ChatFiles) -> Content {
    let parts = content.as_array().map_or(slice::from_ref(content), Vec::as_slice);
    let is_bookkeeping = |kind: &str| BOOKKEEPING.iter().any(|prefix| kind.starts_with(prefix));
    let (mut texts, mut files, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
    for part in parts.iter().filter(|part| !part.is_null() && !part["type"].as_str().is_some_and(is_bookkeeping)) {
        let text = [part, &part["text"], &part["refusal"]].into_iter().find_map(Value::as_str);
        let source = FilePart::of(part).map_or("", |file| file.source);
        let is_address =
            source.len() <= MAX_URL_BYTES && ["http://", "https://"].iter().any(|it| source.starts_with(it));
        match (text, linked_file(source).map(|id| known.get(&id))) {
            // A model is not shown the links, which are credentials, and which it would only imitate.
            (Some(text), _) if role == Role::Assistant && text.lines().any(|line| listed_file(line).is_some()) => {
                files.extend(text.lines().filter_map(|line| known.get(&listed_file(line)?)).cloned());
                let words = text.lines().filter(|line| listed_file(line).is_none());
                texts.push(Vec::from_iter(words).join("\n").trim_end().to_owned());
            }
            (Some(text), _) => texts.push(text.to_owned()),
            (_, Some(Some(file))) => files.push(file.clone()),
            // Nothing is fetched unasked. The agent may have a tool for that, with its checks.
            (_, None) if is_address => texts.push(format!("[A file, given only by its address: {source} ]")),
            _ => unreadable.push(part),
        }
    }
    if !unreadable.is_empty() {
        let names = unreadable.iter().take(MAX_PARTS_NAMED).map(|part| describe(part));
        let more = unreadable.get(MAX_PARTS_NAMED..).filter(|rest| !rest.is_empty());
        let names: Vec<_> = names.chain(more.map(|rest| format!("{} more", rest.len()))).collect();
        texts.push(note(&names.join(", ")));
    }
    Content::new(texts.join("\n\n"), files)
}

/// A part's type, with its media type and file name where a protocol gives them. Never its URL, which may hold the bytes.
fn describe(part: &Value) -> String {
    let file = FilePart::of(part).map(|file| [file.media_type, file.name]).unwrap_or_default();
    let words = [part["type"].as_str().unwrap_or("a part without a type")].into_iter().chain(file);
    let words = words.filter(|word| !word.is_empty());
    words.map(|word| headline(word, 80)).collect::<Vec<_>>().join(" ")
}

fn note(what: &str) -> String {
    format!("[Not shown, because it cannot be read: {what}]")
}
