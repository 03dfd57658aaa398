//! The frames of a UI message stream.

use std::mem;

use serde_json::{Value, json};

use crate::{
    domain::{CallStatus, RunId, StopReason, ToolCall},
    http::{
        protocols::{PartEncoder, StreamPart, call_id, done},
        sse::Frames,
    },
};

/// Each stretch of text opens a step, so that `reset-step` takes back that text and no tool call.
pub(super) struct UiMessageEncoder {
    run: RunId,
    has_approvals: bool,
    texts: usize,
    in_step: bool,
}

impl PartEncoder for UiMessageEncoder {
    fn encode(&mut self, part: StreamPart, frames: &mut Frames) -> bool {
        match part {
            StreamPart::Start => {
                frames.json(&json!({"type": "start", "messageId": self.run, "messageMetadata": {"runId": self.run}}));
            }
            StreamPart::Thought(text) => {
                frames.json(&json!({"type": "reasoning-start", "id": "thought"}));
                frames.json(&json!({"type": "reasoning-delta", "id": "thought", "delta": text}));
                frames.json(&json!({"type": "reasoning-end", "id": "thought"}));
            }
            StreamPart::TextStart => {
                self.leave_step(frames);
                (self.texts, self.in_step) = (self.texts + 1, true);
                frames.json(&json!({"type": "start-step"}));
                frames.json(&json!({"type": "text-start", "id": self.text_id()}));
            }
            StreamPart::Text(text) => frames.json(&json!({"type": "text-delta", "id": self.text_id(), "delta": text})),
            StreamPart::TextEnd => frames.json(&json!({"type": "text-end", "id": self.text_id()})),
            StreamPart::Retract => frames.json(&json!({"type": "reset-step"})),
            StreamPart::Plan { number, plan } => {
                frames.json(&json!({"type": "data-plan", "id": format!("plan-{number}"), "data": plan}));
            }
            // No step is opened here: the client looks for answered approvals in the last one only.
            StreamPart::Call(call) => frames.json(&json!({
                "type": "tool-input-available", "toolCallId": call_id(self.run, &call), "toolName": call.tool,
                "input": call.arguments, "providerExecuted": true, "dynamic": true,
            })),
            StreamPart::Result(call) => {
                frames.json(&self.result(&call));
                for file in &call.artifacts {
                    frames.json(&json!({"type": "file", "url": file.url, "mediaType": file.media_type}));
                }
            }
            StreamPart::ProviderFailed(_) | StreamPart::StepStarted(_) | StreamPart::StepFinished(_) => {}
            StreamPart::Paused(_) if !self.has_approvals => {
                let text = "The run is waiting for an approval, which this version of the AI SDK cannot ask for.";
                return self.end(json!({"type": "error", "errorText": text}), frames);
            }
            StreamPart::Paused(approvals) => {
                for (approval, call) in approvals {
                    let (id, call) = (approval.to_string(), call_id(self.run, &call));
                    frames.json(&json!({"type": "tool-approval-request", "approvalId": id, "toolCallId": call}));
                }
                return self.end(json!({"type": "finish", "finishReason": "tool-calls"}), frames);
            }
            StreamPart::Completed(run) => {
                let reason = match run.stop_reason {
                    None | Some(StopReason::Answered) => "stop",
                    Some(StopReason::Refusal) => "content-filter",
                    Some(_) => "length",
                };
                let metadata = json!({"stopReason": run.stop_reason, "usage": run.usage});
                let finish = json!({"type": "finish", "finishReason": reason, "messageMetadata": metadata});
                return self.end(finish, frames);
            }
            StreamPart::Cancelled => {
                return self.end(json!({"type": "abort", "reason": "The run was cancelled."}), frames);
            }
            StreamPart::Failed(problem) => {
                return self.end(json!({"type": "error", "errorText": problem.detail}), frames);
            }
        }
        true
    }
}

impl UiMessageEncoder {
    pub fn new(run: RunId, has_approvals: bool) -> Self {
        Self { run, has_approvals, texts: 0, in_step: false }
    }

    fn text_id(&self) -> String {
        format!("text-{}", self.texts)
    }

    /// Version 5 finds the call only if its result repeats `dynamic`.
    fn result(&self, call: &ToolCall) -> Value {
        let (id, output) = (call_id(self.run, call), call.output.as_deref().unwrap_or_default());
        match call.status {
            CallStatus::Ok => {
                json!({"type": "tool-output-available", "toolCallId": id, "output": output, "dynamic": true})
            }
            CallStatus::Denied if self.has_approvals => json!({"type": "tool-output-denied", "toolCallId": id}),
            _ => json!({"type": "tool-output-error", "toolCallId": id, "errorText": output, "dynamic": true}),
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
        done(frames)
    }
}
