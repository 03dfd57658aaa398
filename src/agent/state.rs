//! What has happened in a run so far. It is folded from events alone, whatever the configuration is today.

use std::sync::Arc;

use serde_json::Value;

use crate::domain::*;

/// A longer result is data, even if it has a member named `error`.
const MAX_ERROR_BYTES: usize = 1000;

#[derive(Default)]
pub struct State {
    pub calls: Vec<Call>,
    pub halt: Option<Halt>,
    pub elapsed_ms: u64,
    pub parked: bool,
    pub usage: Usage,
    pub(super) lead: Thread,
    pub(super) plans: Vec<Vec<StepState>>,
    pub(super) answer_reviewer: Thread,
    pub(super) last_answer: Thread,
    pub(super) output: Thread,
}

/// The model calls of one [`Task`].
#[derive(Default)]
pub(super) struct Thread {
    pub turns: Vec<Turn>,
    pub failure: Option<RunError>,
}

impl Thread {
    /// The latest reply, unless it was sent back.
    pub fn current(&self) -> Option<&Turn> {
        self.turns.last().filter(|turn| turn.sent_back.is_none())
    }

    /// The latest reply, if it stands and calls nothing.
    pub fn answer(&self) -> Option<&Turn> {
        self.current().filter(|turn| turn.reply.calls.is_empty())
    }
}

/// A reply and what came of it.
pub(super) struct Turn {
    pub reply: Arc<Reply>,
    /// Indexes into [`State::calls`]: the reply's own calls in order, or all the calls of its plan.
    pub calls: Vec<usize>,
    pub plan: Option<PlanRef>,
    pub review: Option<Arc<Review>>,
    pub sent_back: Option<Arc<str>>,
}

#[derive(Clone, Copy)]
pub(super) struct PlanRef {
    pub index: usize,
    pub direct: bool,
}

pub(super) struct StepState {
    pub spec: StepSpec,
    pub status: StepStatus,
    pub attempts: Vec<Attempt>,
    pub result: Option<Arc<str>>,
}

impl StepState {
    pub fn is_over(&self) -> bool {
        !matches!(self.status, StepStatus::Pending | StepStatus::Running)
    }

    pub fn calls(&self) -> impl Iterator<Item = usize> {
        self.attempts.iter().flat_map(Attempt::calls)
    }

    pub fn review(&self) -> Option<&Review> {
        self.attempts.last()?.review.as_deref()
    }
}

/// One try at a step: either its planned call, or a tool loop.
#[derive(Default)]
pub(super) struct Attempt {
    pub planned_call: Option<usize>,
    pub executor: Thread,
    pub reviewer: Thread,
    pub review: Option<Arc<Review>>,
}

impl Attempt {
    pub fn calls(&self) -> impl Iterator<Item = usize> {
        self.planned_call.into_iter().chain(self.executor.turns.iter().flat_map(|turn| turn.calls.iter().copied()))
    }
}

pub struct Call {
    pub id: Arc<str>,
    pub tool: Arc<str>,
    pub arguments: Arguments,
    pub phase: Phase,
}

pub enum Phase {
    Requested,
    Suspended(Wait),
    Resolved(Resolution),
    Started,
    Done { result: Arc<CallResult>, was_started: bool },
}

impl Call {
    pub fn result(&self) -> Option<&CallResult> {
        match &self.phase {
            Phase::Done { result, .. } => Some(result),
            _ => None,
        }
    }

    pub fn wait(&self) -> Option<Wait> {
        match self.phase {
            Phase::Suspended(wait) => Some(wait),
            _ => None,
        }
    }

    pub(super) fn status(&self) -> Option<CallStatus> {
        self.result().map(|result| result.status)
    }

    /// Whether it is known not to have worked. Many back ends send `{"error": …}` with a 200.
    pub(super) fn failed(&self) -> bool {
        let is_error = |text: &str| {
            text.len() <= MAX_ERROR_BYTES
                && text.contains("\"error\"")
                && serde_json::from_str(text).is_ok_and(|body: Value| match &body["error"] {
                    Value::String(reason) => !reason.is_empty(),
                    other => other.is_object() || *other == true,
                })
        };
        self.result().is_some_and(|result| match result.status {
            CallStatus::Ok => is_error(result.output.text()),
            status => matches!(status, CallStatus::Error | CallStatus::Rejected),
        })
    }

    pub(super) fn ran_or_was_denied(&self) -> bool {
        self.ran() || self.status() == Some(CallStatus::Denied)
    }

    /// Whether the tool may have done anything.
    pub(super) fn ran(&self) -> bool {
        matches!(&self.phase, Phase::Done { result, was_started: true } if result.status != CallStatus::Rejected)
    }
}

