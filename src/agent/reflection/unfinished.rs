//! The rules that send an answer back because the job is not done. They ask no model, so a good answer costs nothing.

use std::sync::Arc;

use super::english::{self, Claim};
use crate::{
    agent::{
        Call, RunContext, State,
        decide::Walk,
        state::{Thread, Turn},
    },
    domain::{CallStatus, Finish, Reflection, Task, ToolSpec},
    llm::Message,
};

const GAVE_UP: &str = "Your last call failed, and you have tried nothing else. Correct the call, or first get the \
                       value that it needs with another tool. If no call can help, say so.";
const ANNOUNCED: &str = "Do not say what you will do.";
const MAKE_CALL: &str = "Make the call now or, if none is needed, give the whole answer.";

impl<'a> Walk<'a> {
    /// What the model is told, if `turn`'s answer leaves the job unfinished.
    pub(in crate::agent) fn unfinished(&self, turn: &Turn) -> Option<String> {
        let Self { context, state, .. } = *self;
        let earlier = &state.lead.turns[..state.lead.turns.len() - 1];
        if turn.reply.finish != Finish::Complete || !may_send_back(context, earlier) {
            return None;
        }
        let (answer, tools) = (&turn.reply.text, context.specs());
        if let Some(remark) = english::claims(answer).iter().find_map(|claim| self.refute(claim, &tools)) {
            return Some(remark);
        }
        if has_one_failed_round(context, state, earlier) {
            return Some(GAVE_UP.into());
        }
        english::announces_call(answer, &tools).then(|| format!("{ANNOUNCED} {MAKE_CALL}"))
    }

    /// An answer that claimed nothing false is better than none, if no provider replies after it was sent back.
    pub(in crate::agent) fn unimproved_answer(&self) -> Option<&'a Arc<str>> {
        let Thread { turns, failure } = &self.state.lead;
        let last = turns.last().filter(|_| failure.is_some())?;
        let reason = last.sent_back.as_deref()?;
        (reason == GAVE_UP || reason.starts_with(ANNOUNCED)).then_some(&last.reply.text)
    }

    /// What the model is told, if `claim` is of an effect for which the run has no evidence.
    fn refute(&self, claim: &Claim, tools: &[Arc<ToolSpec>]) -> Option<String> {
        let calls = &self.state.calls;
        let worked = || calls.iter().filter(|call| call.status() == Some(CallStatus::Ok) && !call.failed());
        let meant: Vec<_> = tools.iter().filter(|tool| tool.has_effects && claim.is_about(tool)).collect();
        // Any write that worked may have had the effect, whatever its name.
        let is_write = |call: &Call| self.context.tool(&call.tool).is_some_and(|tool| !tool.spec.is_lookup);
        let is_meant = |call: &Call| meant.iter().any(|tool| tool.name == call.tool);
        if (meant.is_empty() && !claim.needs_a_tool()) || worked().any(|call| is_write(call) || is_meant(call)) {
            return None;
        }
        // It may tell of something that was done before, or repeat what the user said.
        let request = self.context.request.user_input.text();
        let results = worked().filter_map(Call::result).map(|result| result.output.text().to_string());
        if results.chain(self.conversation()).any(|text| claim.is_echoed_in(&text))
            || english::claims(request).iter().any(|own| own.verb == claim.verb)
        {
            return None;
        }
        // A write that nobody asked for is not made just to bear out a claim.
        let is_due = claim.is_asked_for_in(request)
            && !calls.iter().any(|call| is_meant(call) && self.context.forbids_retry(call));
        Some(match meant.first().filter(|_| is_due) {
            Some(tool) => format!("Nothing has been {}: {} has not been called. {MAKE_CALL}", claim.verb, tool.name),
            None => format!("Nothing has been {}: no call has done that. Say only what is true.", claim.verb),
        })
    }

    /// What was said before this run, apart from the user's own words, which ask for things.
    fn conversation(&self) -> impl Iterator<Item = String> {
        let past = &self.context.past;
        let answers = past
            .history
            .iter()
            .filter_map(|it| if let Message::Assistant(answer) = it { Some(answer.text()) } else { None });
        answers.chain(&past.memory).chain(&past.recalled).map(|text| text.to_string())
    }
}

/// Whether an answer in the lead's next reply will be sent back whatever it says, and so should not be streamed.
pub fn is_too_early_to_give_up(context: &RunContext, state: &State) -> bool {
    may_send_back(context, &state.lead.turns) && has_one_failed_round(context, state, &state.lead.turns)
}

pub fn owes_call(state: &State) -> bool {
    state.lead.turns.last().and_then(|turn| turn.sent_back.as_ref()).is_some_and(|reason| reason.ends_with(MAKE_CALL))
}

/// Whether the model is asked for `task` because its answer was unfinished, which makes that text a lead-up to more.
pub fn goes_on_after_answer(state: &State, task: Task) -> bool {
    task == Task::Lead && state.lead.turns.last().is_some_and(|turn| was_sent_back(turn) && turn.review.is_none())
}

fn was_sent_back(turn: &Turn) -> bool {
    turn.sent_back.is_some() && turn.reply.calls.is_empty()
}

/// The rules can be wrong, so an answer that follows one that was sent back stands.
fn may_send_back(context: &RunContext, earlier: &[Turn]) -> bool {
    context.reflection != Reflection::Off
        && context.agent.max_retry > 0
        && context.has_tools()
        && earlier.len() + 1 < context.max_steps
        && !earlier.last().is_some_and(was_sent_back)
}

/// Whether every call of the latest turn failed, may be made again, and was the first to fail. The steps of a submitted
/// plan have had retries of their own.
fn has_one_failed_round(context: &RunContext, state: &State, turns: &[Turn]) -> bool {
    let Some((last, earlier)) = turns.split_last() else { return false };
    let may_retry = |&call: &usize| state.calls[call].failed() && !context.forbids_retry(&state.calls[call]);
    !last.calls.is_empty()
        && last.plan.is_none_or(|plan| plan.direct)
        && last.calls.iter().all(may_retry)
        && !earlier.iter().flat_map(|turn| &turn.calls).any(|&call| state.calls[call].failed())
}
