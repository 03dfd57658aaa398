//! The stored log of a run. Token deltas are not in it: they are provisional, and only relayed.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::*;

/// Written beside every stored event. Raise it when older logs need converting as they are read.
pub const EVENT_FORMAT: i64 = 2;

/// A fact about a run. Step ids refer to the latest plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        conversation_id: Arc<str>,
        request: Arc<RunRequest>,
        at: Timestamp,
        /// Format 1 did not record it.
        origin: Option<Origin>,
    },
    Thought {
        text: Arc<str>,
    },
    ProviderFailed(ProviderFailure),
    ModelReplied {
        task: Task,
        reply: Arc<Reply>,
        elapsed_ms: u64,
    },
    /// No provider gave a reply.
    ModelFailed {
        task: Task,
        error: RunError,
    },
    /// What a model call used that failed or was stopped, and so has no reply to say so.
    UsageSpent(Usage),
    /// The task's latest reply was not usable, and the model is told why.
    SentBack {
        task: Task,
        reason: Arc<str>,
    },
    /// `direct` plans are the planner's own tool calls, one step for each.
    Planned {
        goal: Arc<str>,
        summary: Arc<str>,
        steps: Vec<StepSpec>,
        direct: bool,
    },
    StepStarted {
        step: StepId,
        attempt: u32,
    },
    ToolCalled {
        call_id: Arc<str>,
        step: Option<StepId>,
        tool: Arc<str>,
        arguments: Arguments,
    },
    CallSuspended {
        call_id: Arc<str>,
        wait: Wait,
    },
    CallResolved {
        call_id: Arc<str>,
        resolution: Resolution,
        /// Format 1 did not record it.
        by: Option<Actor>,
    },
    ToolStarted {
        call_id: Arc<str>,
    },
    ToolFinished {
        call_id: Arc<str>,
        result: Arc<CallResult>,
    },
    /// Without a step, it is the answer that was reviewed.
    Reflected {
        step: Option<StepId>,
        review: Arc<Review>,
    },
    StepFinished {
        step: StepId,
        status: StepStatus,
        result: Option<Arc<str>>,
    },
    /// Only suspended calls are left to wait for, so no process drives the run.
    Parked {
        elapsed_ms: u64,
    },
    /// No new work starts, and the run winds up.
    Halted(Halt),
    RunFinished {
        outcome: Outcome,
        elapsed_ms: u64,
    },
}

/// What a model call is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Task {
    /// The loop that answers the user: the planner, or the whole of a `react` run.
    Lead,
    Step(StepId),
    ReviewStep(StepId),
    ReviewAnswer,
    /// The best answer from what is known, once a limit is reached.
    LastAnswer,
    /// The answer restated to fit `output_schema`.
    Output,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    Limit(StopReason),
    Cancelled { partial_answer: Option<Arc<str>> },
    Failed(RunError),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed { answer: Arc<str>, stop_reason: StopReason, output: Option<Value> },
    Cancelled { partial_answer: Option<Arc<str>> },
    Failed(RunError),
}

impl Outcome {
    pub fn status(&self) -> RunStatus {
        match self {
            Self::Completed { .. } => RunStatus::Completed,
            Self::Cancelled { .. } => RunStatus::Cancelled,
            Self::Failed(_) => RunStatus::Failed,
        }
    }

    pub fn answer(&self) -> Option<&Arc<str>> {
        match self {
            Self::Completed { answer, .. } => Some(answer),
            Self::Cancelled { partial_answer } => partial_answer.as_ref(),
            Self::Failed(_) => None,
        }
    }
}
