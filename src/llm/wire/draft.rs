//! Puts a reply together from its chunks. What its text means is for the reader to say.

use std::mem;

use serde_json::{Map, Value};

use super::{
    calls::Calls,
    chunk::{Chunk, Delta, filled},
    mould::Mould,
};
use crate::{
    domain::{FailureKind, Finish, Usage},
    llm::{
        Listener,
        failure::{Failure, Remedy},
        parse::RawCall,
    },
};

/// More calls or reasoning entries than this in one reply are a fault of the server.
const MAX_PARTS: usize = 1024;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Silent,
    Speaking,
    /// The reply is whole, though its usage may still follow.
    Finished,
    /// Nothing more will follow.
    Closed,
}

#[derive(Default)]
pub struct Draft {
    pub phase: Phase,
    /// How many deltas said something. Keep-alives and empty deltas do not count.
    pub deltas: usize,
    pub usage: Option<Usage>,
    /// The model that the provider says it used.
    pub model: Option<String>,
    finish: Finish,
    refusal: String,
    reasoning: String,
    /// How much of the reasoning has been reported.
    reported: usize,
    /// The field that the reasoning came in, if the provider wants it back there.
    reasoning_field: Option<&'static str>,
    reasoning_details: Vec<Value>,
    calls: Calls,
    /// The lines so far of an event whose JSON takes several.
    unfinished: Vec<u8>,
    mould: Mould,
}

/// All of a reply but its text.
pub struct Ending {
    pub finish: Finish,
    pub refusal: String,
    pub calls: Vec<RawCall>,
    pub echo: Option<Value>,
}

