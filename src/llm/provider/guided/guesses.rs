//! Keeps a guided model from acting on a guess. Small models write a whole chain of calls at once, and make up what
//! the earlier ones would give.

use std::sync::Arc;

use serde_json::Value;

use super::history::{PastCall, is_repeat, is_same, past_calls};
use crate::{
    domain::{RequestedCall, ToolSpec, headline},
    llm::{
        parse::find_tool,
        prompt::{Message, Prompt},
    },
};

/// An argument whose name ends in one of these holds an id, whatever its value looks like.
const ID_NAMES: [&str; 7] = ["id", "ids", "number", "ref", "reference", "sku", "uuid"];
const MADE_BEFORE: &str = "This call was made before, and is not made again. Go by its result.";

/// Leaves those of `calls` that can be made now. The model asks for the others again once it has seen the results.
/// If all are guesses, they stay with a fault, so that the model is told why.
pub fn hold_back(calls: &mut Vec<RequestedCall>, prompt: &Prompt) {
    let Some(first) = calls.first().map(|call| call.tool.clone()) else { return };
    let known = Known::of(prompt);
    let mut kept: Vec<(Risk, RequestedCall)> = Vec::new();
    for mut call in calls.drain(..) {
        let tool = find_tool(&call.tool, &prompt.tools);
        let unknown = tool.map(|tool| known.lacks(&call, tool)).unwrap_or_default();
        let risk = Risk::of(tool);
        // A value that nobody gave, in a call that follows another tool's, stands in for that one's result.
        if (call.tool != first && !unknown.is_empty()) || kept.iter().any(|(_, other)| is_same(other, &call)) {
            continue;
        }
        let guessed = unknown.iter().find(|(name, value)| risk > Risk::None && is_id(name, value));
        if let Some((name, value)) = guessed {
            call.fault.get_or_insert_with(|| refusal(name, value));
        } else if risk == Risk::Lasting && is_repeat(&call, prompt) {
            call.fault.get_or_insert(MADE_BEFORE.into());
        }
        kept.push((risk, call));
    }
    // A write waits for the reads beside it, even for one that has to be corrected first.
    let least = kept.iter().map(|(risk, _)| *risk).min();
    calls.extend(kept.into_iter().filter(|(risk, _)| Some(*risk) == least).map(|(_, call)| call));
    if calls.iter().any(|call| call.fault.is_none()) {
        calls.retain(|call| call.fault.is_none());
    }
}

/// What a wrong call would cost.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Risk {
    None,
    /// It is not known to be a read, but may be repeated. Back ends that look things up by POST are like this.
    Slight,
    Lasting,
}

impl Risk {
    fn of(tool: Option<&Arc<ToolSpec>>) -> Self {
        match tool {
            Some(tool) if !tool.is_lookup => Self::Lasting,
            Some(tool) if tool.has_effects => Self::Slight,
            _ => Self::None,
        }
    }
}

/// All that the model has been told, in lower case.
struct Known {
    /// The conversation, and the results of calls that worked. An error often repeats a value that was made up.
    texts: Vec<String>,
    /// The values that such calls were given.
    tried: Vec<(String, String)>,
}

impl Known {
    fn of(prompt: &Prompt) -> Self {
        let notes = [Some(&prompt.instructions), prompt.memory.as_ref(), prompt.recalled.as_ref()];
        let mut texts: Vec<_> = notes.into_iter().flatten().map(|text| text.to_lowercase()).collect();
        texts.extend(prompt.files.iter().map(|files| files.text().to_lowercase()));
        // Of this turn only the request counts: what follows it is the model's own, or a remark on that.
        for message in prompt.history.iter().chain(prompt.turn.first()) {
            match message {
                Message::User(passages) => texts.push(passages.text_naming_files().to_lowercase()),
                Message::Assistant(answer) => texts.push(answer.text().to_lowercase()),
                Message::Round { .. } => {}
            }
        }
        let mut tried = Vec::new();
        for PastCall { call, result, .. } in past_calls(prompt).into_iter().filter(|past| past.worked) {
            let mut given = Vec::new();
            call.arguments.iter().for_each(|(name, value)| scalars(name, value, &mut given));
            // A result that repeats an id which the model guessed shows only that the id exists.
            let guessed = given.iter().filter(|(name, value)| is_id(name, value)).map(|(_, id)| id.to_lowercase());
            texts.push(guessed.fold(result.text().to_lowercase(), |text, id| without(&text, &id)));
            tried.extend(given);
        }
        Self { texts, tried }
    }

