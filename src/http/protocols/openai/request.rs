//! A chat completion request, as a run's.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{
    config::AgentSettings,
    domain::RunRequest,
    http::{Problem, protocols::transcript::Transcript},
};

/// Other fields, such as `temperature` and `max_tokens`, are accepted and ignored.
#[derive(Deserialize, ToSchema)]
pub(super) struct ChatCompletionRequest {
    /// An agent's name. Left out, it is `default`.
    pub model: Option<String>,
    /// Text only, ending with the user's message.
    messages: Vec<CompletionMessage>,
    pub stream: Option<bool>,
    #[schema(inline)]
    stream_options: Option<StreamOptions>,
    #[schema(inline)]
    response_format: Option<ResponseFormat>,
    /// Refused unless it is empty or `tool_choice` is `none`: the agent runs its own tools.
    tools: Option<Vec<Value>>,
    /// As `tools`.
    functions: Option<Vec<Value>>,
    #[serde(default)]
    tool_choice: Value,
    #[schema(minimum = 1, maximum = 1)]
    n: Option<u32>,
    /// Refused if true.
    logprobs: Option<bool>,
    /// Only `text`.
    modalities: Option<Vec<String>>,
}

#[derive(Deserialize, ToSchema)]
struct CompletionMessage {
    role: String,
    /// A string, or a list of text parts.
    #[serde(default)]
    content: Value,
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ResponseFormat {
    Text,
    JsonObject,
    JsonSchema {
        #[schema(value_type = Object)]
        json_schema: Value,
    },
}

impl ChatCompletionRequest {
    pub fn wants_usage(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true))
    }

    pub fn to_run(&self, agent: &AgentSettings, headers: &HeaderMap) -> Result<RunRequest, Problem> {
        if let Some(detail) = self.beyond_us() {
            return Err(Problem::invalid_field(detail));
        }
        let request = Transcript::read(self.messages.iter().map(|it| (&*it.role, &it.content)))?.into_request()?;
        let schema = match &self.response_format {
            None | Some(ResponseFormat::Text) => None,
            Some(ResponseFormat::JsonObject) => Some(json!({"type": "object"})),
            Some(ResponseFormat::JsonSchema { json_schema }) => Some(json_schema["schema"].clone()),
        };
        Ok(RunRequest {
            agent: Some(agent.name.clone()),
            output_schema: schema.map(Arc::new),
            model_only: is_chore(request.user_input.text(), headers),
            unattended: true,
            ..request
        })
    }

    fn beyond_us(&self) -> Option<&'static str> {
        let has_tools = self.tools.iter().chain(&self.functions).any(|tools| !tools.is_empty());
        if has_tools && self.tool_choice != "none" {
            Some(
                "`tools` of the client cannot be called: the agent runs its own. Remove them, or add them to errand.toml.",
            )
        } else if self.n.is_some_and(|n| n != 1) {
            Some("`n` must be 1: a run has one answer.")
        } else if self.logprobs == Some(true) {
            Some("`logprobs` are not available. Remove the field.")
        } else if self.modalities.iter().flatten().any(|modality| modality != "text") {
            Some("`modalities` can only be text.")
        } else {
            None
        }
    }
}

/// Whether a front end is asking for a title, tags or follow-ups. Such a prompt quotes the chat, and an agent
/// would act on the user's request again. Open WebUI's are known by their template, with no header set up.
fn is_chore(prompt: &str, headers: &HeaderMap) -> bool {
    headers.get("x-errand-task").is_some_and(|task| !task.is_empty())
        || (prompt.trim_start().starts_with("### Task:") && prompt.contains("</chat_history>"))
}