impl State {
    pub fn replay<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut state = Self::default();
        events.into_iter().for_each(|event| state.apply(event));
        state
    }

    pub fn apply(&mut self, event: &Event) {
        self.parked = matches!(event, Event::Parked { .. });
        self.fold(event);
    }

    /// Gives `None` for an event about something that the log does not have, which changes nothing.
    fn fold(&mut self, event: &Event) -> Option<()> {
        match event {
            Event::ModelReplied { task, reply, elapsed_ms } => {
                self.usage += reply.usage;
                self.elapsed_ms = *elapsed_ms;
                let turn = Turn { reply: reply.clone(), calls: Vec::new(), plan: None, review: None, sent_back: None };
                self.thread_mut(*task)?.turns.push(turn);
            }
            Event::ModelFailed { task, error } => self.thread_mut(*task)?.failure = Some(error.clone()),
            Event::SentBack { task, reason } => {
                self.thread_mut(*task)?.turns.last_mut()?.sent_back = Some(reason.clone());
            }
            Event::Planned { steps, direct, .. } => {
                self.lead.turns.last_mut()?.plan = Some(PlanRef { index: self.plans.len(), direct: *direct });
                let pending =
                    |spec| StepState { spec, status: StepStatus::Pending, attempts: Vec::new(), result: None };
                self.plans.push(steps.iter().cloned().map(pending).collect());
            }
            Event::StepStarted { step, .. } => {
                let step = self.step_mut(*step)?;
                step.status = StepStatus::Running;
                step.attempts.push(Attempt::default());
            }
            Event::ToolCalled { call_id, step, tool, arguments } => {
                let index = self.calls.len();
                let (id, tool, arguments) = (call_id.clone(), tool.clone(), arguments.clone());
                self.calls.push(Call { id, tool, arguments, phase: Phase::Requested });
                self.lead.turns.last_mut()?.calls.push(index);
                let attempt = self.attempt_mut((*step)?)?;
                match attempt.executor.turns.last_mut() {
                    Some(turn) => turn.calls.push(index),
                    None => attempt.planned_call = Some(index),
                }
            }
            Event::UsageSpent(usage) => self.usage += *usage,
            Event::CallSuspended { call_id, wait } => *self.phase_mut(call_id)? = Phase::Suspended(*wait),
            Event::CallResolved { call_id, resolution, .. } => {
                *self.phase_mut(call_id)? = Phase::Resolved(resolution.clone())
            }
            Event::ToolStarted { call_id } => *self.phase_mut(call_id)? = Phase::Started,
            Event::ToolFinished { call_id, result } => {
                self.usage += result.usage;
                let phase = self.phase_mut(call_id)?;
                *phase = Phase::Done {
                    result: result.clone(),
                    was_started: matches!(phase, Phase::Started | Phase::Resolved(Resolution::Result(_))),
                };
            }
            Event::Reflected { step: Some(step), review } => self.attempt_mut(*step)?.review = Some(review.clone()),
            Event::Reflected { step: None, review } => {
                self.answer_reviewer = Thread::default();
                self.lead.turns.last_mut()?.review = Some(review.clone());
            }
            Event::StepFinished { step, status, result } => {
                let step = self.step_mut(*step)?;
                (step.status, step.result) = (*status, result.clone());
            }
            Event::Halted(halt) => self.halt = Some(halt.clone()),
            Event::Parked { elapsed_ms } | Event::RunFinished { elapsed_ms, .. } => self.elapsed_ms = *elapsed_ms,
            Event::RunStarted { .. } | Event::Thought { .. } | Event::ProviderFailed(_) => {}
        }
        Some(())
    }

    /// What the lead wrote beside its calls. A client that streams keeps this as the start of the answer.
    pub fn words_before_calls(&self) -> String {
        self.lead.turns.iter().filter(|turn| !turn.reply.calls.is_empty()).map(|turn| &*turn.reply.text).collect()
    }

    /// The steps of the latest plan.
    pub(super) fn steps(&self) -> &[StepState] {
        self.plans.last().map_or(&[], Vec::as_slice)
    }

    /// The tool that the plan names for a step.
    pub fn planned_tool(&self, step: StepId) -> Option<Arc<str>> {
        self.step(step)?.spec.tool.clone()
    }

    pub(super) fn step(&self, id: StepId) -> Option<&StepState> {
        self.steps().iter().find(|step| step.spec.id == id)
    }

    fn step_mut(&mut self, id: StepId) -> Option<&mut StepState> {
        self.plans.last_mut()?.iter_mut().find(|step| step.spec.id == id)
    }

    fn attempt_mut(&mut self, step: StepId) -> Option<&mut Attempt> {
        self.step_mut(step)?.attempts.last_mut()
    }

    fn phase_mut(&mut self, call_id: &str) -> Option<&mut Phase> {
        self.calls.iter_mut().rfind(|call| *call.id == *call_id).map(|call| &mut call.phase)
    }

    fn thread_mut(&mut self, task: Task) -> Option<&mut Thread> {
        Some(match task {
            Task::Lead => &mut self.lead,
            Task::Step(step) => &mut self.attempt_mut(step)?.executor,
            Task::ReviewStep(step) => &mut self.attempt_mut(step)?.reviewer,
            Task::ReviewAnswer => &mut self.answer_reviewer,
            Task::LastAnswer => &mut self.last_answer,
            Task::Output => &mut self.output,
        })
    }

    /// How many of `thread`'s turns, up to the one at `last`, made the same call as `call` with the same result.
    pub(super) fn repeats(&self, thread: &Thread, last: usize, call: usize) -> usize {
        let call = &self.calls[call];
        let output = |call: &'_ Call| call.result().map(|result| result.output.clone());
        let same = |&other: &usize| {
            let other = &self.calls[other];
            other.tool == call.tool && other.arguments == call.arguments && output(other) == output(call)
        };
        1 + thread.turns[..last].iter().filter(|turn| turn.calls.iter().any(same)).count()
    }
}
