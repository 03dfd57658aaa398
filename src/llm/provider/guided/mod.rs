//! Looks over a guided model's reply before the engine sees it, and asks again where the model is stuck.

mod guesses;

use crate::{
    domain::{RequestedCall, headline},
    llm::{
        parse::{PLAN_TOOL, ParsedReply, find_tool},
        prompt::{
            Message, Prompt,
            guided::{self, Allowed},
        },
    },
};

const MAX_MISSING_CHARS: usize = 200;

/// The state of one model call, which takes at most four requests.
#[derive(Default)]
pub struct Guide {
    /// What the model is told of its last reply. It is not shown that reply, which it would only copy.
    remark: Option<String>,
    /// How many of its replies held only calls that it had made before.
    repeats: u8,
}

impl Guide {
    pub fn rewrite(&self, prompt: &Prompt) -> Prompt {
        // The rounds are the plan.
        let tools: Vec<_> = prompt.tools.iter().filter(|tool| *tool.name != *PLAN_TOOL).cloned().collect();
        let allowed = match self.repeats {
            _ if prompt.must_call => Allowed::Calls,
            0 | 1 => Allowed::Either,
            _ => Allowed::Answer,
        };
        guided::rewrite(prompt, &tools, allowed, self.remark.as_deref())
    }

    /// Whether an answer that says something is missing will be questioned. After a lookup, a small model tends to
    /// make the rest up.
    pub fn doubts_answer(&self, prompt: &Prompt) -> bool {
        let is_lookup = |call: &RequestedCall| find_tool(&call.tool, &prompt.tools).is_some_and(|tool| tool.idempotent);
        self.remark.is_none()
            && matches!(prompt.turn.last(), Some(Message::Round { reply, .. }) if reply.calls.iter().all(is_lookup))
    }

    /// Leaves in `reply` the calls that may be made now. False if the model should be asked again instead.
    pub fn accepts(&mut self, reply: &mut ParsedReply, prompt: &Prompt) -> bool {
        if let Some(missing) = reply.missing.as_ref().filter(|_| self.doubts_answer(prompt)) {
            let missing = headline(missing, MAX_MISSING_CHARS);
            self.remark = Some(format!("You still lack {missing}. Call the tool that gives it, if there is one."));
            return false;
        }
        let Some(first) = reply.calls.first().map(|call| call.tool.clone()) else { return true };
        let was_made = |call: &RequestedCall| calls_made(prompt).any(|earlier| is_same(earlier, call));
        if self.repeats < 2 && reply.calls.iter().all(was_made) {
            self.repeats += 1;
            self.remark = Some(format!("You have called {first} already. Take the next step, or answer."));
            return false;
        }
        if !reply.calls.iter().all(was_made) {
            reply.calls.retain(|call| !was_made(call));
        }
        guesses::hold_back(&mut reply.calls, prompt);
        true
    }
}

/// The calls of this turn that reached the gate.
fn calls_made(prompt: &Prompt) -> impl Iterator<Item = &RequestedCall> {
    prompt.rounds().flat_map(|reply| &reply.calls).filter(|call| call.fault.is_none())
}

fn is_same(one: &RequestedCall, other: &RequestedCall) -> bool {
    one.tool == other.tool && one.arguments == other.arguments
}
