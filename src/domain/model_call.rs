//! One request to a provider, as operators are shown it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{FailureKind, Finish, Usage};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RecordedCall {
    /// `lead`, `step`, `review_step`, `review_answer`, `last_answer`, `output`, or `tool` for a tool's own call.
    pub task: String,
    /// The body in the provider's format, with `messages` and `tools` as they were sent.
    #[schema(value_type = Object)]
    pub request: Map<String, Value>,
    #[serde(flatten)]
    pub outcome: RequestOutcome,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct RequestOutcome {
    pub provider: Arc<str>,
    pub model: Arc<str>,
    /// As far as it came.
    pub reply: Option<WrittenReply>,
    pub error: Option<RequestFailure>,
    pub usage: Usage,
    pub elapsed_ms: u64,
}

/// A reply as the model wrote it, before any parsing or repair.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct WrittenReply {
    pub text: String,
    pub calls: Vec<WrittenCall>,
    /// Null if it did not reach its end.
    pub finish: Option<Finish>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WrittenCall {
    pub tool: String,
    /// The model's own text, which need not be JSON.
    pub arguments: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RequestFailure {
    /// Null if Errand stopped the request, as on a cancel.
    pub kind: Option<FailureKind>,
    pub status: Option<u16>,
    /// In the provider's words, without keys.
    pub reason: String,
}
