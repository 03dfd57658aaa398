//! A run: what is asked of it, the events in its log, and the [`Run`] that callers see, which is a fold over them.

mod event;
mod plan;
mod request;
mod stubs;
mod tool_call;
mod update;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub use self::{event::*, plan::*, request::*, stubs::*, tool_call::*, update::*};
use super::{DEFAULT_AGENT, DocumentSource, ProviderFailure, RunId, StepId, Usage};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Run {
    #[schema(value_type = String, format = Uuid)]
    pub run_id: RunId,
    pub conversation_id: Arc<str>,
    pub agent: Arc<str>,
    pub origin: Option<Origin>,
    /// The run whose call this one answers.
    #[schema(value_type = Option<String>, format = Uuid)]
    pub parent_run_id: Option<RunId>,
    pub user_input: Arc<str>,
    pub status: RunStatus,
    pub stop_reason: Option<StopReason>,
    pub answer: Option<Arc<str>>,
    /// Whether `answer` is only what had been written when the run was cancelled.
    pub partial: bool,
    /// The value that satisfies `output_schema`.
    pub output: Option<Value>,
    pub provider: Option<Arc<str>>,
    pub model: Option<Arc<str>>,
    pub plans: Vec<Plan>,
    pub tool_calls: Vec<ToolCall>,
    /// The documents that its searches of collections gave it.
    #[serde(default)]
    #[schema(required)]
    pub sources: Vec<DocumentSource>,
    pub usage: Usage,
    pub error: Option<RunError>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// Time spent working, without waits in the queue or for approval.
    pub elapsed_ms: u64,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunStatus {
    Queued,
    #[default]
    Running,
    AwaitingApproval,
    /// It waits for the result of a suspended call.
    Suspended,
    Completed,
    Failed,
    Cancelled,
}

impl RunStatus {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }

    /// Whether only suspended calls are left, so that no process drives the run.
    pub fn is_parked(self) -> bool {
        matches!(self, Self::AwaitingApproval | Self::Suspended)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Answered,
    StepLimit,
    TokenBudget,
    Deadline,
    Length,
    Refusal,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunError {
    pub code: RunErrorCode,
    /// The cause, and how to mend it. A caller with a JWT is never given a provider's own words.
    pub detail: String,
    /// One for each provider that was tried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<ProviderFailure>,
}

impl RunError {
    pub fn new(code: RunErrorCode, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), attempts: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunErrorCode {
    ProvidersUnavailable,
    /// No reply satisfied `output_schema`.
    OutputInvalid,
    /// The run's agent was removed from the configuration while the run waited.
    AgentUnavailable,
    /// Every process that took the run over died.
    TooManyTakeovers,
    /// The run's log holds something that this version cannot read.
    RunUnreadable,
    /// The owner reached a daily cap before the run's next model call.
    BudgetExceeded,
}

impl Run {
    pub fn replay<'a>(run_id: RunId, events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut run = Self { run_id, ..Self::default() };
        events.into_iter().for_each(|event| run.apply(event));
        run
    }

    /// The files that its tools made, without those that a later call replaced.
    pub fn artifacts(&self) -> Vec<&ArtifactRef> {
        super::last_of_each(self.tool_calls.iter().flat_map(|call| &call.artifacts).collect(), |artifact| {
            artifact.name.clone()
        })
    }

    pub fn call(&self, call_id: &str) -> Option<&ToolCall> {
        self.tool_calls.iter().rfind(|call| *call.call_id == *call_id)
    }

    pub fn apply(&mut self, event: &Event) {
        self.status = RunStatus::Running;
        self.fold(event);
    }

    /// Gives `None` for an event about a step or a call that the log does not have.
    fn fold(&mut self, event: &Event) -> Option<()> {
        match event {
            Event::RunStarted { conversation_id, request, at, origin } => {
                (self.origin, self.parent_run_id) = (*origin, request.parent.as_ref().map(|parent| parent.run_id));
                self.conversation_id = conversation_id.clone();
                self.user_input = request.user_input.text().clone();
                self.agent = request.agent.as_deref().unwrap_or(DEFAULT_AGENT).into();
                self.created_at = *at;
            }
            Event::ModelReplied { task, reply, elapsed_ms } => {
                if !matches!(task, Task::ReviewStep(_) | Task::ReviewAnswer) {
                    (self.provider, self.model) = (Some(reply.provider.clone()), Some(reply.model.clone()));
                }
                self.usage += reply.usage;
                self.elapsed_ms = *elapsed_ms;
            }
            Event::Planned { goal, summary, steps, .. } => self.plans.push(Plan::pending(goal, summary, steps)),
            Event::StepStarted { step, attempt } => {
                let step = self.step_mut(*step)?;
                (step.status, step.attempts) = (StepStatus::Running, *attempt);
            }
            Event::Reflected { step, review } => self.step_mut((*step)?)?.reflection = Some(review.clone()),
            Event::StepFinished { step, status, result } => {
                let step = self.step_mut(*step)?;
                (step.status, step.result) = (*status, result.clone());
            }
            Event::ToolCalled { call_id, step, tool, arguments } => self.tool_calls.push(ToolCall {
                call_id: call_id.clone(),
                step_id: *step,
                tool: tool.clone(),
                arguments: arguments.clone(),
                status: CallStatus::Pending,
                output: None,
                artifacts: Vec::new(),
                may_have_happened: false,
                approver: None,
                decided_by: None,
            }),
            Event::CallSuspended { call_id, wait: Wait::Approval { may_have_happened, approver } } => {
                let call = self.call_mut(call_id)?;
                (call.status, call.may_have_happened) = (CallStatus::AwaitingApproval, *may_have_happened);
                call.approver = Some(*approver);
            }
            Event::CallSuspended { call_id, .. } => self.call_mut(call_id)?.status = CallStatus::Suspended,
            Event::CallResolved { call_id, resolution: Resolution::Decision(_), by } => {
                let call = self.call_mut(call_id)?;
                (call.status, call.decided_by) = (CallStatus::Pending, by.as_ref().and_then(Actor::name));
            }
            Event::CallResolved { call_id, .. } => self.call_mut(call_id)?.status = CallStatus::Pending,
            Event::ToolFinished { call_id, result } => {
                self.usage += result.usage;
                for source in &result.sources {
                    if !self.sources.contains(source) {
                        self.sources.push(source.clone());
                    }
                }
                let call = self.call_mut(call_id)?;
                (call.status, call.output) = (result.status, Some(result.output.text().clone()));
                call.artifacts = result.output.files().map(ArtifactRef::from).collect();
            }
            Event::UsageSpent(usage) => self.usage += *usage,
            Event::Parked { elapsed_ms } => {
                let needs_approval = self.tool_calls.iter().any(|call| call.status == CallStatus::AwaitingApproval);
                self.status = if needs_approval { RunStatus::AwaitingApproval } else { RunStatus::Suspended };
                self.elapsed_ms = *elapsed_ms;
            }
            Event::RunFinished { outcome, elapsed_ms } => {
                (self.status, self.answer, self.elapsed_ms) =
                    (outcome.status(), outcome.answer().cloned(), *elapsed_ms);
                match outcome {
                    Outcome::Completed { stop_reason, output, .. } => {
                        (self.stop_reason, self.output) = (Some(*stop_reason), output.clone());
                    }
                    Outcome::Cancelled { partial_answer } => self.partial = partial_answer.is_some(),
                    Outcome::Failed(error) => self.error = Some(error.clone()),
                }
            }
            Event::Thought { .. }
            | Event::ProviderFailed(_)
            | Event::ModelFailed { .. }
            | Event::SentBack { .. }
            | Event::ToolStarted { .. }
            | Event::Halted(_) => {}
        }
        Some(())
    }

    fn step_mut(&mut self, id: StepId) -> Option<&mut Step> {
        self.plans.last_mut()?.steps.iter_mut().find(|step| step.id == id)
    }

    fn call_mut(&mut self, id: &str) -> Option<&mut ToolCall> {
        self.tool_calls.iter_mut().rfind(|call| *call.call_id == *id)
    }
}
