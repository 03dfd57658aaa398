//! A run's updates, retold as the parts of one chat message.
//!
//! It keeps what every protocol would otherwise keep for itself: whether text is open, the plan as it stands, and
//! which approvals are awaited.

use std::{collections::HashSet, mem, sync::Arc};

use super::approval::Ticket;
use crate::{
    domain::{
        CallStatus, Plan, ProviderFailure, ResetReason, Run, RunId, RunStatus, Step, StepId, StepStatus, ToolCall,
        Update, shorten,
    },
    engine::Cursor,
    http::Problem,
};

/// The whole plan is sent again with each change.
const MAX_RESULT_BYTES: usize = 500;

/// `Start` comes first, and one of the last four comes last. Each stretch of text is ended or retracted before them.
pub(super) enum Part {
    Start,
    Thought(Arc<str>),
    ProviderFailed(ProviderFailure),
    TextStart,
    Text(String),
    /// The text stands: it is the answer, or led up to a tool call.
    TextEnd,
    /// The text since `TextStart` is void.
    Retract,
    /// The run's `number`th plan, whenever it has changed.
    Plan {
        number: usize,
        plan: Plan,
    },
    StepStarted(Step),
    StepFinished(StepId),
    Call(ToolCall),
    Result(ToolCall),
    Paused(Vec<(Ticket, ToolCall)>),
    Completed(Box<Run>),
    Cancelled,
    Failed(Problem),
}

#[derive(Default)]
pub(super) struct Narrator {
    run: RunId,
    parts: Vec<Part>,
    started: bool,
    writing: bool,
    plan: Option<Plan>,
    plans: usize,
    awaited: Vec<ToolCall>,
    /// A pause that waits for one of these calls is already over.
    decided: HashSet<Arc<str>>,
    pauses: usize,
    /// The client has everything up to this pause.
    told_pauses: usize,
}

impl Narrator {
    /// For a reader at the start of `run`, however far the run has got.
    pub fn joining(run: &Run) -> Self {
        let decided = run.tool_calls.iter().filter(|call| call.status != CallStatus::AwaitingApproval);
        Self { run: run.run_id, decided: decided.map(|call| call.call_id.clone()).collect(), ..Self::default() }
    }

    /// Tells only what follows `pause`, at which the client has decided these calls.
    pub fn after(mut self, pause: usize, decided: impl Iterator<Item = Arc<str>>) -> Self {
        self.decided.extend(decided);
        Self { told_pauses: pause, ..self }
    }

    pub fn tell(&mut self, updates: Vec<(Cursor, Update)>) -> Vec<Part> {
        // A reader that joins late gets the draft after all the events.
        let is_event = |(_, update): &&(_, _)| !matches!(update, Update::Token { .. } | Update::AnswerReset { .. });
        let parked = matches!(updates.iter().rfind(is_event), Some((_, Update::RunParked)));
        updates.into_iter().for_each(|(_, update)| self.hear(update));
        if parked && !self.awaited.iter().any(|call| self.decided.contains(&call.call_id)) {
            self.retract();
            let ticket = |call: &ToolCall| Ticket { run: self.run, pause: self.pauses, call_id: call.call_id.clone() };
            self.parts.push(Part::Paused(self.awaited.iter().map(|call| (ticket(call), call.clone())).collect()));
        }
        if !mem::replace(&mut self.started, true) {
            self.parts.insert(0, Part::Start);
        }
        mem::take(&mut self.parts)
    }

    fn hear(&mut self, update: Update) {
        match update {
            Update::RunStarted { .. } | Update::ApprovalDecided { .. } | Update::Reflection { step_id: None, .. } => {}
            Update::Thought { text } => self.parts.push(Part::Thought(text)),
            Update::ProviderFailed(failure) => self.parts.push(Part::ProviderFailed(failure)),
            Update::Token { text } => {
                if !mem::replace(&mut self.writing, true) {
                    self.parts.push(Part::TextStart);
                }
                self.parts.push(Part::Text(text));
            }
            Update::AnswerReset { reason: ResetReason::ToolCall } => self.end_text(),
            Update::AnswerReset { reason: ResetReason::Replaced } => self.retract(),
            // A reader in another process than the driver's may hear of the calls before the end of their lead-up.
            Update::Plan(plan) => {
                self.end_text();
                (self.plan, self.plans) = (Some(plan), self.plans + 1);
                self.tell_plan();
            }
            Update::ToolCall(call) => {
                self.end_text();
                self.parts.push(Part::Call(call));
            }
            Update::StepStarted { step_id, attempt } => {
                let step =
                    self.change_step(step_id, |step| (step.status, step.attempts) = (StepStatus::Running, attempt));
                self.parts.extend(step.filter(|_| attempt == 1).map(Part::StepStarted));
            }
            Update::Reflection { step_id: Some(step_id), review } => {
                self.change_step(step_id, |step| step.reflection = Some(review));
            }
            Update::StepFinished { step_id, status, result } => {
                let result = result.map(|result| shorten(&result, MAX_RESULT_BYTES).into());
                self.change_step(step_id, |step| (step.status, step.result) = (status, result));
                self.parts.push(Part::StepFinished(step_id));
            }
            Update::ApprovalRequired(call) => self.awaited.push(call),
            Update::ToolResult(call) => {
                self.awaited.retain(|awaited| awaited.call_id != call.call_id);
                self.parts.push(Part::Result(call));
            }
            Update::RunParked => self.pause(),
            Update::RunFinished { run } => {
                self.end_text();
                self.parts.push(ending(run));
            }
        }
    }

    fn end_text(&mut self) {
        if mem::take(&mut self.writing) {
            self.parts.push(Part::TextEnd);
        }
    }

    /// Text that has not left yet is simply never sent.
    fn retract(&mut self) {
        if !mem::take(&mut self.writing) {
            return;
        }
        let start = self.parts.iter().rposition(|part| matches!(part, Part::TextStart));
        self.parts.extract_if(start.unwrap_or(0).., |part| matches!(part, Part::TextStart | Part::Text(_))).count();
        self.parts.extend(start.is_none().then_some(Part::Retract));
    }

    fn pause(&mut self) {
        self.end_text();
        self.pauses += 1;
        if self.pauses <= self.told_pauses {
            let steps = self.plan.iter().flat_map(|plan| &plan.steps);
            let running = steps.filter(|step| step.status == StepStatus::Running);
            self.parts = running.cloned().map(Part::StepStarted).collect();
        }
    }

    fn change_step(&mut self, id: StepId, change: impl FnOnce(&mut Step)) -> Option<Step> {
        let step = self.plan.as_mut()?.steps.iter_mut().find(|step| step.id == id)?;
        change(step);
        let step = step.clone();
        self.tell_plan();
        Some(step)
    }

    /// Once for each batch of updates, however many steps it changes.
    fn tell_plan(&mut self) {
        let (number, Some(plan)) = (self.plans, self.plan.clone()) else { return };
        match self.parts.iter_mut().rfind(|part| matches!(part, Part::Plan { number: told, .. } if *told == number)) {
            Some(told) => *told = Part::Plan { number, plan },
            None => self.parts.push(Part::Plan { number, plan }),
        }
    }
}

fn ending(mut run: Box<Run>) -> Part {
    match run.error.take() {
        Some(error) => Part::Failed(Problem::failed_run(run.run_id, error)),
        None if run.status == RunStatus::Cancelled => Part::Cancelled,
        None => Part::Completed(run),
    }
}
