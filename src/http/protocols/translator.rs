//! Translates a run's updates into the parts of one chat message.
//!
//! It keeps what every protocol would otherwise keep for itself: whether text is open, the plan as it stands, and
//! which approvals are awaited.

use std::{collections::HashSet, mem, sync::Arc};

use super::part::{ApprovalId, StreamPart};
use crate::{
    domain::{
        CallStatus, Plan, ResetReason, Run, RunId, RunStatus, Step, StepId, StepStatus, ToolCall, Update, shorten,
    },
    engine::Cursor,
    http::Problem,
};

/// The whole plan is sent again with each change.
const MAX_RESULT_BYTES: usize = 500;

#[derive(Default)]
pub(super) struct PartTranslator {
    run: RunId,
    parts: Vec<StreamPart>,
    started: bool,
    writing: bool,
    plan: Option<Plan>,
    plans: usize,
    awaited: Vec<ToolCall>,
    /// A pause that waits for one of these calls is already over.
    decided: HashSet<Arc<str>>,
    pauses: usize,
    /// The client has everything up to this pause.
    sent_pauses: usize,
}

impl PartTranslator {
    /// For a reader at the start of `run`, however far the run has got.
    pub fn new(run: &Run) -> Self {
        let decided = run.tool_calls.iter().filter(|call| call.status != CallStatus::AwaitingApproval);
        Self { run: run.run_id, decided: decided.map(|call| call.call_id.clone()).collect(), ..Self::default() }
    }

    /// Gives only what follows `pause`, at which the client has decided these calls.
    pub fn after(mut self, pause: usize, decided: impl Iterator<Item = Arc<str>>) -> Self {
        self.decided.extend(decided);
        Self { sent_pauses: pause, ..self }
    }

    pub fn translate(&mut self, updates: Vec<(Cursor, Update)>) -> Vec<StreamPart> {
        // A reader that joins late gets the draft after all the events.
        let is_event = |(_, update): &&(_, _)| !matches!(update, Update::Token { .. } | Update::AnswerReset { .. });
        let parked = matches!(updates.iter().rfind(is_event), Some((_, Update::RunParked)));
        updates.into_iter().for_each(|(_, update)| self.apply(update));
        if parked && !self.awaited.iter().any(|call| self.decided.contains(&call.call_id)) {
            self.retract();
            let approval =
                |call: &ToolCall| ApprovalId { run: self.run, pause: self.pauses, call_id: call.call_id.clone() };
            self.parts
                .push(StreamPart::Paused(self.awaited.iter().map(|call| (approval(call), call.clone())).collect()));
        }
        if !mem::replace(&mut self.started, true) {
            self.parts.insert(0, StreamPart::Start);
        }
        mem::take(&mut self.parts)
    }

    fn apply(&mut self, update: Update) {
        match update {
            Update::RunStarted { .. } | Update::ApprovalDecided { .. } | Update::Reflection { step_id: None, .. } => {}
            Update::Thought { text } => self.parts.push(StreamPart::Thought(text)),
            Update::ProviderFailed(failure) => self.parts.push(StreamPart::ProviderFailed(failure)),
            Update::Token { text } => {
                if !mem::replace(&mut self.writing, true) {
                    self.parts.push(StreamPart::TextStart);
                }
                self.parts.push(StreamPart::Text(text));
            }
            Update::AnswerReset { reason: ResetReason::ToolCall } => self.end_text(),
            Update::AnswerReset { reason: ResetReason::Replaced } => self.retract(),
            // A reader in another process than the driver's may get the calls before the end of their lead-up.
            Update::Plan(plan) => {
                self.end_text();
                (self.plan, self.plans) = (Some(plan), self.plans + 1);
                self.send_plan();
            }
            Update::ToolCall(call) => {
                self.end_text();
                self.parts.push(StreamPart::Call(call));
            }
            Update::StepStarted { step_id, attempt } => {
                let step =
                    self.change_step(step_id, |step| (step.status, step.attempts) = (StepStatus::Running, attempt));
                self.parts.extend(step.filter(|_| attempt == 1).map(StreamPart::StepStarted));
            }
            Update::Reflection { step_id: Some(step_id), review } => {
                self.change_step(step_id, |step| step.reflection = Some(review));
            }
            Update::StepFinished { step_id, status, result } => {
                let result = result.map(|result| shorten(&result, MAX_RESULT_BYTES).into());
                self.change_step(step_id, |step| (step.status, step.result) = (status, result));
                self.parts.push(StreamPart::StepFinished(step_id));
            }
            Update::ApprovalRequired(call) => self.awaited.push(call),
            Update::ToolResult(call) => {
                self.awaited.retain(|awaited| awaited.call_id != call.call_id);
                self.parts.push(StreamPart::Result(call));
            }
            Update::RunParked => self.pause(),
            Update::RunFinished { run } => {
                self.end_text();
                self.parts.push(last_part(run));
            }
        }
    }

    fn end_text(&mut self) {
        if mem::take(&mut self.writing) {
            self.parts.push(StreamPart::TextEnd);
        }
    }

    /// Text that has not left yet is simply never sent.
    fn retract(&mut self) {
        if !mem::take(&mut self.writing) {
            return;
        }
        let start = self.parts.iter().rposition(|part| matches!(part, StreamPart::TextStart));
        self.parts
            .extract_if(start.unwrap_or(0).., |part| matches!(part, StreamPart::TextStart | StreamPart::Text(_)))
            .count();
        self.parts.extend(start.is_none().then_some(StreamPart::Retract));
    }

    fn pause(&mut self) {
        self.end_text();
        self.pauses += 1;
        if self.pauses <= self.sent_pauses {
            let steps = self.plan.iter().flat_map(|plan| &plan.steps);
            let running = steps.filter(|step| step.status == StepStatus::Running);
            self.parts = running.cloned().map(StreamPart::StepStarted).collect();
        }
    }

    fn change_step(&mut self, id: StepId, change: impl FnOnce(&mut Step)) -> Option<Step> {
        let step = self.plan.as_mut()?.steps.iter_mut().find(|step| step.id == id)?;
        change(step);
        let step = step.clone();
        self.send_plan();
        Some(step)
    }

    /// Once for each batch of updates, however many steps it changes.
    fn send_plan(&mut self) {
        let (number, Some(plan)) = (self.plans, self.plan.clone()) else { return };
        match self
            .parts
            .iter_mut()
            .rfind(|part| matches!(part, StreamPart::Plan { number: sent, .. } if *sent == number))
        {
            Some(sent) => *sent = StreamPart::Plan { number, plan },
            None => self.parts.push(StreamPart::Plan { number, plan }),
        }
    }
}

fn last_part(mut run: Box<Run>) -> StreamPart {
    match run.error.take() {
        Some(error) => StreamPart::Failed(Problem::failed_run(run.run_id, error)),
        None if run.status == RunStatus::Cancelled => StreamPart::Cancelled,
        None => StreamPart::Completed(run),
    }
}
