//! The AI SDK's UI message stream, which `useChat` reads.

use std::mem;

use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Dialect, Narrator, Part, approval,
    transcript::{Transcript, check_thread},
};
use crate::{
    domain::{CallStatus, Decision, Owner, RunId, RunRequest, StopReason, ToolCall},
    engine::{Cursor, Reader},
    http::{
        Problem, SharedState,
        extract::{JsonBody, Path},
        sse::Frames,
    },
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(ai_sdk_chat)).routes(routes!(ai_sdk_resume))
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
    role: String,
    #[schema(value_type = Vec<Object>)]
    parts: Value,
}

impl AiSdkMessage {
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
    responses((status = 200, description = "A UI message stream", content_type = "text/event-stream")))]
async fn ai_sdk_chat(
    State(state): State<SharedState>,
    owner: Owner,
    JsonBody(AiSdkRequest { id, messages, agent }): JsonBody<AiSdkRequest>,
) -> Result<Response, Problem> {
    id.iter().try_for_each(|id| check_thread("id", id))?;
    let decisions = messages.last().map(AiSdkMessage::decisions).unwrap_or_default();
    if !decisions.is_empty() {
        let (reader, narrator) = approval::answer(&state.engine, &owner, &id.unwrap_or_default(), decisions).await?;
        return Ok(stream(reader, narrator));
    }
    let request = Transcript::read(messages.iter().map(|message| (&*message.role, &message.parts)))?.into_request()?;
    let request = RunRequest { conversation_id: id.map(Into::into), agent, ..request };
    Ok(from_the_start(state.engine.start(&owner, request).await?))
}

/// Replay the message that a chat is writing, and follow it
#[utoipa::path(get, path = "/api/ai-sdk/{id}/stream", tag = "protocols", params(("id" = String, Path)),
    responses(
        (status = 200, description = "A UI message stream", content_type = "text/event-stream"),
        (status = 204, description = "The chat has no run going"),
    ))]
async fn ai_sdk_resume(
    State(state): State<SharedState>,
    owner: Owner,
    Path(id): Path<String>,
) -> Result<Response, Problem> {
    check_thread("id", &id)?;
    Ok(match state.conversations.find(&owner, &id).await?.and_then(|chat| chat.active_run_id) {
        Some(run) => from_the_start(state.engine.read(&owner, Cursor::start_of(run)).await?),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

fn from_the_start(reader: Reader) -> Response {
    let narrator = Narrator::joining(&reader.run());
    stream(reader, narrator)
}

fn stream(reader: Reader, narrator: Narrator) -> Response {
    let dialect = UiMessage { run: reader.run_id(), texts: 0, in_step: false };
    ([("x-vercel-ai-ui-message-stream", "v1")], super::stream(reader, narrator, dialect)).into_response()
}

/// Each stretch of text opens a step, so that `reset-step` takes back that text and no tool call.
struct UiMessage {
    run: RunId,
    texts: usize,
    in_step: bool,
}

impl Dialect for UiMessage {
    fn say(&mut self, part: Part, frames: &mut Frames) -> bool {
        match part {
            Part::Start => {
                frames.json(&json!({"type": "start", "messageId": self.run, "messageMetadata": {"runId": self.run}}));
            }
            Part::Thought(text) => {
                frames.json(&json!({"type": "reasoning-start", "id": "thought"}));
                frames.json(&json!({"type": "reasoning-delta", "id": "thought", "delta": text}));
                frames.json(&json!({"type": "reasoning-end", "id": "thought"}));
            }
            Part::TextStart => {
                self.leave_step(frames);
                (self.texts, self.in_step) = (self.texts + 1, true);
                frames.json(&json!({"type": "start-step"}));
                frames.json(&json!({"type": "text-start", "id": self.text_id()}));
            }
            Part::Text(text) => frames.json(&json!({"type": "text-delta", "id": self.text_id(), "delta": text})),
            Part::TextEnd => frames.json(&json!({"type": "text-end", "id": self.text_id()})),
            Part::Retract => frames.json(&json!({"type": "reset-step"})),
            Part::Plan { number, plan } => {
                frames.json(&json!({"type": "data-plan", "id": format!("plan-{number}"), "data": plan}));
            }
            // No step is opened here: the client looks for answered approvals in the last one only.
            Part::Call(call) => frames.json(&json!({
                "type": "tool-input-available", "toolCallId": self.call_id(&call), "toolName": call.tool,
                "input": call.arguments, "providerExecuted": true, "dynamic": true,
            })),
            Part::Result(call) => frames.json(&self.result(&call)),
            Part::ProviderFailed(_) | Part::StepStarted(_) | Part::StepFinished(_) => {}
            Part::Paused(approvals) => {
                for (ticket, call) in approvals {
                    let (id, call) = (ticket.to_string(), self.call_id(&call));
                    frames.json(&json!({"type": "tool-approval-request", "approvalId": id, "toolCallId": call}));
                }
                return self.end(json!({"type": "finish", "finishReason": "tool-calls"}), frames);
            }
            Part::Completed(run) => {
                let reason = match run.stop_reason {
                    None | Some(StopReason::Answered) => "stop",
                    Some(StopReason::Refusal) => "content-filter",
                    Some(_) => "length",
                };
                let metadata = json!({"stopReason": run.stop_reason, "usage": run.usage});
                return self
                    .end(json!({"type": "finish", "finishReason": reason, "messageMetadata": metadata}), frames);
            }
            Part::Cancelled => return self.end(json!({"type": "abort", "reason": "The run was cancelled."}), frames),
            Part::Failed(problem) => return self.end(json!({"type": "error", "errorText": problem.detail}), frames),
        }
        true
    }
}

impl UiMessage {
    fn text_id(&self) -> String {
        format!("text-{}", self.texts)
    }

    fn call_id(&self, call: &ToolCall) -> String {
        super::call_id(self.run, call)
    }

    fn result(&self, call: &ToolCall) -> Value {
        let (id, output) = (self.call_id(call), call.output.as_deref().unwrap_or_default());
        match call.status {
            CallStatus::Ok => json!({"type": "tool-output-available", "toolCallId": id, "output": output}),
            CallStatus::Denied => json!({"type": "tool-output-denied", "toolCallId": id}),
            _ => json!({"type": "tool-output-error", "toolCallId": id, "errorText": output}),
        }
    }

    fn leave_step(&mut self, frames: &mut Frames) {
        if mem::take(&mut self.in_step) {
            frames.json(&json!({"type": "finish-step"}));
        }
    }

    fn end(&mut self, last: Value, frames: &mut Frames) -> bool {
        self.leave_step(frames);
        frames.json(&last);
        super::done(frames)
    }
}
