//! Rebuilds the neutral history for the provider that is asked, which sees nothing that another one left in it.

use std::{borrow::Cow, collections::HashSet, sync::LazyLock};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Request, Wire};
use crate::{
    domain::{Reply, RequestedCall},
    llm::Message,
};

const MAX_TOOL_NAME: usize = 64;

/// What Gemini takes in place of a signature, on a call that it did not make.
static UNSIGNED: LazyLock<Value> =
    LazyLock::new(|| json!({"google": {"thought_signature": "skip_thought_signature_validator"}}));

#[derive(Default, Serialize)]
pub struct WireMessage<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<WireCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<Cow<'a, str>>,
    #[serde(flatten)]
    echo: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
struct WireCall<'a> {
    id: Cow<'a, str>,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: WireArguments<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum WireArguments<'a> {
    Text(String),
    Object(&'a Map<String, Value>),
}

impl<'a> WireMessage<'a> {
    fn new(role: &'static str, content: impl Into<Cow<'a, str>>) -> Self {
        Self { role, content: Some(content.into()), ..Self::default() }
    }
}

pub struct Transcript<'a> {
    request: &'a Request<'a>,
    messages: Vec<WireMessage<'a>>,
    call_ids: HashSet<Cow<'a, str>>,
}

impl<'a> Transcript<'a> {
    pub fn of(request: &'a Request<'a>) -> Vec<WireMessage<'a>> {
        let prompt = request.prompt;
        let messages = Vec::with_capacity(prompt.history.len() + 2 * prompt.turn.len() + 1);
        let mut transcript = Self { request, messages, call_ids: HashSet::new() };

        let system: Cow<str> = match &prompt.memory {
            Some(memory) => format!("{}\n\n{memory}", prompt.instructions).into(),
            None => (*prompt.instructions).into(),
        };
        transcript.say("system", system);
        prompt.history.iter().for_each(|message| transcript.add(message));
        transcript.say("user", prompt.recalled.as_deref().unwrap_or_default());
        prompt.turn.iter().for_each(|message| transcript.add(message));
        transcript.messages
    }

    /// Several providers refuse an empty message.
    fn say(&mut self, role: &'static str, text: impl Into<Cow<'a, str>>) {
        let text = text.into();
        if !text.is_empty() {
            self.messages.push(WireMessage::new(role, text));
        }
    }

    fn add(&mut self, message: &'a Message) {
        match message {
            Message::User(text) => self.say("user", &**text),
            Message::Assistant(text) => self.say("assistant", &**text),
            Message::Round { reply, .. } if reply.calls.is_empty() => self.say("assistant", &*reply.text),
            Message::Round { reply, results } => {
                let asked = self.asking(reply);
                let is_ollama = self.request.target.vendor.wire == Wire::Ollama;
                let answers = asked.tool_calls.iter().zip(results).map(|(call, result)| WireMessage {
                    tool_call_id: Some(call.id.clone()),
                    tool_name: is_ollama.then(|| call.function.name.clone()),
                    ..WireMessage::new("tool", &**result)
                });
                let answers: Vec<_> = answers.collect();
                self.messages.push(asked);
                self.messages.extend(answers);
            }
        }
    }

    /// The assistant's message that makes the reply's calls.
    fn asking(&mut self, reply: &'a Reply) -> WireMessage<'a> {
        let target = self.request.target;
        let is_own = reply.provider == target.provider && reply.model == target.model;
        let echo = reply.echo.as_ref().filter(|_| is_own && self.request.echo);
        let mut tool_calls: Vec<_> = reply.calls.iter().map(|call| self.call(call, is_own, echo)).collect();
        if target.vendor.signs_calls {
            tool_calls[0].extra_content.get_or_insert(&UNSIGNED);
        }
        let content = (!reply.text.is_empty() || target.vendor.wire == Wire::Ollama).then(|| (*reply.text).into());
        let echo = echo.and_then(|echo| echo["message"].as_object());
        WireMessage { role: "assistant", content, tool_calls, echo, ..WireMessage::default() }
    }

    fn call(&mut self, call: &'a RequestedCall, is_own: bool, echo: Option<&'a Value>) -> WireCall<'a> {
        let arguments = match self.request.target.vendor.wire {
            Wire::OpenAi => WireArguments::Text(serde_json::to_string(&call.arguments).unwrap_or_default()),
            Wire::Ollama => WireArguments::Object(&call.arguments),
        };
        WireCall {
            id: self.unique_id(Some(call.id.as_str()).filter(|id| is_own && !id.is_empty())),
            r#type: "function",
            function: Function { name: acceptable_name(&call.tool), arguments },
            extra_content: echo.and_then(|echo| echo["calls"].get(&call.id)),
        }
    }

    /// A provider gets its own ids back. Others become nine letters and digits, the same ones in every request.
    fn unique_id(&mut self, own: Option<&'a str>) -> Cow<'a, str> {
        let numbered = (self.call_ids.len()..).map(|number| Cow::Owned(format!("call{number:05}")));
        let mut candidates = own.map(Cow::Borrowed).into_iter().chain(numbered);
        candidates.find(|id| self.call_ids.insert(id.clone())).unwrap_or_default()
    }
}

/// A model may have made up a name that providers refuse to see again.
fn acceptable_name(name: &str) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match name.len() {
        0 => "unnamed".into(),
        ..=MAX_TOOL_NAME if name.chars().all(allowed) => name.into(),
        _ => name.chars().take(MAX_TOOL_NAME).map(|c| if allowed(c) { c } else { '_' }).collect(),
    }
}
