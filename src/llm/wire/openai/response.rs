//! Reads a streamed chunk or a whole chat completion. Every field may be missing or null.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::{Finish, Usage},
    llm::{
        failure::RequestError,
        wire::{
            calls::CallDelta,
            reply::{ReplyBuilder, finish_of},
        },
    },
};

/// Parts of an upstream's finish reasons for a reply that it broke off.
const ABORTS: [&str; 5] = ["abort", "cancel", "error", "malformed", "recitation"];

#[derive(Deserialize)]
pub struct Chunk {
    model: Option<String>,
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    error: Option<Value>,
    x_groq: Option<GroqExtension>,
}

#[derive(Default, Deserialize)]
struct GroqExtension {
    usage: Option<Counts>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
    native_finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    refusal: Value,
    reasoning: Value,
    reasoning_content: Value,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta>>,
    extra_content: Option<Value>,
}

impl Chunk {
    pub fn add_to(self, reply: &mut ReplyBuilder) -> Result<(), RequestError> {
        let groq = self.x_groq.unwrap_or_default();
        reply.usage = self.usage.or(groq.usage).map(Usage::from).or(reply.usage);
        reply.model = reply.model.take().or(self.model.filter(|model| !model.is_empty()));
        let mut choice = self.choices.into_iter().flatten().next();
        if let Some(error) = self.error.or(groq.error).or_else(|| choice.as_mut()?.error.take()) {
            return Err(RequestError::in_reply(error));
        }
        let Some(choice) = choice else { return Ok(()) };
        choice.delta.or(choice.message).unwrap_or_default().add_to(reply)?;

        let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) else { return Ok(()) };
        // OpenRouter may say `stop` or `tool_calls` where its upstream did not finish.
        let native = choice.native_finish_reason.filter(|native| match finish_of(native) {
            Some(finish) => finish != Finish::Complete,
            None => {
                finish_of(&reason) == Some(Finish::Complete)
                    && ABORTS.iter().any(|part| native.to_ascii_lowercase().contains(part))
            }
        });
        reply.finish(&native.unwrap_or(reason))
    }
}

impl Delta {
    fn add_to(self, reply: &mut ReplyBuilder) -> Result<(), RequestError> {
        // Some servers send the same reasoning under both names.
        match self.reasoning.as_str().filter(|piece| !piece.is_empty()) {
            Some(piece) => reply.reasoning(piece, None),
            None => reply.reasoning(self.reasoning_content.as_str().unwrap_or_default(), Some("reasoning_content")),
        }
        add_content(&self.content, false, reply);
        reply.refusal(self.refusal.as_str().unwrap_or_default());
        self.reasoning_details.into_iter().flatten().try_for_each(|detail| reply.reasoning_detail(detail))?;
        self.tool_calls.into_iter().flatten().try_for_each(|call| reply.call(call))?;
        if let Some(extra_content) = self.extra_content {
            reply.sign_latest_call(extra_content);
        }
        Ok(())
    }
}

/// Content is a string, or typed parts as Mistral sends them. A part of an unknown type is skipped.
fn add_content(content: &Value, is_reasoning: bool, reply: &mut ReplyBuilder) {
    match content {
        Value::String(piece) if is_reasoning => reply.reasoning(piece, None),
        Value::String(piece) => reply.text(piece),
        Value::Array(parts) => parts.iter().for_each(|part| add_content(part, is_reasoning, reply)),
        Value::Object(_) => match content["type"].as_str() {
            Some("text" | "output_text" | "summary_text") | None => add_content(&content["text"], is_reasoning, reply),
            Some("thinking" | "reasoning") => {
                ["thinking", "summary", "text"].iter().for_each(|field| add_content(&content[field], true, reply));
            }
            Some("refusal") => reply.refusal(content["refusal"].as_str().unwrap_or_default()),
            Some(_) => {}
        },
        _ => {}
    }
}

/// Floats, because some servers write their counts as such.
#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    total_tokens: Option<f64>,
    prompt_tokens_details: Option<PromptCounts>,
    cost: Option<Value>,
    cost_in_usd_ticks: Option<f64>,
}

#[derive(Deserialize)]
struct PromptCounts {
    cached_tokens: Option<f64>,
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let count = |tokens: Option<f64>| tokens.unwrap_or_default() as u64;
        let input_tokens = count(counts.prompt_tokens);
        let cost = counts.cost.and_then(|cost| cost.as_f64()).or(counts.cost_in_usd_ticks.map(|ticks| ticks / 1e10));
        Self {
            model_calls: 0,
            input_tokens,
            // Gemini and xAI count reasoning in the total alone.
            output_tokens: count(counts.completion_tokens).max(count(counts.total_tokens).saturating_sub(input_tokens)),
            cached_tokens: count(counts.prompt_tokens_details.and_then(|details| details.cached_tokens)),
            cost_usd: cost.filter(|cost| *cost >= 0.0),
        }
    }
}
