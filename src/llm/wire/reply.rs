//! Puts a reply together from the pieces that an adapter finds in its chunks. What its text means is for `parse` to say.

use std::mem;

use serde_json::{Value, json};

use super::{
    calls::{CallDelta, Calls},
    reasoning::Reasoning,
};
use crate::{
    domain::{FailureKind, Finish, Usage},
    llm::{
        failure::{Remedy, RequestError},
        model::Listener,
        parse::RawCall,
    },
};

/// More calls or reasoning entries than this in one reply are a fault of the server.
const MAX_PARTS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StreamPhase {
    Silent,
    Speaking,
    /// The reply is whole, though its usage may still follow.
    Finished,
    /// Nothing more will follow.
    Closed,
}

pub struct ReplyBuilder<'a> {
    pub phase: StreamPhase,
    /// The size of what the model has written. Keep-alives and empty deltas add nothing.
    pub bytes: usize,
    pub usage: Option<Usage>,
    /// The model that the provider says it used.
    pub model: Option<String>,
    /// A chunk said that others follow it, so it is not a whole reply.
    pub promises_more: bool,
    listener: &'a dyn Listener,
    on_text: &'a mut (dyn FnMut(&str) + Send),
    finish: Finish,
    refusal: String,
    reasoning: Reasoning,
    calls: Calls,
}

/// All of a reply but its text.
pub struct ReplyEnd {
    pub finish: Finish,
    pub refusal: String,
    pub calls: Vec<RawCall>,
    /// `message` holds fields for the assistant's message, and `calls` the `extra_content` of each call, by id.
    pub echo: Option<Value>,
}

impl<'a> ReplyBuilder<'a> {
    /// Thoughts go to `listener`, and the reply's text to `on_text`.
    pub fn new(listener: &'a dyn Listener, on_text: &'a mut (dyn FnMut(&str) + Send)) -> Self {
        Self {
            phase: StreamPhase::Silent,
            bytes: 0,
            usage: None,
            model: None,
            promises_more: false,
            listener,
            on_text,
            finish: Finish::Complete,
            refusal: String::new(),
            reasoning: Reasoning::default(),
            calls: Calls::default(),
        }
    }

    pub fn text(&mut self, piece: &str) {
        if self.count(piece.len()) {
            self.report_reasoning();
            (self.on_text)(piece);
        }
    }

    /// `field` is where the provider wants it back.
    pub fn reasoning(&mut self, piece: &str, field: Option<&'static str>) {
        if self.count(piece.len()) {
            self.reasoning.push(piece, field);
        }
    }

    pub fn reasoning_detail(&mut self, fragment: Value) -> Result<(), RequestError> {
        // Its text also comes as plain reasoning, and is counted there.
        self.count(1);
        self.reasoning.push_detail(fragment);
        self.check_size()
    }

    pub fn refusal(&mut self, piece: &str) {
        self.count(piece.len());
        self.refusal.push_str(piece);
    }

    pub fn call(&mut self, delta: CallDelta) -> Result<(), RequestError> {
        let bytes = self.calls.add(delta);
        self.count(bytes.max(1));
        self.check_size()
    }

    /// Gemini may send a call's signature in a delta of its own.
    pub fn sign_latest_call(&mut self, extra_content: Value) {
        self.calls.sign_latest(extra_content);
    }

    /// A reason that is not known may stand for an abort, so the reply is not trusted.
    pub fn finish(&mut self, reason: &str) -> Result<(), RequestError> {
        let failure = |kind, remedy| RequestError::Observed(kind, remedy, format!("the reply ended with {reason}"));
        match finish_of(reason) {
            Some(Finish::Complete) => {}
            Some(finish) => self.finish = finish,
            None if reason == "error" => return Err(failure(FailureKind::ServerError, Remedy::Retry)),
            None if reason.contains("MALFORMED") => return Err(failure(FailureKind::BadReply, Remedy::Retry)),
            None => return Err(failure(FailureKind::BadReply, Remedy::RetryIfLast)),
        }
        self.phase = StreamPhase::Finished;
        Ok(())
    }

    pub fn close(&mut self) {
        self.phase = StreamPhase::Closed;
    }

    /// A reply that never said that it was over is a failure, however whole it looks.
    pub fn end(&mut self) -> Result<ReplyEnd, RequestError> {
        if self.phase < StreamPhase::Finished {
            return Err(RequestError::bad_reply("the stream closed before the reply ended"));
        }
        self.report_reasoning();
        let (calls, signatures) = mem::take(&mut self.calls).finish();
        let fields = mem::take(&mut self.reasoning).into_fields();
        let has_echo = !calls.is_empty() && (!fields.is_empty() || !signatures.is_empty());
        let echo = has_echo.then(|| json!({"message": fields, "calls": signatures}));
        let finish = if self.refusal.is_empty() { self.finish } else { Finish::Refusal };
        Ok(ReplyEnd { finish, refusal: mem::take(&mut self.refusal), calls, echo })
    }

    /// False if there was nothing to count.
    fn count(&mut self, bytes: usize) -> bool {
        if bytes > 0 {
            self.bytes += bytes;
            self.phase = self.phase.max(StreamPhase::Speaking);
        }
        bytes > 0
    }

    fn check_size(&self) -> Result<(), RequestError> {
        match self.calls.count().max(self.reasoning.detail_count()) {
            ..=MAX_PARTS => Ok(()),
            _ => Err(RequestError::bad_reply(format!("the reply has more than {MAX_PARTS} parts"))),
        }
    }

    fn report_reasoning(&mut self) {
        if let Some(thought) = self.reasoning.take_unreported() {
            self.listener.thought(thought);
        }
    }
}

/// What a finish reason means, if it is a known one.
pub fn finish_of(reason: &str) -> Option<Finish> {
    match &*reason.to_ascii_lowercase() {
        "stop" | "stop_sequence" | "end_turn" | "eos" | "eos_token" | "complete" | "completed" => {
            Some(Finish::Complete)
        }
        "tool_calls" | "tool_call" | "tool_use" | "function_call" => Some(Finish::Complete),
        "length" | "max_tokens" | "max_output_tokens" | "model_length" | "model_context_window_exceeded" => {
            Some(Finish::Length)
        }
        "refusal" | "safety" | "prohibited_content" | "blocklist" | "sensitive" => Some(Finish::Refusal),
        reason => reason.starts_with("content_filter").then_some(Finish::Refusal),
    }
}
