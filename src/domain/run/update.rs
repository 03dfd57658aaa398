//! What readers of a run are told: the public face of its events, and the answer as it is written.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::*;

/// The `data` of a server-sent event. Its `type` repeats the event's name.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Update {
    RunStarted {
        #[schema(value_type = String, format = Uuid)]
        run_id: RunId,
        conversation_id: Arc<str>,
        agent: Arc<str>,
    },
    /// Reasoning that is not the answer.
    Thought {
        text: Arc<str>,
    },
    Plan(Plan),
    StepStarted {
        step_id: i64,
        attempt: u32,
    },
    Reflection {
        /// Null for a review of the answer.
        step_id: Option<i64>,
        #[serde(flatten)]
        review: Arc<Review>,
    },
    StepFinished {
        step_id: i64,
        status: StepStatus,
        result: Option<Arc<str>>,
    },
    ToolCall(ToolCall),
    ApprovalRequired(ToolCall),
    /// A call that was awaiting an approval no longer is.
    ApprovalDecided {
        call_id: Arc<str>,
        approve: bool,
        /// The owner or the admin who decided. Null if a new message denied the call.
        by: Option<String>,
    },
    ToolResult(ToolCall),
    ProviderFailed(ProviderFailure),
    /// The run does nothing more until a suspended call is resolved.
    RunParked,
    /// The next piece of the answer.
    Token {
        text: String,
    },
    /// Discard the answer text so far.
    AnswerReset {
        reason: ResetReason,
    },
    /// Always last, exactly once.
    RunFinished {
        run: Box<Run>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResetReason {
    /// The text led up to a tool call, or was an answer that left the job unfinished.
    ToolCall,
    /// The text is void: a provider failed half-way, or the answer is being written again.
    Replaced,
}

impl Update {
    /// What readers are told of `event`, if anything. `run` has had at least that event applied.
    pub fn of(event: &Event, run: &Run) -> Option<Self> {
        let unfinished = |call_id: &str, status| {
            let call = run.call(call_id)?.clone();
            let approver = call.approver.filter(|_| status == CallStatus::AwaitingApproval);
            Some(ToolCall { status, output: None, artifacts: Vec::new(), approver, decided_by: None, ..call })
        };
        Some(match event {
            Event::RunStarted { conversation_id, .. } => Self::RunStarted {
                run_id: run.run_id,
                conversation_id: conversation_id.clone(),
                agent: run.agent.clone(),
            },
            Event::Thought { text } => Self::Thought { text: text.clone() },
            Event::ProviderFailed(failure) => Self::ProviderFailed(failure.clone()),
            Event::Planned { goal, summary, steps, .. } => Self::Plan(Plan::pending(goal, summary, steps)),
            Event::StepStarted { step, attempt } => Self::StepStarted { step_id: *step, attempt: *attempt },
            Event::Reflected { step, review } => Self::Reflection { step_id: *step, review: review.clone() },
            Event::StepFinished { step, status, result } => {
                Self::StepFinished { step_id: *step, status: *status, result: result.clone() }
            }
            Event::ToolCalled { call_id, .. } => Self::ToolCall(unfinished(call_id, CallStatus::Pending)?),
            Event::CallSuspended { call_id, wait: Wait::Approval { .. } } => {
                Self::ApprovalRequired(unfinished(call_id, CallStatus::AwaitingApproval)?)
            }
            Event::CallResolved { call_id, resolution: Resolution::Decision(decision), by } => {
                let by = by.as_ref().and_then(Actor::name);
                Self::ApprovalDecided { call_id: call_id.clone(), approve: decision.approve, by }
            }
            Event::ToolFinished { call_id, .. } => Self::ToolResult(run.call(call_id)?.clone()),
            Event::Parked { .. } => Self::RunParked,
            Event::RunFinished { .. } => Self::RunFinished { run: Box::new(run.clone()) },
            Event::ModelReplied { .. }
            | Event::ModelFailed { .. }
            | Event::SentBack { .. }
            | Event::UsageSpent(_)
            | Event::CallSuspended { .. }
            | Event::CallResolved { .. }
            | Event::ToolStarted { .. }
            | Event::Halted(_) => return None,
        })
    }

    pub fn name(&self) -> &'static str {
        self.into()
    }
}
