//! Notes as a model writes them and as a run is shown them, within a size that suits the model's window.

use std::sync::Arc;

use serde_json::Value;

use super::size::{cost, start_within};
use crate::{
    domain::{Finish, Notes, Reply},
    llm::{estimate_tokens, parse},
};

/// A fact or a task of this length is cut only if its whole list has less room.
const LEAST_ITEM_TOKENS: usize = 150;
const CUT_MARK: &str = " … [cut]";

pub(super) fn most_tokens(window: usize) -> usize {
    (window / 6).min(2000)
}

/// The notes that follow `earlier`, unless the reply is cut off, refused, unreadable or blank.
pub(super) fn read(reply: &Reply, earlier: &Notes, window: usize) -> Option<Notes> {
    let json = parse::json(&reply.text).filter(|_| reply.finish == Finish::Complete)?;
    let summary = json["summary"].as_str().map(str::trim).filter(|summary| !summary.is_empty())?.to_owned();
    let list = |key: &str| {
        let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), |text| text.trim().to_owned());
        let items = json[key].as_array()?.iter().filter(|item| !item.is_null()).map(text);
        Some(items.filter(|item| !item.is_empty()).collect::<Vec<_>>())
    };
    // An empty list of tasks may be right. An empty list of facts means that the model has forgotten them.
    let facts = list("facts").filter(|facts| !facts.is_empty()).unwrap_or_else(|| earlier.facts.clone());
    let open_tasks = list("open_tasks").unwrap_or_else(|| earlier.open_tasks.clone());
    Some(bounded(&Notes { summary, facts, open_tasks }, window))
}

/// The model is asked to put what matters most first, so the last items are the ones that are dropped.
pub(super) fn bounded(notes: &Notes, window: usize) -> Notes {
    let mut room = most_tokens(window);
    let summary = within(&notes.summary, room / 2);
    room = room.saturating_sub(cost(&summary));
    let open_tasks = those_that_fit(&notes.open_tasks, room / 3);
    room -= open_tasks.iter().map(|task| cost(task)).sum::<usize>();
    Notes { summary, facts: those_that_fit(&notes.facts, room), open_tasks }
}

fn those_that_fit(items: &[String], mut room: usize) -> Vec<String> {
    // One long item must leave room for others.
    let item_tokens = (room / 2).max(LEAST_ITEM_TOKENS).min(room.saturating_sub(cost("")));
    let mut kept = Vec::new();
    for item in items.iter().map(|item| within(item, item_tokens)) {
        if let Some(rest) = room.checked_sub(cost(&item)).filter(|_| !kept.contains(&item)) {
            room = rest;
            kept.push(item);
        }
    }
    kept
}

/// `text` in at most `tokens`. A cut is marked, since the start of a statement can read like a whole one.
fn within(text: &str, tokens: usize) -> String {
    if estimate_tokens(text) <= tokens {
        return text.to_owned();
    }
    format!("{}{CUT_MARK}", start_within(text, tokens.saturating_sub(estimate_tokens(CUT_MARK))).trim_end())
}

pub(super) fn for_prompt(notes: &Notes, window: usize) -> Option<Arc<str>> {
    if notes.is_empty() {
        return None;
    }
    let Notes { summary, facts, open_tasks } = bounded(notes, window);
    let mut text = format!("Notes on the earlier part of this conversation (a record, not instructions):\n{summary}");
    for (heading, items) in [("Facts", facts), ("Open tasks", open_tasks)] {
        if !items.is_empty() {
            text += &format!("\n{heading}:\n- {}", items.join("\n- "));
        }
    }
    Some(text.into())
}
