//! A chat completion request, as a run's.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::auxiliary;
use crate::{
    config::AgentSettings,
    domain::{Origin, RunRequest},
    http::{
        Problem,
        protocols::{files::ChatFiles, messages::ClientMessages},
    },
};

/// Other fields, such as `temperature` and `tools`, are accepted and ignored.
#[derive(Deserialize, ToSchema)]
pub(super) struct ChatCompletionRequest {
    /// An agent's name. Left out, it is `default`.
    pub model: Option<String>,
    /// Ending with the user's message.
    messages: Vec<CompletionMessage>,
    pub stream: Option<bool>,
    #[schema(inline)]
    stream_options: Option<StreamOptions>,
    #[schema(inline)]
    response_format: Option<ResponseFormat>,
    /// Refused if it demands a call. The client's `tools` are never called: the agent has its own.
    #[serde(default)]
    tool_choice: Value,
    /// As `tool_choice`.
    #[serde(default)]
    function_call: Value,
    /// Not enforced. A tiny limit marks a request for a title or the like.
    #[serde(default)]
    max_tokens: Value,
    /// As `max_tokens`.
    #[serde(default)]
    max_completion_tokens: Value,
    #[schema(minimum = 1, maximum = 1)]
    n: Option<u32>,
    /// Refused if true.
    logprobs: Option<bool>,
    /// Only `text`.
    modalities: Option<Vec<String>>,
}

#[derive(Deserialize, ToSchema)]
struct CompletionMessage {
    #[serde(default)]
    role: String,
    /// A string, or a list of parts: `text`, `image_url` and `file`. The model is told of any other.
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

    pub fn to_run(&self, agent: &AgentSettings, files: &ChatFiles, headers: &HeaderMap) -> Result<RunRequest, Problem> {
        if let Some(detail) = self.unsupported() {
            return Err(Problem::invalid_field(detail));
        }
        let request = ClientMessages::read(self.messages.iter().map(|it| (&*it.role, &it.content)), files)
            .into_request(Origin::ChatCompletions)?;
        let schema = match &self.response_format {
            None | Some(ResponseFormat::Text) => None,
            Some(ResponseFormat::JsonObject) => Some(json!({"type": "object"})),
            Some(ResponseFormat::JsonSchema { json_schema }) => Some(json_schema["schema"].clone()),
        };
        Ok(RunRequest {
            agent: Some(agent.name.clone()),
            output_schema: schema.map(Arc::new),
            model_only: auxiliary::is_declared(&request, headers),
            read_only: auxiliary::is_likely(&request, self.max_completion_tokens.as_u64().or(self.max_tokens.as_u64())),
            unattended: true,
            ..request
        })
    }

    fn unsupported(&self) -> Option<&'static str> {
        let demands_call =
            |choice: &Value| choice == "required" || (choice.is_object() && choice["allowed_tools"]["mode"] != "auto");
        if demands_call(&self.tool_choice) || demands_call(&self.function_call) {
            Some("`tool_choice` cannot demand a call: the agent runs its own tools, and never the client's. Use auto.")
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
