//! Reads a run as the parts of one chat message.
//!
//! It keeps what every protocol would otherwise keep for itself: whether text is open, the plan as it stands, and
//! which approvals are awaited.

use std::{collections::HashSet, mem, sync::Arc};

use super::part::{ApprovalId, StreamPart};
use crate::{
    domain::{
        Approver, CallStatus, Plan, ResetReason, Run, RunStatus, Step, StepId, StepStatus, ToolCall, Update, shorten,
    },
    engine::{EngineError, Reader},
    http::{Problem, links::FileLinks},
};

/// The whole plan is sent again with each change.
const MAX_RESULT_BYTES: usize = 500;

pub(super) struct PartReader {
    pub reader: Reader,
    state: Translation,
}

#[derive(Default)]
struct Translation {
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

impl PartReader {
    /// `reader` is at the start of its run, however far the run has got.
    pub fn new(reader: Reader) -> Self {
        let decided = reader.run().tool_calls.into_iter().filter(|call| call.status != CallStatus::AwaitingApproval);
        Self {
            reader,
            state: Translation { decided: decided.map(|call| call.call_id).collect(), ..Default::default() },
        }
    }

    /// Gives only what follows `pause`, at which the client has decided these calls.
    pub fn after(mut self, pause: usize, decided: impl Iterator<Item = Arc<str>>) -> Self {
        self.state.decided.extend(decided);
        self.state.sent_pauses = pause;
        self
    }

    /// All that has happened since the last call.
    pub async fn next(&mut self, links: &FileLinks) -> Vec<StreamPart> {
        let (run, state) = (self.reader.run_id(), &mut self.state);
        // Every stock client takes a stream that merely closes for a success.
        let Some(updates) = self.reader.next().await else {
            return vec![StreamPart::Failed(EngineError::Detached(run).into())];
        };
        // A reader that joins late gets the draft after all the events.
        let is_event = |(_, update): &&(_, _)| !matches!(update, Update::Token { .. } | Update::AnswerReset { .. });
        let parked = matches!(updates.iter().rfind(is_event), Some((_, Update::RunParked)));
        updates.into_iter().for_each(|(_, update)| state.apply(update));
        // The client is not asked what only an admin decides. Its stream stays open for the answer.
        let is_clients = |call: &&ToolCall| call.approver != Some(Approver::Admin);
        let waits_for_admin = !state.awaited.is_empty() && !state.awaited.iter().any(|call| is_clients(&call));
        if parked && !waits_for_admin && !state.awaited.iter().any(|call| state.decided.contains(&call.call_id)) {
            state.retract();
            let approval = |call: &ToolCall| ApprovalId { run, pause: state.pauses, call_id: call.call_id.clone() };
            let approvals =
                state.awaited.iter().filter(is_clients).map(|call| (approval(call), call.clone())).collect();
            state.parts.push(StreamPart::Paused(approvals));
        }
        if !mem::replace(&mut state.started, true) {
            state.parts.insert(0, StreamPart::Start);
        }
        for part in &mut state.parts {
            match part {
                StreamPart::Result(call) => links.add_to(call),
                StreamPart::Completed(run) => run.tool_calls.iter_mut().for_each(|call| links.add_to(call)),
                _ => {}
            }
        }
        mem::take(&mut state.parts)
    }
}

impl Translation {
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
        let is_text = |part: &mut _| matches!(part, StreamPart::TextStart | StreamPart::Text(_));
        self.parts.extract_if(start.unwrap_or(0).., is_text).count();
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
        let is_same = |part: &&mut _| matches!(part, StreamPart::Plan { number: sent, .. } if *sent == number);
        match self.parts.iter_mut().rfind(is_same) {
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