    /// The values in `call` that come from nowhere, each with the name that it stands under.
    fn lacks(&self, call: &RequestedCall, tool: &ToolSpec) -> Vec<(String, String)> {
        let mut choices = Vec::new();
        scalars("", &tool.parameters, &mut choices);
        choices.retain(|(keyword, _)| ["enum", "const", "default"].contains(&keyword.as_str()));
        let mut values = Vec::new();
        call.arguments.iter().for_each(|(name, value)| scalars(name, value, &mut values));
        values.retain(|(_, value)| choices.iter().all(|(_, choice)| choice != value) && !self.has(value));
        values
    }

    fn has(&self, value: &str) -> bool {
        let is_told = |value: &str| self.texts.iter().any(|text| holds(text, &value.to_lowercase()));
        let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
        let number = digits(value);
        // The user may give an id without its prefix, which a lookup then confirms, or a number in groups.
        let is_confirmed = || self.tried.iter().any(|(_, tried)| tried == value) && is_told(&number);
        let is_regrouped =
            || self.texts.iter().flat_map(|text| text.lines()).any(|line| digits(line).contains(&number));
        is_told(value) || (number.len() >= 3 && is_confirmed()) || (number.len() >= 8 && is_regrouped())
    }
}

pub(super) fn scalars(name: &str, value: &Value, found: &mut Vec<(String, String)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| scalars(name, item, found)),
        Value::Object(members) => members.iter().for_each(|(name, member)| scalars(name, member, found)),
        Value::String(text) if !text.trim().is_empty() => found.push((name.into(), text.trim().into())),
        Value::Number(number) => found.push((name.into(), number.to_string())),
        _ => {}
    }
}

/// Whether `value` is in `text` as a whole, and not as a part of a longer id or address.
pub(super) fn holds(text: &str, value: &str) -> bool {
    places(text, value).next().is_some()
}

fn without(text: &str, value: &str) -> String {
    let mut text = text.to_owned();
    for at in Vec::from_iter(places(&text, value)) {
        text.replace_range(at..at + value.len(), &" ".repeat(value.len()));
    }
    text
}

fn places(text: &str, value: &str) -> impl Iterator<Item = usize> {
    let is_id_char = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let goes_on_before = move |c: char| is_id_char(c) || (value.contains('@') && ".-+".contains(c));
    text.match_indices(value).map(|(at, _)| at).filter(move |&at| {
        let (before, after) = (&text[..at], &text[at + value.len()..]);
        // In JSON, a line break before the value is written as `\n`.
        (!before.ends_with(goes_on_before) || before.ends_with("\\n")) && !after.starts_with(is_id_char)
    })
}

/// Free text, amounts and dates are the model's to write. An id is not.
pub(super) fn is_id(name: &str, value: &str) -> bool {
    let last_word = name.rfind(|c: char| c.is_uppercase() || c == '_').map_or(name, |at| &name[at..]);
    let is_named =
        name.ends_with("ID") || ID_NAMES.contains(&last_word.trim_start_matches('_').to_lowercase().as_str());
    let is_one_word = value.chars().all(|c| c.is_alphanumeric() || "-_#".contains(c));
    // Such as `3pm` or `30m`.
    let unit = value.trim_start_matches(char::is_numeric);
    let is_quantity = unit.len() <= 3 && unit.chars().all(char::is_lowercase);
    let is_code = is_one_word
        && !is_quantity
        && value.contains(char::is_numeric)
        && value.contains(|c: char| c.is_ascii_alphabetic());
    let is_address = value.contains('@') && !value.contains(char::is_whitespace);
    is_named || is_code || is_address
}

fn refusal(name: &str, value: &str) -> Arc<str> {
    let (name, value) = (headline(name, 80), headline(value, 80));
    format!(
        "Not run: the {name} {value} is in neither the conversation nor a result. Look it up first, or ask the user."
    )
    .into()
}
