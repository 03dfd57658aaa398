//! Notices when a guided model stops one lookup too soon. It then makes the rest up, or passes an id off as the answer.

use std::sync::Arc;

use super::{
    guesses::{holds, is_id, scalars},
    history::{is_lookup, past_calls},
};
use crate::{
    domain::headline,
    llm::{
        parse::PLAN_TOOL,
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
    let [Message::User(request), .., Message::Round { reply, results, .. }] = &prompt.turn[..] else { return None };
    if !reply.calls.iter().all(|call| call.fault.is_none() && is_lookup(call, prompt)) {
        return None;
    }
    if let Some(doubt) = skipped_id(&request.text(), prompt) {
        return Some(doubt);
    }
    let missing = headline(missing, MAX_QUOTED_CHARS);
    if names_something(&missing) && !names_write(&missing, prompt) {
        let remark = format!("You still lack {missing}. Call the tool that gives it, if there is one.");
        return Some(Doubt { remark, lookup: None });
    }
    let request = request.text().to_lowercase();
    results.iter().find_map(|result| unresolved_id(found, result, &request, prompt))
}

/// An id in `request` that no call has had, though it looks like one that has been looked up.
fn skipped_id(request: &str, prompt: &Prompt) -> Option<Doubt> {
    let class = |c: char| {
        if c.is_numeric() {
            '9'
        } else if c.is_alphabetic() {
            'A'
        } else {
            c
        }
    };
    let words = request.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    let past = past_calls(prompt);
    words.filter(|word| is_id("", word) && !was_passed(word, prompt)).find_map(|word| {
        let is_alike = |id: &str| holds(request, id) && id.chars().map(class).eq(word.chars().map(class));
        let mut lookups = past.iter().map(|past| past.call).filter(|call| is_lookup(call, prompt));
        let earlier = lookups.find(|call| call.arguments.values().filter_map(|it| it.as_str()).any(is_alike))?;
        let remark = format!("{} has not been looked up yet.", headline(word, MAX_QUOTED_CHARS));
        Some(Doubt { remark, lookup: Some(earlier.tool.clone()) })
    })
}

fn was_passed(value: &str, prompt: &Prompt) -> bool {
    prompt.rounds().flat_map(|reply| &reply.calls).any(|call| call.arguments.values().any(|it| it == value))
}

/// An id from `result` that the model ends on, though a tool could say more of it and `request` does not ask for it.
fn unresolved_id(found: &str, result: &Passages, request: &str, prompt: &Prompt) -> Option<Doubt> {
    let mut fields = Vec::new();
    scalars("", &serde_json::from_str(&result.text()).ok()?, &mut fields);

    fields.iter().filter(|(name, value)| holds(found, value) && is_id(name, value)).find_map(|(name, value)| {
        let is_wanted =
            holds(request, &value.to_lowercase()) || holds(request, &name.rsplit('_').next()?.to_lowercase());
        let takes = |parameter: &String| {
            name == parameter || (parameter.contains('_') && name.ends_with(&format!("_{parameter}")))
        };
        let mut lookups = prompt.tools.iter().filter(|tool| tool.is_lookup && !is_wanted && !was_passed(value, prompt));
        let tool =
            lookups.find(|tool| tool.parameters["properties"].as_object().is_some_and(|it| it.keys().any(takes)))?;
        let [name, value] = [name, value].map(|text| headline(text, MAX_QUOTED_CHARS));
        Some(Doubt { remark: format!("{value} is only a {name}. Look it up."), lookup: Some(tool.name.clone()) })
    })
}

fn names_something(missing: &str) -> bool {
    let missing = missing.trim_end_matches('.').to_lowercase();
    !(missing.starts_with("nothing") || ["", "none", "n/a"].contains(&missing.as_str()))
}

/// Whether `missing` speaks of a write, as "renewing L-2" does of `renew_loan`. A model may be right to leave one out.
fn names_write(missing: &str, prompt: &Prompt) -> bool {
    let missing = missing.to_lowercase();
    let mut writes = prompt.tools.iter().filter(|tool| !tool.is_lookup && *tool.name != *PLAN_TOOL);
    writes.any(|tool| {
        let verb: String = tool.name.chars().take_while(char::is_ascii_lowercase).collect();
        !verb.is_empty() && missing.contains(verb.trim_end_matches('e'))
    })
}
