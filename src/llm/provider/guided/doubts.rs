//! Notices when a guided model stops one lookup too soon. It then makes the rest up, or passes an id off as the answer.

use std::sync::Arc;

use super::{
    calls_made,
    guesses::{holds, is_id, scalars},
};
use crate::{
    domain::{RequestedCall, headline},
    llm::{
        parse::{PLAN_TOOL, find_tool},
        prompt::{Message, Passages, Prompt},
    },
};

const MAX_QUOTED_CHARS: usize = 200;

pub struct Doubt {
    /// For the model.
    pub remark: String,
    /// The tool that it should have called, if that is known.
    pub lookup: Option<Arc<str>>,
}

/// For an answer that comes right after a lookup, with these words on what it has found and what is missing.
pub fn find(found: &str, missing: &str, prompt: &Prompt) -> Option<Doubt> {
    let [Message::User(request), .., Message::Round { reply, results }] = &prompt.turn[..] else { return None };
    let is_lookup = |call: &RequestedCall| find_tool(&call.tool, &prompt.tools).is_some_and(|tool| tool.idempotent);
    if !reply.calls.iter().all(|call| call.fault.is_none() && is_lookup(call)) {
        return None;
    }
    let missing = headline(missing, MAX_QUOTED_CHARS);
    if names_something(&missing) && !names_write(&missing, prompt) {
        let remark = format!("You still lack {missing}. Call the tool that gives it, if there is one.");
        return Some(Doubt { remark, lookup: None });
    }
    let request = request.text().to_lowercase();
    results.iter().find_map(|result| unresolved_id(found, result, &request, prompt))
}

/// An id from `result` that the model ends on, though a tool could say more of it and `request` does not ask for it.
fn unresolved_id(found: &str, result: &Passages, request: &str, prompt: &Prompt) -> Option<Doubt> {
    let mut fields = Vec::new();
    scalars("", &serde_json::from_str(&result.text()).ok()?, &mut fields);
    let was_passed = |value: &str| calls_made(prompt).any(|call| call.arguments.values().any(|it| it == value));
    fields.iter().filter(|(name, value)| holds(found, value) && is_id(name, value)).find_map(|(name, value)| {
        let is_wanted =
            holds(request, &value.to_lowercase()) || holds(request, &name.rsplit('_').next()?.to_lowercase());
        let takes = |parameter: &String| name == parameter || name.ends_with(&format!("_{parameter}"));
        let mut lookups = prompt.tools.iter().filter(|tool| tool.idempotent && !is_wanted && !was_passed(value));
        let tool =
            lookups.find(|tool| tool.parameters["properties"].as_object().is_some_and(|it| it.keys().any(takes)))?;
        let [name, value] = [name, value].map(|text| headline(text, MAX_QUOTED_CHARS));
        Some(Doubt { remark: format!("{value} is only a {name}. Look it up."), lookup: Some(tool.name.clone()) })
    })
}

fn names_something(missing: &str) -> bool {
    let missing = missing.to_lowercase();
    !(missing.is_empty() || missing.starts_with("nothing") || missing == "none")
}

/// Whether `missing` speaks of a write, as "renewing L-2" does of `renew_loan`. A model may be right to leave one out.
fn names_write(missing: &str, prompt: &Prompt) -> bool {
    let missing = missing.to_lowercase();
    let mut writes = prompt.tools.iter().filter(|tool| !tool.idempotent && *tool.name != *PLAN_TOOL);
    writes.any(|tool| {
        let verb: String = tool.name.chars().take_while(char::is_ascii_lowercase).collect();
        !verb.is_empty() && missing.contains(verb.trim_end_matches('e'))
    })
}