impl Draft {
    /// Takes one line of server-sent events or of JSON Lines. The reply's text goes to `text`.
    pub fn line(&mut self, line: &[u8], progress: &dyn Listener, text: &mut impl FnMut(&str)) -> Result<(), Failure> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let data = match line.strip_prefix(b"data:") {
            Some(data) => data.trim_ascii_start(),
            None if line.starts_with(b"{") => line,
            None if line.is_empty() => return self.end_event(progress, text),
            None => return Ok(()),
        };
        if self.phase == Phase::Closed {
            return Ok(());
        }
        if data == b"[DONE]" {
            self.end_event(progress, text)?;
            self.phase = Phase::Closed;
        } else if !self.unfinished.is_empty() {
            self.unfinished.extend_from_slice(data);
        } else if let Some(piece) = self.mould.text_of(data) {
            self.heard();
            text(piece);
        } else if data.starts_with(b"{") {
            self.parse(data, progress, text)?;
        }
        Ok(())
    }

    fn parse(&mut self, data: &[u8], progress: &dyn Listener, text: &mut impl FnMut(&str)) -> Result<(), Failure> {
        let (deltas_before, mut place) = (self.deltas, None);
        match serde_json::from_slice(data) {
            Ok(chunk) => self.chunk(chunk, progress, &mut |piece: &str| {
                place = Some((piece.as_ptr().addr(), piece.len()));
                text(piece)
            })?,
            Err(error) if error.is_eof() => self.unfinished.extend_from_slice(data),
            Err(_) => return Err(Failure::bad_reply()),
        }
        match place {
            Some(place) if self.deltas == deltas_before + 1 => self.mould.cast(data, place),
            _ => self.mould.clear(),
        }
        Ok(())
    }

    fn end_event(&mut self, progress: &dyn Listener, text: &mut impl FnMut(&str)) -> Result<(), Failure> {
        if self.unfinished.is_empty() {
            return Ok(());
        }
        let data = mem::take(&mut self.unfinished);
        self.chunk(serde_json::from_slice(&data).map_err(|_| Failure::bad_reply())?, progress, text)
    }

    /// Takes a reply that was not streamed.
    pub fn whole(&mut self, body: &[u8], progress: &dyn Listener, text: &mut impl FnMut(&str)) -> Result<(), Failure> {
        let chunk: Chunk = serde_json::from_slice(body).map_err(|_| match serde_json::from_slice::<Value>(body) {
            // Gemini wraps its errors in a list.
            Ok(list) if list[0]["error"].is_object() => Failure::from_event(&list[0]["error"]),
            _ => Failure::bad_reply(),
        })?;
        let is_whole = chunk.done != Some(false);
        self.chunk(chunk, progress, text)?;
        if is_whole {
            self.phase = Phase::Closed;
        }
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk, progress: &dyn Listener, text: &mut impl FnMut(&str)) -> Result<(), Failure> {
        let (groq_usage, groq_error) = chunk.x_groq.map_or((None, None), |groq| (groq.usage, groq.error));
        if let Some(counts) = chunk.usage.or(groq_usage) {
            self.usage = Some((*counts).into());
        }
        if let Some(error) = chunk.error.or(groq_error) {
            return Err(Failure::from_event(&error));
        }
        if self.model.is_none() {
            self.model = filled(&chunk.model).map(str::to_owned);
        }
        if let Some(choice) = chunk.choices.and_then(|first| first.0) {
            if let Some(error) = choice.error {
                return Err(Failure::from_event(&error));
            }
            if let Some(delta) = choice.delta.or_else(|| choice.message.map(|message| *message)) {
                self.delta(delta, progress, text)?;
            }
            // OpenRouter may say `tool_calls` where its upstream said that the tokens ran out.
            if let Some(reason) = filled(&choice.finish_reason) {
                self.finish(filled(&choice.native_finish_reason).filter(|native| is_length(native)).unwrap_or(reason))?;
            }
        }
        if let Some(message) = chunk.message {
            self.delta(*message, progress, text)?;
        }
        if chunk.done == Some(true) {
            self.finish(filled(&chunk.done_reason).unwrap_or("stop"))?;
            self.phase = Phase::Closed;
            let counts = chunk.prompt_eval_count.zip(chunk.eval_count);
            self.usage =
                counts.map(|(input_tokens, output_tokens)| Usage { input_tokens, output_tokens, ..Usage::default() });
        }
        Ok(())
    }

    fn finish(&mut self, reason: &str) -> Result<(), Failure> {
        self.phase = Phase::Finished;
        match reason {
            "error" => return Err(Failure::new(FailureKind::ServerError, Remedy::Retry)),
            _ if reason.contains("MALFORMED") => return Err(Failure::new(FailureKind::BadReply, Remedy::Retry)),
            _ if reason.starts_with("content_filter") => self.finish = Finish::Refusal,
            _ if is_length(reason) => self.finish = Finish::Length,
            _ => {}
        }
        Ok(())
    }

    fn delta(&mut self, delta: Delta, progress: &dyn Listener, text: &mut impl FnMut(&str)) -> Result<(), Failure> {
        let reasoning = (filled(&delta.reasoning).map(|piece| (piece, None)))
            .or_else(|| filled(&delta.reasoning_content).map(|piece| (piece, Some("reasoning_content"))))
            .or_else(|| filled(&delta.thinking).map(|piece| (piece, Some("thinking"))));
        if let Some((piece, field)) = reasoning {
            self.heard();
            self.reasoning.push_str(piece);
            self.reasoning_field = field;
        }
        if let Some(piece) = filled(&delta.content) {
            self.heard();
            self.report_reasoning(progress);
            text(piece);
        }
        if let Some(piece) = filled(&delta.refusal) {
            self.heard();
            self.refusal.push_str(piece);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.heard();
            self.reasoning_detail(detail);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.heard();
            self.calls.add(call);
        }
        if let Some(extra_content) = delta.extra_content {
            self.calls.sign_latest(*extra_content);
        }
        if self.calls.count().max(self.reasoning_details.len()) > MAX_PARTS {
            Err(Failure::bad_reply())
        } else {
            Ok(())
        }
    }

    fn heard(&mut self) {
        self.deltas += 1;
        self.phase = self.phase.max(Phase::Speaking);
    }

    fn report_reasoning(&mut self, progress: &dyn Listener) {
        if self.reported < self.reasoning.len() {
            let thought = self.reasoning[mem::replace(&mut self.reported, self.reasoning.len())..].trim();
            if !thought.is_empty() {
                progress.thought(thought);
            }
        }
    }

    /// OpenRouter streams an entry in fragments, and takes it back only whole.
    fn reasoning_detail(&mut self, fragment: Value) {
        let same_entry = |entry: &&mut Value| {
            entry["type"] == fragment["type"]
                && entry["index"] == fragment["index"]
                && entry["type"] != "reasoning.encrypted"
        };
        match (self.reasoning_details.iter_mut().rfind(same_entry), fragment) {
            (Some(Value::Object(entry)), Value::Object(fragment)) => {
                for (field, value) in fragment {
                    match (field.as_str(), entry.get_mut(&field), value) {
                        ("text" | "summary", Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
                        (_, Some(_), value) if value.is_null() || value == "" => {}
                        (_, _, value) => drop(entry.insert(field, value)),
                    }
                }
            }
            (_, fragment) => self.reasoning_details.push(fragment),
        }
    }

    /// A reply that never said that it was over is a failure, however whole it looks.
    pub fn end(&mut self, progress: &dyn Listener) -> Result<Ending, Failure> {
        if self.phase < Phase::Finished {
            return Err(Failure::bad_reply());
        }
        self.report_reasoning(progress);
        let (calls, signatures) = mem::take(&mut self.calls).finish();
        let echo = if calls.is_empty() { None } else { self.echo(signatures) };
        let finish = if self.refusal.is_empty() { self.finish } else { Finish::Refusal };
        Ok(Ending { finish, refusal: mem::take(&mut self.refusal), calls, echo })
    }

    /// `message` holds fields for the assistant's message, and `calls` the `extra_content` of each call, by id.
    fn echo(&mut self, signatures: Map<String, Value>) -> Option<Value> {
        let mut message = Map::new();
        if !self.reasoning_details.is_empty() {
            message.insert("reasoning_details".into(), mem::take(&mut self.reasoning_details).into());
        }
        if let Some(field) = self.reasoning_field {
            message.insert(field.into(), self.reasoning.as_str().into());
        }
        (!message.is_empty() || !signatures.is_empty())
            .then(|| serde_json::json!({"message": message, "calls": signatures}))
    }
}

fn is_length(reason: &str) -> bool {
    ["length", "max_tokens", "max_output_tokens"].iter().any(|known| reason.eq_ignore_ascii_case(known))
}
