//! The AI SDK's UI message stream, which `useChat` reads.

mod encoder;

use axum::{
    extract::{FromRequestParts, State},
    http::{HeaderMap, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use encoder::UiMessageEncoder;
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    PartReader,
    append_only::{AppendOnly, Buffering},
    approval,
    files::ChatRequest,
    messages::{ClientMessages, check_thread},
};
use crate::{
    domain::{Decision, Origin, Owner, RunRequest},
    engine::Cursor,
    http::{Problem, SharedState, extract::Path, links::FileLinks},
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(ai_sdk_chat)).routes(routes!(ai_sdk_resume))
}

/// The major version of the client's `ai` package, which throws on a type of frame that it does not know. Versions 5,
/// 6 and 7 send the same bytes, so only the application can say which it has.
#[derive(Clone, Copy)]
struct SdkVersion(u32);

impl SdkVersion {
    fn has_approvals(self) -> bool {
        self.0 >= 6
    }

    fn has_reset_step(self) -> bool {
        self.0 >= 7
    }
}

impl FromRequestParts<SharedState> for SdkVersion {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &SharedState) -> Result<Self, Problem> {
        let Some(given) = parts.headers.get("x-ai-sdk-version") else { return Ok(Self(6)) };
        let major = given.to_str().ok().and_then(|version| version.split('.').next()?.parse().ok());
        major.map(Self).ok_or_else(|| Problem::invalid_field("X-AI-SDK-Version must be a version, such as 7."))
    }
}

/// Other fields are accepted and ignored.
#[derive(Deserialize, ToSchema)]
struct AiSdkRequest {
    /// The chat, which becomes the conversation's id. Left out, a new one is made.
    id: Option<String>,
    /// Ends with the user's message, or with the assistant's once its approvals have been answered.
    messages: Vec<AiSdkMessage>,
    /// A named agent from `errand.toml`.
    agent: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct AiSdkMessage {
    #[serde(default)]
    role: String,
    #[serde(default)]
    #[schema(value_type = Vec<Object>)]
    parts: Value,
    /// In place of `parts`, in a chat that was stored by an early version of the SDK.
    #[serde(default)]
    content: Value,
}

impl AiSdkMessage {
    fn content(&self) -> &Value {
        if self.parts.is_null() { &self.content } else { &self.parts }
    }

    fn decisions(&self) -> Vec<(&str, Decision)> {
        let parts = self.parts.as_array().into_iter().flatten();
        let approvals = parts.filter(|part| part["state"] == "approval-responded").map(|part| &part["approval"]);
        let decision = |approval: &Value| Decision {
            approve: approval["approved"] == true,
            reason: approval["reason"].as_str().map(str::to_owned),
        };
        approvals.map(|approval| (approval["id"].as_str().unwrap_or_default(), decision(approval))).collect()
    }
}

/// Run the agent for the AI SDK's `useChat`, or answer its approvals
#[utoipa::path(post, path = "/api/ai-sdk", tag = "protocols", request_body = AiSdkRequest,
    params(("X-AI-SDK-Version" = Option<String>, Header, description = "The `ai` package's version. Default: 6.")),
    responses((status = 200, description = "A UI message stream", content_type = "text/event-stream")))]
async fn ai_sdk_chat(
    State(state): State<SharedState>,
    version: SdkVersion,
    ChatRequest { owner, body, files, links }: ChatRequest<AiSdkRequest>,
) -> Result<Response, Problem> {
    let AiSdkRequest { id, messages, agent } = body;
    id.iter().try_for_each(|id| check_thread("id", id))?;
    let decisions = messages.last().map(AiSdkMessage::decisions).unwrap_or_default();
    if !decisions.is_empty() {
        let parts = approval::answer(&state.engine, &owner, &id.unwrap_or_default(), decisions).await?;
        return Ok(stream(&state, &owner, version, links, parts));
    }
    let request = ClientMessages::read(messages.iter().map(|message| (&*message.role, message.content())), &files)
        .into_request(Origin::AiSdk)?;
    let request =
        RunRequest { conversation_id: id.map(Into::into), agent, unattended: !version.has_approvals(), ..request };
    Ok(stream(&state, &owner, version, links, PartReader::new(state.engine.start(&owner, request).await?)))
}

/// Replay the message that a chat is writing, and follow it
#[utoipa::path(get, path = "/api/ai-sdk/{id}/stream", tag = "protocols",
    params(("id" = String, Path), ("X-AI-SDK-Version" = Option<String>, Header, description = "As for the POST.")),
    responses(
        (status = 200, description = "A UI message stream", content_type = "text/event-stream"),
        (status = 204, description = "The chat has no run going"),
    ))]
async fn ai_sdk_resume(
    State(state): State<SharedState>,
    owner: Owner,
    version: SdkVersion,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    check_thread("id", &id)?;
    let Some(run) = state.conversations.find(&owner, &id).await?.and_then(|chat| chat.active_run_id) else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let parts = PartReader::new(state.engine.read(&owner, Cursor::start_of(run)).await?);
    Ok(stream(&state, &owner, version, FileLinks::absolute(&state, &headers), parts))
}

fn stream(state: &SharedState, owner: &Owner, version: SdkVersion, links: FileLinks, parts: PartReader) -> Response {
    let run = parts.reader.run();
    let encoder = UiMessageEncoder::new(run.run_id, version.has_approvals());
    let stream = if version.has_reset_step() {
        super::stream(state, parts, links, encoder)
    } else {
        let reflection = state.engine.snapshot().agent(owner, Some(&run.agent)).map(|agent| agent.reflection);
        let buffering = reflection.map_or(Buffering::Nothing, |reflection| Buffering::for_reviews(reflection, &run));
        super::stream(state, parts, links, AppendOnly::new(encoder, run.run_id, buffering))
    };
    ([("x-vercel-ai-ui-message-stream", "v1")], stream).into_response()
}
