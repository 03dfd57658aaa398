//! What a model said, in a form that belongs to no provider.

use std::{ops::AddAssign, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Arguments, is_default};

/// One finished model call. It holds text, calls or both.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Without reasoning or protocol text.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<RequestedCall>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish: Finish,
    pub provider: Arc<str>,
    pub model: Arc<str>,
    /// Includes the attempts that were billed but not used.
    pub usage: Usage,
    /// Signatures or reasoning that this provider and model want back with the results. No other may see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub echo: Option<Value>,
}

/// A tool call as the model asked for it, after repair.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RequestedCall {
    /// The provider's id, which need not be unique within a run.
    pub id: String,
    pub tool: Arc<str>,
    /// Empty if they could not be read, so that history always replays a valid object.
    pub arguments: Arguments,
    /// Why the call must not run, in words for the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Arc<str>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Complete,
    /// The output limit cut it short.
    Length,
    Refusal,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub model_calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    /// Null unless a provider reported a cost, or the model has a price.
    pub cost_usd: Option<f64>,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    // Saturating, because the counts come from other people's servers.
    fn add_assign(&mut self, more: Self) {
        self.model_calls = self.model_calls.saturating_add(more.model_calls);
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cost_usd = self.cost_usd.into_iter().chain(more.cost_usd).reduce(|a, b| a + b);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    Auth,
    Quota,
    RateLimit,
    ModelNotFound,
    BadRequest,
    ContextOverflow,
    NoVision,
    BadReply,
    Timeout,
    Unreachable,
    ServerError,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ProviderFailure {
    pub provider: Arc<str>,
    pub kind: FailureKind,
}
