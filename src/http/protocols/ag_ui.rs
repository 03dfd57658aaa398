//! AG-UI, which CopilotKit and `@ag-ui/client` speak.

use std::collections::BTreeMap;

use axum::{extract::State, response::Response};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};
use uuid::Uuid;

use super::{
    PartEncoder, PartReader, StreamPart, approval, call_id,
    files::{ChatFiles, ChatRequest, markdown_list},
    messages::{ClientMessages, check_thread},
    part::ApprovalId,
};
use crate::{
    domain::{Decision, Origin, Owner, RunId, RunRequest, StepId, ToolCall, headline},
    engine::Engine,
    http::{Problem, SharedState, sse::Frames},
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(ag_ui_run))
}

/// Other fields, `tools` and `state` among them, are accepted and ignored.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AgUiRequest {
    /// Becomes the conversation's id.
    thread_id: String,
    /// Repeated in `RUN_STARTED` and `RUN_FINISHED`.
    run_id: Option<String>,
    #[serde(default)]
    #[schema(value_type = Vec<Object>)]
    messages: Vec<Value>,
    /// Treated as a system message.
    context: Option<Vec<AgUiContext>>,
    /// Its `agent` names an agent from `errand.toml`.
    #[serde(default)]
    forwarded_props: Value,
    resume: Option<Vec<AgUiResume>>,
}

#[derive(Deserialize, ToSchema)]
struct AgUiContext {
    #[serde(default)]
    description: String,
    /// Text, or any other JSON.
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AgUiResume {
    interrupt_id: String,
    /// `resolved`, or `cancelled`, which denies the call.
    status: String,
    /// `{"approved": true}` or `{"approved": false, "reason": "…"}`.
    #[serde(default)]
    payload: Value,
}

impl AgUiResume {
    fn decision(&self) -> Result<(&str, Decision), Problem> {
        let approve = match (&*self.status, self.payload["approved"].as_bool()) {
            ("resolved", Some(true)) if !self.payload["editedArgs"].is_null() => {
                return Err(Problem::invalid_field("A call cannot be edited. Deny it, with the change as the reason."));
            }
            ("resolved", Some(approved)) => approved,
            ("cancelled", _) => false,
            _ => {
                let detail =
                    r#"`resume` takes "cancelled", or "resolved" with the payload {"approved": true or false}."#;
                return Err(Problem::invalid_field(detail));
            }
        };
        Ok((&self.interrupt_id, Decision { approve, reason: self.payload["reason"].as_str().map(str::to_owned) }))
    }
}

/// Run the agent for an AG-UI client, or answer its interrupts
#[utoipa::path(post, path = "/api/ag-ui", tag = "protocols", request_body = AgUiRequest,
    responses((status = 200, description = "AG-UI events", content_type = "text/event-stream")))]
async fn ag_ui_run(
    State(state): State<SharedState>,
    ChatRequest { owner, body: asked, files, links }: ChatRequest<AgUiRequest>,
) -> Result<Response, Problem> {
    let parts = start_or_resume(&state.engine, &owner, &asked, &files).await?;
    let AgUiRequest { thread_id, run_id, mut messages, .. } = asked;
    // The client keeps these two kinds through a snapshot only if the snapshot has none of them.
    messages.retain(|message| message["role"] != "activity" && message["role"] != "reasoning");
    let run = parts.reader.run_id();
    let client_run = run_id.unwrap_or_else(|| run.to_string());
    let encoder = AgUiEncoder { run, thread_id, client_run, messages, draft: None, steps: BTreeMap::new() };
    Ok(super::stream(&state, parts, links, encoder))
}

async fn start_or_resume(
    engine: &Engine,
    owner: &Owner,
    asked: &AgUiRequest,
    files: &ChatFiles,
) -> Result<PartReader, Problem> {
    check_thread("threadId", &asked.thread_id)?;
    let messages = asked.messages.iter().map(|it| (it["role"].as_str().unwrap_or_default(), &it["content"]));
    let mut messages = ClientMessages::read(messages, files);
    let decisions = asked.resume.iter().flatten().map(AgUiResume::decision).collect::<Result<Vec<_>, _>>()?;
    if !decisions.is_empty() {
        let parts = approval::answer(engine, owner, &asked.thread_id, decisions).await?;
        // The client has to settle its interrupts even when the user has moved on to a new message.
        if messages.question().is_none_or(|question| *question == *parts.reader.run().user_input) {
            return Ok(parts);
        }
    }
    for AgUiContext { description, value } in asked.context.iter().flatten() {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        messages.instruct(format!("{description}: {value}"));
    }
    let request = RunRequest {
        conversation_id: Some(asked.thread_id.as_str().into()),
        agent: asked.forwarded_props["agent"].as_str().map(str::to_owned),
        // Applications put what is on the screen there.
        has_outside_text: asked.context.as_ref().is_some_and(|context| !context.is_empty()),
        ..messages.into_request(Origin::AgUi)?
    };
    Ok(PartReader::new(engine.start(owner, request).await?))
}

struct AgUiEncoder {
    run: RunId,
    thread_id: String,
    client_run: String,
    /// The messages that stand. Text is retracted by sending these as a snapshot.
    messages: Vec<Value>,
    /// The id and text of the open message.
    draft: Option<(Uuid, String)>,
    /// The names of the open steps.
    steps: BTreeMap<StepId, String>,
}

