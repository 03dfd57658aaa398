//! The shape of a streamed chunk or a whole reply, in either format. Every field may be missing or null.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use serde_json::Value;

use crate::domain::Usage;

#[derive(Deserialize)]
pub struct Chunk<'a> {
    #[serde(borrow)]
    pub model: Option<Text<'a>>,
    pub choices: Option<First<Choice<'a>>>,
    pub usage: Option<Box<Counts>>,
    pub error: Option<Box<Value>>,
    pub x_groq: Option<Box<GroqExtension>>,
    // Ollama's own format.
    pub message: Option<Box<Delta<'a>>>,
    pub done: Option<bool>,
    pub done_reason: Option<Text<'a>>,
    pub prompt_eval_count: Option<u64>,
    pub eval_count: Option<u64>,
}

#[derive(Deserialize)]
pub struct GroqExtension {
    pub usage: Option<Box<Counts>>,
    pub error: Option<Box<Value>>,
}

#[derive(Deserialize)]
pub struct Choice<'a> {
    #[serde(borrow)]
    pub delta: Option<Delta<'a>>,
    pub message: Option<Box<Delta<'a>>>,
    pub finish_reason: Option<Text<'a>>,
    pub native_finish_reason: Option<Text<'a>>,
    pub error: Option<Box<Value>>,
}

#[derive(Deserialize)]
pub struct Delta<'a> {
    #[serde(borrow)]
    pub content: Option<Text<'a>>,
    pub refusal: Option<Text<'a>>,
    pub reasoning: Option<Text<'a>>,
    pub reasoning_content: Option<Text<'a>>,
    pub thinking: Option<Text<'a>>,
    pub reasoning_details: Option<Vec<Value>>,
    pub tool_calls: Option<Vec<CallDelta<'a>>>,
    pub extra_content: Option<Box<Value>>,
}

#[derive(Deserialize)]
pub struct CallDelta<'a> {
    pub index: Option<i64>,
    #[serde(borrow)]
    pub id: Option<Text<'a>>,
    pub function: Option<FunctionDelta<'a>>,
    pub extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
pub struct FunctionDelta<'a> {
    #[serde(borrow)]
    pub name: Option<Text<'a>>,
    /// A piece of JSON in a string, or a whole object. Raw, so that a long number keeps its digits.
    #[serde(borrow)]
    pub arguments: Option<&'a serde_json::value::RawValue>,
}

/// Floats, because some servers write their counts as such.
#[derive(Deserialize)]
pub struct Counts {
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

/// A string that is borrowed unless it holds an escape. Serde would copy a bare `Cow` inside an `Option`.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The field's text, unless it is missing or empty.
pub fn filled<'a>(field: &'a Option<Text>) -> Option<&'a str> {
    field.as_deref().filter(|text| !text.is_empty())
}

/// The first item of a list, read without a `Vec`.
pub struct First<T>(pub Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(FirstVisitor(PhantomData))
    }
}

struct FirstVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for FirstVisitor<T> {
    type Value = First<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let first = items.next_element()?;
        while first.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(First(first))
    }
}
