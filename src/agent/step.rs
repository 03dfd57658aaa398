//! The step executor: one step, from its first attempt through its reviews to its end.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
};

use super::{
    decide::{Flow, Loop, Walk, Work},
    planner::Resolver,
    reflection,
    state::{Attempt, StepState},
};
use crate::{
    domain::{Arguments, CallStatus, Event, Finish, Reflection, RequestedCall, Review, StepStatus, Task, Verdict},
    llm::parse,
};

/// What an attempt came to.
struct Product {
    text: Arc<str>,
    /// Whether it has plainly failed, so that no model need be asked.
    failed: bool,
    /// Whether trying again could end differently.
    worth_retrying: bool,
}

impl<'a> Walk<'a> {
    /// `direct` is the planner's own call, if that is what the step stands for.
    pub(super) fn step(&mut self, step: &'a StepState, direct: Option<&RequestedCall>) -> Flow {
        let Some(attempt) = step.attempts.last() else { return Continue(()) };
        let Some(product) = self.attempt(step, attempt, direct)? else { return Continue(()) };
        let id = step.spec.id;
        let passed = match &attempt.review {
            Some(review) => review.status == Verdict::Pass,
            None if self.context.reflection == Reflection::Off => !product.failed,
            None => {
                let Some(review) = self.review_attempt(step, attempt, &product)? else { return Continue(()) };
                return Break(Event::Reflected { step: Some(id), review: Arc::new(review) });
            }
        };
        // The planner's own loop is the retry of a call that it made itself, and it knows more than an executor.
        let retry = !passed
            && direct.is_none()
            && attempt.review.is_some()
            && product.worth_retrying
            && step.attempts.len() <= self.context.agent.max_retry as usize
            && !step.calls().any(|call| self.context.forbids_retry(&self.state.calls[call]));
        if retry {
            return Break(Event::StepStarted { step: id, attempt: step.attempts.len() as u32 + 1 });
        }
        let status = if passed { StepStatus::Completed } else { StepStatus::Failed };
        Break(Event::StepFinished { step: id, status, result: Some(product.text) })
    }

    fn attempt(
        &mut self,
        step: &StepState,
        attempt: &'a Attempt,
        direct: Option<&RequestedCall>,
    ) -> Flow<Option<Product>> {
        let id = Some(step.spec.id);
        if let Some(call) = attempt.planned_call {
            let result = self.gate(call, direct.and_then(|asked| asked.fault.as_ref()))?;
            let failed = result.is_some_and(|result| result.status != CallStatus::Ok);
            return Continue(result.map(|result| Product {
                text: result.output.text().clone(),
                failed,
                worth_retrying: true,
            }));
        }
        // A restarted process may resume the plan before it has heard from the tool's server.
        if step.spec.tool.as_ref().is_some_and(|tool| direct.is_none() && self.context.may_yet_get(tool)) {
            return self.perform(Work::AwaitStepTool(step.spec.id));
        }
        if let Some(asked) = direct {
            return self.call(id, asked.tool.clone(), asked.arguments.clone());
        }
        if step.attempts.len() == 1
            && attempt.executor.turns.is_empty()
            && let Some((tool, arguments)) = self.planned_call(step)
        {
            return self.call(id, tool, arguments);
        }
        Continue(match self.tool_loop(id, &attempt.executor)? {
            Loop::Busy => None,
            Loop::Answered(turn) => {
                let statuses: Vec<_> = attempt.calls().map(|call| self.state.calls[call].status()).collect();
                let no_call_worked = !statuses.is_empty() && !statuses.contains(&Some(CallStatus::Ok));
                let refused = turn.reply.finish == Finish::Refusal;
                Some(Product {
                    text: turn.reply.text.clone(),
                    failed: no_call_worked || refused,
                    worth_retrying: !refused,
                })
            }
            Loop::Exhausted => {
                let text = "The step was stopped: it ran out of turns, or kept making the same call.".into();
                Some(Product { text, failed: true, worth_retrying: false })
            }
        })
    }

    /// The call that the plan spells out for this step, if it can be made without a model.
    fn planned_call(&self, step: &StepState) -> Option<(Arc<str>, Arguments)> {
        let tool = self.context.tool(step.spec.tool.as_ref()?)?;
        let result_of = |id| self.state.calls[self.state.step(id)?.attempts.last()?.planned_call?].result();
        let arguments = match &step.spec.arguments {
            Some(planned) => Resolver {
                result_of,
                strings_are_data: tool.about.strings_are_data,
                may_take_code: tool.may_take_code(),
            }
            .arguments(planned)?,
            None if tool.about.idempotent && step.spec.depends_on.is_empty() => Default::default(),
            None => return None,
        };
        let arguments = parse::repair(arguments, &tool.spec).ok()?;
        tool.check(&arguments).ok().map(|()| (tool.spec.name.clone(), Arc::new(arguments)))
    }

    /// A model is asked only where it has something to check: without evidence, reviews make answers worse.
    fn review_attempt(&mut self, step: &StepState, attempt: &Attempt, product: &Product) -> Flow<Option<Review>> {
        let has_evidence = step.calls().next().is_some() || !step.spec.depends_on.is_empty();
        Continue(Some(match self.context.reflection {
            _ if product.failed => reflection::failure(&product.text),
            Reflection::Auto if attempt.planned_call.is_some() => reflection::pass("The tool ran without error."),
            Reflection::Auto if !has_evidence => reflection::pass("There is no evidence to check the result against."),
            _ => return self.review(Task::ReviewStep(step.spec.id), &attempt.reviewer),
        }))
    }
}
