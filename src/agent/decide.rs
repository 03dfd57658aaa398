//! What happens next in a run, and the tool loop that the planner, a step and a `react` run all share.
//!
//! Deciding walks the state from the top. The first thing that can be recorded ends the walk, and the driver
//! applies it and asks again. A walk that records nothing has collected all the work that should be under way.

use std::ops::ControlFlow::{self, Break, Continue};

use super::{
    RunContext, State,
    planner::MAX_PLAN_STEPS,
    state::{Thread, Turn},
};
use crate::domain::{Event, Halt, Mode, StepId, StopReason, Task};

/// The same call with the same result, this many times, ends a loop.
pub(super) const MAX_REPEATS: usize = 3;

#[derive(Debug, PartialEq)]
pub enum Next {
    Record(Event),
    /// Everything that should be running now. Nothing at all means that only suspended calls are left.
    Perform(Vec<Work>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Work {
    AskModel(Task),
    /// An index into [`State::calls`].
    RunTool(usize),
    /// Wait until this call's tool is registered, or is known not to exist.
    AwaitTool(usize),
    /// The same for the tool that the plan names for this step.
    AwaitStepTool(StepId),
}

pub fn next(context: &RunContext, state: &State) -> Next {
    let mut walk = Walk { context, state, work: Vec::new() };
    let flow = match &state.halt {
        Some(halt) => walk.wind_up(halt),
        None => walk.lead(),
    };
    match flow {
        Break(event) => Next::Record(event),
        Continue(()) => Next::Perform(walk.work),
    }
}

/// `Break` holds the event to record.
pub(super) type Flow<T = ()> = ControlFlow<Event, T>;

pub(super) struct Walk<'a> {
    pub context: &'a RunContext,
    pub state: &'a State,
    pub work: Vec<Work>,
}

pub(super) enum Loop<'a> {
    Busy,
    Answered(&'a Turn),
    /// Out of turns, or going round in circles.
    Exhausted,
}

impl<'a> Walk<'a> {
    fn lead(&mut self) -> Flow {
        if let Some(answer) = self.unimproved_answer() {
            return self.conclude(answer, StopReason::Answered);
        }
        match self.tool_loop(None, &self.state.lead)? {
            Loop::Busy => Continue(()),
            Loop::Answered(turn) => self.answer(turn),
            Loop::Exhausted => Break(Event::Halted(Halt::Limit(StopReason::StepLimit))),
        }
    }

    /// Ask the model, run what it calls, and ask again until it answers.
    pub(super) fn tool_loop(&mut self, step: Option<StepId>, thread: &'a Thread) -> Flow<Loop<'a>> {
        let task = step.map_or(Task::Lead, Task::Step);
        if let Some(error) = &thread.failure {
            return Break(Event::Halted(Halt::Failed(error.clone())));
        }
        if let Some(turn) = thread.current() {
            let planning = step.is_none() && self.context.mode == Mode::Plan && turn.calls.is_empty();
            let done = match turn.reply.calls.len() {
                0 => return Continue(Loop::Answered(turn)),
                count if count > MAX_PLAN_STEPS => {
                    return send_back(task, format!("Nothing was run. Make at most {MAX_PLAN_STEPS} calls at once."));
                }
                _ if planning || turn.plan.is_some() => self.plan(turn)?,
                _ => self.round(step, turn)?,
            };
            if !done {
                return Continue(Loop::Busy);
            }
            if self.is_circling(thread) {
                return Continue(Loop::Exhausted);
            }
        }
        if thread.turns.len() >= self.context.max_steps {
            return Continue(Loop::Exhausted);
        }
        self.ask(task)?;
        Continue(Loop::Busy)
    }

    /// Runs a reply's calls side by side. Gives whether all have ended.
    fn round(&mut self, step: Option<StepId>, turn: &Turn) -> Flow<bool> {
        if let Some(asked) = turn.reply.calls.get(turn.calls.len()) {
            return self.call(step, asked.tool.clone(), asked.arguments.clone());
        }
        let mut done = true;
        for (&call, asked) in turn.calls.iter().zip(&turn.reply.calls) {
            done &= self.gate(call, asked.fault.as_ref())?.is_some();
        }
        Continue(done)
    }

    /// Whether the latest turn learned nothing that two earlier ones had not.
    fn is_circling(&self, thread: &Thread) -> bool {
        let last = thread.turns.len() - 1;
        let calls = &thread.turns[last].calls;
        !calls.is_empty() && calls.iter().all(|&call| self.state.repeats(thread, last, call) >= MAX_REPEATS)
    }

    pub(super) fn ask(&mut self, task: Task) -> Flow {
        if self.state.usage.tokens() >= self.context.agent.token_budget {
            return Break(Event::Halted(Halt::Limit(StopReason::TokenBudget)));
        }
        self.perform(Work::AskModel(task))
    }

    /// Notes work that should be under way. Nothing has come of it yet.
    pub(super) fn perform<T: Default>(&mut self, work: Work) -> Flow<T> {
        self.work.push(work);
        Continue(T::default())
    }
}

pub(super) fn send_back<T>(task: Task, reason: impl Into<std::sync::Arc<str>>) -> Flow<T> {
    Break(Event::SentBack { task, reason: reason.into() })
}
