//! Looks over a guided model's reply before the engine sees it, and asks again where the model is stuck.

mod doubts;
mod guesses;
mod history;

use std::sync::Arc;

use self::history::{is_lookup, is_repeat};

use crate::{
    domain::{RequestedCall, ToolSpec},
    llm::{
        parse::{PLAN_TOOL, ParsedReply},
        prompt::{
            Prompt,
            guided::{self, Allowed},
        },
    },
};

/// After this many replies that only repeat calls, the schema allows nothing but an answer.
const MAX_REPEATS: u8 = 2;

/// The state of one model call, which takes at most four requests.
#[derive(Default)]
pub struct Guide {
    /// What the model is told of its last reply. It is not shown that reply, which it would only copy.
    remark: Option<String>,
    /// How many of its replies held only calls that it had made before.
    repeats: u8,
    /// An answer that was questioned, and any lookup that it calls for. It stands if the model makes no new call.
    doubted: Option<(String, Option<Arc<str>>)>,
}

impl Guide {
    pub fn rewrite(&self, prompt: &Prompt) -> Prompt {
        // The rounds are the plan.
        let mut tools: Vec<_> = prompt.tools.iter().filter(|tool| *tool.name != *PLAN_TOOL).cloned().collect();
        // Small models favour what is listed first, so writes come last.
        tools.sort_by_key(|tool| !tool.is_lookup);
        let may_call = |tool: &&Arc<ToolSpec>| match &self.doubted {
            Some((_, Some(lookup))) => tool.name == *lookup,
            // A questioned answer must not turn into a write that the model had decided against.
            Some((_, None)) => tool.is_lookup,
            None => prompt.must_call || self.repeats < MAX_REPEATS,
        };
        let owes_call = matches!(self.doubted, Some((_, Some(_)))) || (prompt.owes_call && self.repeats == 0);
        let allowed = Allowed {
            calls: tools.iter().filter(may_call).cloned().collect(),
            answer: !prompt.must_call && !owes_call,
        };
        guided::rewrite(prompt, &tools, &allowed, self.remark.as_deref())
    }

    /// Whether an answer with these words on what it has found and what is missing is questioned. That happens once.
    pub fn doubts(&self, found: &str, missing: &str, prompt: &Prompt) -> bool {
        self.remark.is_none() && doubts::find(found, missing, prompt).is_some()
    }

    /// Leaves in `reply` the calls that may be made now. False if the model should be asked again instead.
    pub fn accepts(&mut self, reply: &mut ParsedReply, prompt: &Prompt) -> bool {
        if let Some(doubt) = reply.in_doubt.as_ref().and_then(|[found, missing]| doubts::find(found, missing, prompt)) {
            (self.remark, self.doubted) = (Some(doubt.remark), Some((reply.text.clone(), doubt.lookup)));
            return false;
        }
        let Some(first) = reply.calls.first().map(|call| call.tool.clone()) else { return true };
        let is_new = |call: &RequestedCall| !is_repeat(call, prompt);
        let doubted = self.doubted.take();
        // Another tool's lookup that follows a repeated call was meant to use its result.
        if reply.calls.iter().any(|call| (call.tool == first || !is_lookup(call, prompt)) && is_new(call)) {
            reply.calls.retain(is_new);
        } else if let Some((answer, _)) = doubted {
            (reply.text, reply.calls) = (answer, Vec::new());
        } else if self.repeats < MAX_REPEATS {
            self.repeats += 1;
            self.remark = Some(format!("You have called {first} already. Go by its result."));
            return false;
        }
        guesses::hold_back(&mut reply.calls, prompt);
        true
    }
}
