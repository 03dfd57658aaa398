//! How one model at one provider is asked, and how that changes when the provider refuses a request.

use std::{borrow::Cow, sync::Arc};

use serde_json::{Map, Value};

use super::{
    Message, Prompt,
    failure::{Failure, Field, Mend, Remedy},
    fit,
    parse::Protocol,
    schema::ToolSchemas,
    text_protocol,
    vendor::Vendor,
    wire::Request,
};
use crate::domain::FailureKind;

/// An output limit is never lowered below this: the reply would be of little use.
const LEAST_OUTPUT_TOKENS: usize = 256;
/// A prompt that leaves fewer tokens than this for the reply does not fit.
const LEAST_ROOM: usize = 32;

/// One model at one provider.
pub struct Target {
    pub provider: Arc<str>,
    pub model: Arc<str>,
    pub vendor: &'static Vendor,
    pub extras: Map<String, Value>,
    pub schemas: ToolSchemas,
    /// As configured, before any refusal.
    pub dialect: Dialect,
}

impl Target {
    pub fn new(
        provider: Arc<str>,
        model: Arc<str>,
        vendor: &'static Vendor,
        extras: Map<String, Value>,
        dialect: Dialect,
    ) -> Self {
        let schemas = ToolSchemas::new(vendor.schema_rules(&model));
        Self { provider, model, vendor, extras, schemas, dialect }
    }
}

/// What a refusal can teach about a model, whoever asked and whatever they asked for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dialect {
    pub text_protocol: bool,
    /// The tokens that prompt and reply may take together.
    pub window: usize,
    /// A prompt that overflows a window which is only a guess is still sent, for the provider to judge.
    pub window_is_certain: bool,
    pub max_output: usize,
    pub new_cap_name: bool,
    pub stop: bool,
    pub tool_choice: bool,
    pub stream_options: bool,
    pub reasoning_effort: bool,
}

/// How one call is put to one target: the dialect, and the changes that hold for this prompt alone.
#[derive(Debug, Clone, PartialEq)]
pub struct Phrasing {
    pub dialect: Dialect,
    /// The schema of a format goes into the instructions, as the provider refused it.
    format_in_words: bool,
    /// Signatures and reasoning are sent back.
    echo: bool,
    /// The prompt's size after an overflow.
    squeezed_to: Option<usize>,
    /// What was wrong with the last reply.
    pub complaint: Option<Arc<str>>,
}

/// What went into a request, for reading its reply and for mending it.
#[derive(Debug, Clone, Copy)]
pub struct Sent {
    pub protocol: Protocol,
    pub prompt_tokens: usize,
    output_tokens: usize,

    has_more_to_shed: bool,
}

impl Phrasing {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, format_in_words: false, echo: true, squeezed_to: None, complaint: None }
    }

    /// The body that asks `target` for a reply to `prompt`, fitted to its window.
    pub fn write(&self, target: &Target, prompt: &Prompt) -> Result<(Vec<u8>, Sent), Failure> {
        let Dialect { window, max_output, .. } = self.dialect;
        let budget = (window - max_output.min(window / 4)).min(self.squeezed_to.unwrap_or(usize::MAX));
        let uses_tools = !prompt.tools.is_empty() || prompt.turn.iter().any(|m| matches!(m, Message::Round { .. }));
        let as_text = self.dialect.text_protocol && uses_tools;

        let shed;
        let mut worded = self.word(prompt, as_text);
        let mut prompt_tokens = fit::prompt_tokens(&worded, &target.schemas);
        if prompt_tokens > budget {
            shed = fit::shed(prompt, prompt_tokens - budget, budget);
            worded = self.word(&shed, as_text);
            prompt_tokens = fit::prompt_tokens(&worded, &target.schemas);
        }
        let output_tokens = match window.checked_sub(prompt_tokens) {
            Some(room @ LEAST_ROOM..) => max_output.min(room),
            _ if self.dialect.window_is_certain => {
                return Err(Failure::new(FailureKind::ContextOverflow, Remedy::Next));
            }
            _ => max_output,
        };

        let stop = if as_text && self.dialect.stop { text_protocol::STOP } else { &[] };
        let request = Request { target, dialect: &self.dialect, prompt: &worded, output_tokens, stop, echo: self.echo };
        let protocol = if as_text { Protocol::Text } else { Protocol::Native };
        let sent = Sent { protocol, prompt_tokens, output_tokens, has_more_to_shed: fit::can_shed(prompt) };
        Ok((request.body(prompt_tokens), sent))
    }

    fn word<'a>(&self, prompt: &'a Prompt, as_text: bool) -> Cow<'a, Prompt> {
        let mut prompt = if as_text { Cow::Owned(text_protocol::rewrite(prompt)) } else { Cow::Borrowed(prompt) };
        if self.format_in_words
            && let Some(format) = prompt.to_mut().format.take()
        {
            let (instructions, schema) = (&prompt.instructions, format.schema);
            prompt.to_mut().instructions =
                format!("{instructions}\n\nReply with nothing but JSON that satisfies this schema:\n{schema}").into();
        }
        if let Some(complaint) = &self.complaint {
            prompt.to_mut().turn.push(Message::User(complaint.clone()));
        }
        prompt
    }

    /// Changes what the provider objected to. False if there is nothing left to change.
    pub fn mend(&mut self, mend: Mend, prompt: &Prompt, sent: Sent) -> bool {
        let before = self.clone();
        match mend {
            Mend::UseTextProtocol => self.dialect.text_protocol = true,
            Mend::RenameCap => self.dialect.new_cap_name = !self.dialect.new_cap_name,
            Mend::Omit(Field::Stop) => self.dialect.stop &= sent.protocol == Protocol::Native,
            Mend::Omit(Field::ToolChoice) => self.dialect.tool_choice &= !prompt.must_call,
            Mend::Omit(Field::StreamOptions) => self.dialect.stream_options = false,
            Mend::Omit(Field::ReasoningEffort) => self.dialect.reasoning_effort = false,
            Mend::Omit(Field::Format) => self.format_in_words = prompt.format.is_some(),
            Mend::Omit(Field::Echo) => self.echo = false,
            Mend::LowerCap { limit } => self.lower_cap(limit, sent),
            Mend::Shorten { window } => self.shorten(window, sent),
            Mend::Shrink { allowance } => {
                self.narrow(allowance);
                // The larger part gives way, so that one caller's long prompt does not cut everyone's replies short.
                if sent.output_tokens > sent.prompt_tokens {
                    self.lower_cap(None, sent);
                } else {
                    self.shorten(None, sent);
                }
            }
        }
        *self != before
    }

    fn lower_cap(&mut self, limit: Option<usize>, sent: Sent) {
        let lower = limit.filter(|limit| *limit < sent.output_tokens).unwrap_or(sent.output_tokens / 4);
        if lower >= LEAST_OUTPUT_TOKENS {
            self.dialect.max_output = lower;
        }
    }

    fn shorten(&mut self, window: Option<usize>, sent: Sent) {
        if self.squeezed_to.is_some() {
            return;
        }
        self.narrow(window);
        if sent.has_more_to_shed {
            self.squeezed_to = Some(sent.prompt_tokens / 2);
        } else if window.is_none() && sent.output_tokens > sent.prompt_tokens {
            // Some servers count the output limit against the window.
            self.lower_cap(None, sent);
        }
    }

    fn narrow(&mut self, window: Option<usize>) {
        if let Some(window) = window.filter(|window| (LEAST_OUTPUT_TOKENS..self.dialect.window).contains(window)) {
            (self.dialect.window, self.dialect.window_is_certain) = (window, true);
        }
    }
}
