//! How a run ends: with its answer, once that has been checked, or by winding up after a halt.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Call, Phase, Work,
    decide::{Flow, Walk, send_back},
    gate::{end, unknown_outcome},
    reflection,
    state::Turn,
};
use crate::{domain::*, llm::parse, schema::Validator};

const MAX_OUTPUT_ATTEMPTS: usize = 2;

pub(super) fn limit_reached(reason: StopReason) -> &'static str {
    match reason {
        StopReason::TokenBudget => "The token budget for this run was used up.",
        StopReason::Deadline => "The time limit for this run was reached.",
        _ => "The step limit for this run was reached.",
    }
}

impl Walk<'_> {
    /// The lead's reply in words, which is the answer unless something is wrong with it.
    pub(super) fn answer(&mut self, turn: &Turn) -> Flow {
        let (state, context) = (self.state, self.context);
        if turn.reply.finish == Finish::Refusal {
            return self.conclude(&turn.reply.text, StopReason::Refusal);
        }
        if context.requires_tool() && !state.calls.iter().any(Call::ran_or_was_denied) {
            return send_back(Task::Lead, "Do not answer yet: first check this with one of your tools.");
        }
        if let Some(remark) = self.unfinished(turn) {
            return send_back(Task::Lead, remark);
        }
        if context.reflection == Reflection::Always && !(state.plans.is_empty() && state.calls.is_empty()) {
            let Some(review) = &turn.review else {
                let Some(review) = self.review(Task::ReviewAnswer, &state.answer_reviewer)? else {
                    return Continue(());
                };
                return Break(Event::Reflected { step: None, review: Arc::new(review) });
            };
            let reviewed = state.lead.turns.iter().filter(|turn| turn.review.is_some()).count();
            let may_retry = reviewed <= context.agent.max_retry as usize && state.lead.turns.len() < context.max_steps;
            if review.status != Verdict::Pass && may_retry {
                let remarks = reflection::remarks(review);
                return send_back(Task::Lead, format!("{remarks}\nWrite the whole answer again, corrected."));
            }
        }
        let cut_off = turn.reply.finish == Finish::Length;
        self.conclude(&turn.reply.text, if cut_off { StopReason::Length } else { StopReason::Answered })
    }

    /// Gives every open call a result and every open step an end, then finishes the run.
    pub(super) fn wind_up(&mut self, halt: &Halt) -> Flow {
        let urgent = matches!(halt, Halt::Cancelled { .. } | Halt::Limit(StopReason::Deadline));
        for (index, call) in self.state.calls.iter().enumerate() {
            match call.phase {
                Phase::Done { .. } => {}
                Phase::Resolved(Resolution::Result(ref result)) => return end(call, CallResult::clone(result)),
                Phase::Started if urgent => return end(call, unknown_outcome("The run was stopped during the call.")),
                // Letting it finish is better than never learning what it did.
                Phase::Started => self.work.push(Work::RunTool(index)),
                _ => {
                    return end(
                        call,
                        CallResult::new(CallStatus::Interrupted, "The run ended before the call was made."),
                    );
                }
            }
        }
        if !self.work.is_empty() {
            return Continue(());
        }
        if let Some(step) = self.state.steps().iter().find(|step| !step.is_over()) {
            let planned = step.attempts.last().and_then(|it| self.state.calls[it.planned_call?].result());
            let status = match planned {
                Some(result) if result.status == CallStatus::Ok => StepStatus::Completed,
                _ if step.attempts.is_empty() => StepStatus::Skipped,
                _ => StepStatus::Failed,
            };
            return Break(Event::StepFinished {
                step: step.spec.id,
                status,
                result: planned.map(|it| it.output.text().clone()),
            });
        }
        match halt {
            Halt::Cancelled { partial_answer } => {
                self.finish(Outcome::Cancelled { partial_answer: partial_answer.clone() })
            }
            Halt::Failed(error) => self.finish(Outcome::Failed(error.clone())),
            Halt::Limit(reason) => self.last_answer(*reason),
        }
    }

    fn last_answer(&mut self, reason: StopReason) -> Flow {
        let last = &self.state.last_answer;
        match self.state.lead.answer().or(last.answer()) {
            Some(turn) => self.conclude(&turn.reply.text, reason),
            None if last.turns.is_empty() && last.failure.is_none() => self.perform(Work::AskModel(Task::LastAnswer)),
            None => self.conclude(&format!("I could not finish. {}", limit_reached(reason)).into(), reason),
        }
    }

    /// Finishes with `answer`, after having it restated if it does not satisfy the request's `output_schema`.
    pub(super) fn conclude(&mut self, answer: &Arc<str>, stop_reason: StopReason) -> Flow {
        let Some(schema) = &self.context.request.output_schema else {
            return self.finish(Outcome::Completed { answer: answer.clone(), stop_reason, output: None });
        };
        let restating = &self.state.output;
        let answer = restating.turns.last().map_or(answer, |turn| &turn.reply.text);
        match (satisfying(schema, answer), &restating.failure) {
            (Ok(value), _) => {
                self.finish(Outcome::Completed { answer: answer.clone(), stop_reason, output: Some(value) })
            }
            (Err(_), Some(error)) => self.finish(Outcome::Failed(error.clone())),
            (Err(problem), None)
                if restating.turns.len() >= MAX_OUTPUT_ATTEMPTS || stop_reason == StopReason::Refusal =>
            {
                let detail =
                    format!("No reply satisfied output_schema: {problem}. Loosen the schema or use another model.");
                self.finish(Outcome::Failed(RunError::new(RunErrorCode::OutputInvalid, detail)))
            }
            (Err(problem), None) if restating.current().is_some() => send_back(
                Task::Output,
                format!("That does not satisfy the schema: {problem}. Reply with the corrected JSON."),
            ),
            (Err(_), None) => self.perform(Work::AskModel(Task::Output)),
        }
    }

    fn finish(&self, outcome: Outcome) -> Flow {
        Break(Event::RunFinished { outcome, elapsed_ms: self.state.elapsed_ms })
    }
}

fn satisfying(schema: &Value, answer: &str) -> Result<Value, String> {
    let value = parse::explained_json(answer)?;
    Validator::new(schema)?.check(&value)?;
    Ok(value)
}
