//! Puts a prompt's messages in an order that every chat template accepts: one system message, then the user and the
//! assistant in turns, with no empty message and with each call followed by its result.
//!
//! A model sees nothing that another one left in the history.

use std::{borrow::Cow, collections::HashSet};

use serde_json::{Map, Value, json};

use super::request::Request;
use crate::{
    convert::Picture,
    domain::{Arguments, FileId, Reply},
    llm::prompt::{Message, Passages},
};

const MAX_TOOL_NAME: usize = 64;

// What stands in for a missing message. Two user messages are not merged, or the model would take a request that failed
// or was cancelled as part of the next one.
const NO_MESSAGE: &str = "[no message]";
const NO_REPLY: &str = "[no reply]";
const NO_OUTPUT: &str = "[no output]";
const ACKNOWLEDGEMENT: &str = "Noted.";

pub enum WireMessage<'a> {
    System(Cow<'a, str>),
    User(Cow<'a, str>, Vec<&'a Picture>),
    /// Each call is followed by a message with its result. `echo` holds further fields of the message.
    Assistant {
        text: Cow<'a, str>,
        calls: Vec<WireCall<'a>>,
        echo: Option<&'a Map<String, Value>>,
    },
}

pub struct WireCall<'a> {
    pub id: String,
    pub name: String,
    pub arguments: &'a Arguments,
    pub extra_content: Option<&'a Value>,
    pub result: Cow<'a, str>,
}

struct Sequence<'a> {
    request: &'a Request<'a>,
    messages: Vec<WireMessage<'a>>,
    call_ids: HashSet<String>,
    /// A picture that several messages refer to is sent with the first.
    sent_pictures: HashSet<FileId>,
}

pub fn in_order<'a>(request: &'a Request<'a>) -> Vec<WireMessage<'a>> {
    let prompt = request.prompt;
    let mut sequence =
        Sequence { request, messages: Vec::new(), call_ids: HashSet::new(), sent_pictures: HashSet::new() };
    let system: Cow<str> = match &prompt.memory {
        Some(memory) => format!("{}\n\n{memory}", prompt.instructions).into(),
        None => (*prompt.instructions).into(),
    };
    match () {
        _ if system.trim().is_empty() => {}
        _ if request.capabilities.system_role => sequence.messages.push(WireMessage::System(system)),
        _ => sequence.background(system),
    }
    prompt.history.iter().for_each(|message| sequence.add(message));
    if let Some(recalled) = &prompt.recalled {
        sequence.background((**recalled).into());
    }
    if let Some(files) = &prompt.files {
        sequence.user_with_files(files);
        sequence.assistant(ACKNOWLEDGEMENT.into(), Vec::new(), None);
    }
    prompt.turn.iter().for_each(|message| sequence.add(message));
    if sequence.is_users_turn() {
        sequence.user(NO_MESSAGE.into());
    }
    sequence.messages
}

pub fn plain(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

impl<'a> Sequence<'a> {
    fn add(&mut self, message: &'a Message) {
        match message {
            Message::User(passages) => self.user_with_files(passages),
            Message::Assistant(content) => self.assistant((**content.text()).into(), Vec::new(), None),
            Message::Round { reply, results, .. } => self.round(reply, results),
        }
    }

    /// False after a user's message and after a tool's result, which the assistant must answer.
    fn is_users_turn(&self) -> bool {
        match self.messages.last() {
            None | Some(WireMessage::System(_)) => true,
            Some(WireMessage::User(..)) => false,
            Some(WireMessage::Assistant { calls, .. }) => calls.is_empty(),
        }
    }

    /// Text that informs the model and asks for nothing.
    fn background(&mut self, text: Cow<'a, str>) {
        self.user(text);
        self.assistant(ACKNOWLEDGEMENT.into(), Vec::new(), None);
    }

    fn user_with_files(&mut self, passages: &'a Passages) {
        let (request, mut shown) = (self.request, Vec::new());
        let text = passages.text_explaining_files(|file| {
            let picture = file.is_picture().then(|| request.prompt.picture(file.file_id, request.pictures))?;
            shown.extend(picture.ok().filter(|_| self.sent_pictures.insert(file.file_id)));
            picture.err()
        });
        self.user(text);
        if let Some(WireMessage::User(_, pictures)) = self.messages.last_mut() {
            *pictures = shown;
        }
    }

    fn user(&mut self, text: Cow<'a, str>) {
        if !self.is_users_turn() {
            self.assistant(NO_REPLY.into(), Vec::new(), None);
        }
        self.messages
            .push(WireMessage::User(if text.trim().is_empty() { NO_MESSAGE.into() } else { text }, Vec::new()));
    }

    fn assistant(&mut self, text: Cow<'a, str>, calls: Vec<WireCall<'a>>, echo: Option<&'a Map<String, Value>>) {
        let text = if text.trim().is_empty() { "".into() } else { text };
        if text.is_empty() && calls.is_empty() {
            return;
        }
        if self.is_users_turn() {
            self.user(NO_MESSAGE.into());
        }
        self.messages.push(WireMessage::Assistant { text, calls, echo });
    }

    fn round(&mut self, reply: &'a Reply, results: &'a [Passages]) {
        let model = self.request.model;
        let is_own = reply.provider == model.provider && reply.model == model.name;
        let echo = reply.echo.as_ref().filter(|_| is_own && self.request.echo);
        let text_of = |at| results.get(at).map(Passages::text).filter(|text| !text.trim().is_empty());
        let calls = reply.calls.iter().enumerate().map(|(at, call)| WireCall {
            id: self.unique_id(Some(&call.id).filter(|id| is_own && !id.is_empty())),
            name: acceptable_name(&call.tool),
            arguments: &call.arguments,
            extra_content: echo.and_then(|echo| echo["calls"].get(&call.id)),
            result: text_of(at).unwrap_or(NO_OUTPUT.into()),
        });
        let calls = calls.collect();
        self.assistant((*reply.text).into(), calls, echo.and_then(|echo| echo["message"].as_object()));
    }

    /// A provider gets its own ids back. Others become nine letters and digits, the same ones in every request.
    fn unique_id(&mut self, own: Option<&String>) -> String {
        let numbered = (self.call_ids.len()..).map(|number| format!("call{number:05}"));
        own.cloned().into_iter().chain(numbered).find(|id| self.call_ids.insert(id.clone())).unwrap_or_default()
    }
}

/// A model may have made up a name that providers refuse to see again.
fn acceptable_name(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "unnamed".into() } else { name.chars().take(MAX_TOOL_NAME).map(allowed).collect() }
}