impl PartEncoder for AgUiEncoder {
    fn encode(&mut self, part: StreamPart, frames: &mut Frames) -> bool {
        match part {
            StreamPart::Start => frames.json(&json!({
                "type": "RUN_STARTED", "threadId": self.thread_id, "runId": self.client_run,
                "metadata": {"runId": self.run},
            })),
            StreamPart::Thought(text) => reasoning(&text, frames),
            StreamPart::ProviderFailed(failure) => {
                frames.json(&json!({"type": "CUSTOM", "name": "provider_failed", "value": failure}));
            }
            StreamPart::TextStart => {
                let (id, _) = self.draft.insert((Uuid::now_v7(), String::new()));
                frames.json(&json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}));
            }
            StreamPart::Text(piece) => {
                if let Some((id, text)) = &mut self.draft {
                    *text += &piece;
                    frames.json(&json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": piece}));
                }
            }
            StreamPart::TextEnd => {
                let message = self.close_text(frames);
                self.messages.extend(message);
            }
            StreamPart::Retract => {
                self.close_text(frames);
                frames.json(&json!({"type": "MESSAGES_SNAPSHOT", "messages": self.messages}));
            }
            StreamPart::Plan { number, plan } => frames.json(&json!({
                "type": "ACTIVITY_SNAPSHOT", "messageId": format!("plan_{number}_{}", self.run.simple()),
                "activityType": "plan", "content": plan,
            })),
            StreamPart::StepStarted(step) => {
                let name = format!("{}. {}", step.id, headline(&step.description, 120));
                frames.json(&json!({"type": "STEP_STARTED", "stepName": name}));
                self.steps.insert(step.id, name);
            }
            StreamPart::StepFinished(id) => self.close_step(id, frames),
            StreamPart::Call(call) => self.call(&call, frames),
            StreamPart::Result(call) => {
                self.result(&call, frames);
                for file in &call.artifacts {
                    frames.json(&json!({"type": "CUSTOM", "name": "artifact", "value": file}));
                }
            }
            StreamPart::Paused(approvals) => {
                let interrupts: Vec<_> = approvals.iter().map(|(approval, call)| interrupt(approval, call)).collect();
                return self.finish(json!({"type": "interrupt", "interrupts": interrupts}), frames);
            }
            StreamPart::Completed(run) => {
                // An assistant's message can hold only text.
                for part in markdown_list(&run).into_iter().flat_map(StreamPart::whole_text) {
                    self.encode(part, frames);
                }
                return self.finish(json!({"type": "success"}), frames);
            }
            StreamPart::Cancelled => return self.finish(json!({"type": "cancelled"}), frames),
            StreamPart::Failed(problem) => {
                frames.json(&json!({"type": "RUN_ERROR", "message": problem.detail, "code": problem.code}));
                return false;
            }
        }
        true
    }
}

impl AgUiEncoder {
    /// Gives the message as the client now has it.
    fn close_text(&mut self, frames: &mut Frames) -> Option<Value> {
        let (id, text) = self.draft.take()?;
        frames.json(&json!({"type": "TEXT_MESSAGE_END", "messageId": id}));
        Some(json!({"id": id, "role": "assistant", "content": text}))
    }

    fn close_step(&mut self, id: StepId, frames: &mut Frames) {
        if let Some(name) = self.steps.remove(&id) {
            frames.json(&json!({"type": "STEP_FINISHED", "stepName": name}));
        }
    }

    fn call(&mut self, call: &ToolCall, frames: &mut Frames) {
        let (id, arguments) = (call_id(self.run, call), json!(call.arguments).to_string());
        let parent = format!("message_{id}");
        frames.json(
            &json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": call.tool, "parentMessageId": parent}),
        );
        frames.json(&json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments}));
        frames.json(&json!({"type": "TOOL_CALL_END", "toolCallId": id}));
        let call = json!({"id": id, "type": "function", "function": {"name": call.tool, "arguments": arguments}});
        self.messages.push(json!({"id": parent, "role": "assistant", "toolCalls": [call]}));
    }

    fn result(&mut self, call: &ToolCall, frames: &mut Frames) {
        let (call, output) = (call_id(self.run, call), call.output.as_deref().unwrap_or_default());
        let id = format!("result_{call}");
        frames.json(&json!({"type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "content": output}));
        self.messages.push(json!({"id": id, "role": "tool", "toolCallId": call, "content": output}));
    }

    /// The client refuses a run that ends with a step open, even for an interrupt.
    fn finish(&mut self, outcome: Value, frames: &mut Frames) -> bool {
        while let Some(&id) = self.steps.keys().next() {
            self.close_step(id, frames);
        }
        frames.json(
            &json!({"type": "RUN_FINISHED", "threadId": self.thread_id, "runId": self.client_run, "outcome": outcome}),
        );
        false
    }
}

fn reasoning(text: &str, frames: &mut Frames) {
    let id = Uuid::now_v7();
    frames.json(&json!({"type": "REASONING_START", "messageId": id}));
    frames.json(&json!({"type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning"}));
    frames.json(&json!({"type": "REASONING_MESSAGE_CONTENT", "messageId": id, "delta": text}));
    frames.json(&json!({"type": "REASONING_MESSAGE_END", "messageId": id}));
    frames.json(&json!({"type": "REASONING_END", "messageId": id}));
}

fn interrupt(approval: &ApprovalId, call: &ToolCall) -> Value {
    json!({
        "id": approval.to_string(),
        "reason": "tool_call",
        "toolCallId": call_id(approval.run, call),
        "message": format!("Allow the call of {}?", call.tool),
        "responseSchema": {
            "type": "object",
            "required": ["approved"],
            "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
        },
    })
}
