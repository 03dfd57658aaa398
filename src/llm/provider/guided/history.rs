//! The calls that a guided model has made in this turn.

use crate::{
    domain::RequestedCall,
    llm::{
        parse::find_tool,
        prompt::{Message, Passages, Prompt},
    },
};

pub struct PastCall<'a> {
    pub call: &'a RequestedCall,
    pub result: &'a Passages,
    /// False only if it is known not to have.
    pub worked: bool,
}

/// Oldest first.
pub fn past_calls(prompt: &Prompt) -> Vec<PastCall<'_>> {
    let mut past = Vec::new();
    for message in &prompt.turn {
        let Message::Round { reply, results, failed } = message else { continue };
        let calls = reply.calls.iter().zip(results).enumerate();
        past.extend(calls.map(|(at, (call, result))| PastCall { call, result, worked: !failed.contains(&at) }));
    }
    past
}

/// Whether `call` has been made before, and making it again can give nothing new. A write that worked is never made
/// again. Any other call may give something else after a write, and one that failed may after any call that worked.
pub fn is_repeat(call: &RequestedCall, prompt: &Prompt) -> bool {
    let past = past_calls(prompt);
    let Some(at) = past.iter().rposition(|earlier| is_same(earlier.call, call)) else { return false };
    let mut since = past[at + 1..].iter().filter(|later| later.worked);
    match past[at].worked {
        true => !is_lookup(call, prompt) || since.all(|later| is_lookup(later.call, prompt)),
        false => since.next().is_none(),
    }
}

pub fn is_lookup(call: &RequestedCall, prompt: &Prompt) -> bool {
    find_tool(&call.tool, &prompt.tools).is_some_and(|tool| tool.is_lookup)
}

pub fn is_same(one: &RequestedCall, other: &RequestedCall) -> bool {
    one.tool == other.tool && one.arguments == other.arguments
}
