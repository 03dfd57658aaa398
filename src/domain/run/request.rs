//! What a caller asks of a run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::domain::{Content, RunId, Stubs, is_default};

/// Unset fields take the agent's value, then the service's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRequest {
    pub user_input: Content,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reflection: Option<Reflection>,
    /// Narrows the agent's tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// `provider` or `provider/model`, tried before the rest of the chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Arc<Value>>,
    /// An IANA name, for the date in the prompt and for `clock`. Default: the service's zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// The model alone: no tools, no plan and no review.
    #[serde(skip_serializing_if = "is_default")]
    pub model_only: bool,
    /// Stands in for the conversation's own past, for protocols whose clients send the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<ChatMessage>>,
    /// Added to the agent's instructions, for protocols whose clients send a system message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// The input or the instructions may hold text that the user did not write, such as a page.
    #[serde(skip_serializing_if = "is_default")]
    pub has_outside_text: bool,
    /// Nobody can answer an approval, so tools that need one are not offered.
    #[serde(skip_serializing_if = "is_default")]
    pub unattended: bool,
    /// Tools with effects are not offered.
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// For an evaluation. They are stored with the run, so they hold in any process that takes it over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stubs: Option<Arc<Stubs>>,
    /// The suspended call that this run's answer resolves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<ParentCall>,
    /// Stored beside the request, since it is no part of what was asked.
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ParentCall {
    pub run_id: RunId,
    pub call_id: Arc<str>,
}

/// The way by which a run was started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Api,
    ChatCompletions,
    AiSdk,
    AgUi,
    Cli,
    /// A program that has Errand as a library.
    #[default]
    Library,
}

impl RunRequest {
    pub fn new(user_input: impl Into<Content>) -> Self {
        Self { user_input: user_input.into(), ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// A planner that may submit a graph of steps.
    Plan,
    /// The tool loop alone.
    React,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reflection {
    /// Rules for tool results; the model where a model wrote the result and there is evidence to check it against.
    Auto,
    /// The model, for every step and for an answer that rests on steps or tools.
    Always,
    Off,
}

/// Something that the user or the assistant said.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChatMessage {
    pub role: Role,
    pub content: Content,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
}
