//! Turns the planner's calls into a plan, and runs each step as soon as those before it have passed.

mod plan;
mod references;

use std::ops::ControlFlow::{Break, Continue};

use plan::ValidPlan;
pub(super) use plan::{MAX_PLAN_STEPS, SUBMIT_PLAN};
pub(super) use references::Resolver;
use serde_json::json;

use super::{
    State,
    decide::{Flow, Walk, send_back},
    state::Turn,
};
use crate::domain::{Event, RequestedCall, StepSpec, StepStatus, Task, headline};

/// After this many plans that could not run, the planner is left with its plain tools.
const MAX_BAD_PLANS: usize = 2;

pub(super) fn is_plan(call: &RequestedCall) -> bool {
    call.tool == SUBMIT_PLAN.name
}

pub(super) fn may_plan(state: &State) -> bool {
    let bad = |turn: &&Turn| turn.sent_back.is_some() && turn.reply.calls.iter().any(is_plan);
    state.lead.turns.iter().filter(bad).count() < MAX_BAD_PLANS
}

impl Walk<'_> {
    /// Gives whether every step has ended.
    pub(super) fn plan(&mut self, turn: &Turn) -> Flow<bool> {
        let Some(plan) = turn.plan else { return self.adopt(turn) };
        let steps = self.state.steps();
        for (position, step) in steps.iter().enumerate() {
            let id = step.spec.id;
            let mut before = step.spec.depends_on.iter().filter_map(|&id| self.state.step(id));
            match step.status {
                StepStatus::Pending if before.clone().all(|it| it.status == StepStatus::Completed) => {
                    return Break(Event::StepStarted { step: id, attempt: 1 });
                }
                StepStatus::Pending if before.any(|it| it.is_over() && it.status != StepStatus::Completed) => {
                    return Break(Event::StepFinished { step: id, status: StepStatus::Skipped, result: None });
                }
                StepStatus::Running => self.step(step, turn.reply.calls.get(position).filter(|_| plan.direct))?,
                _ => {}
            }
        }
        Continue(steps.iter().all(|step| step.is_over()))
    }

    fn adopt<T>(&self, turn: &Turn) -> Flow<T> {
        let calls = &turn.reply.calls;
        let request = || headline(self.context.request.user_input.text(), 120).into();
        let Some(submitted) = calls.iter().find(|call| is_plan(call)) else {
            let step = |(id, call): (_, &RequestedCall)| StepSpec {
                id,
                description: headline(&format!("{} {}", call.tool, json!(call.arguments)), 120).into(),
                expected_output: "".into(),
                depends_on: Vec::new(),
                tool: Some(call.tool.clone()),
                // They are in the reply, and need not be stored again.
                arguments: None,
            };
            let steps = (1..).zip(calls).map(step).collect();
            return Break(Event::Planned { goal: request(), summary: "".into(), steps, direct: true });
        };
        let read = match &submitted.fault {
            Some(fault) => Err(fault.to_string()),
            None => plan::read(&submitted.arguments, &self.context.specs()),
        };
        match read {
            Ok(ValidPlan { goal, summary, steps }) => {
                let goal = if goal.is_empty() { request() } else { goal };
                Break(Event::Planned { goal, summary, steps, direct: false })
            }
            Err(problem) => {
                let problem = headline(&problem, 400);
                send_back(
                    Task::Lead,
                    format!(
                        "The plan is invalid, and nothing was run: {problem}. Correct it, or call the tools directly."
                    ),
                )
            }
        }
    }
}
