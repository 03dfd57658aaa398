//! The old passages that bear on a request, as text for a model.

use std::collections::{HashMap, HashSet};

use jiff::tz::Offset;

use super::{
    search::{self, Effort},
    size::cost,
};
use crate::{
    domain::ConversationKey,
    store::{Excerpt, Result, Store},
};

pub(super) const MOST_TOKENS: usize = 1000;
const MOST_PASSAGES: usize = 16;

/// What the `recall` tool says: the passages before message number `end` that match `query`.
pub async fn look_up(store: &Store, conversation: ConversationKey, end: i64, query: &str) -> Result<Option<String>> {
    Ok(lines(&best(store, conversation, end, query, Effort::Asked, 2 * MOST_TOKENS).await?))
}

/// What a run is shown unasked.
pub(super) async fn excerpts(
    store: &Store,
    conversation: ConversationKey,
    end: i64,
    request: &str,
    room: usize,
) -> Result<Vec<Excerpt>> {
    best(store, conversation, end, request, Effort::Glance, room).await
}

pub(super) fn lines(excerpts: &[Excerpt]) -> Option<String> {
    (!excerpts.is_empty()).then(|| excerpts.iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn line(excerpt: &Excerpt) -> String {
    let (role, date) = (<&str>::from(excerpt.role), Offset::UTC.to_datetime(excerpt.said_at).date());
    format!("[{date}] {role}: {}{}", if excerpt.continues { "… " } else { "" }, excerpt.text.trim())
}

/// The best that fit in `room` tokens, oldest first. Text that was said again and again appears once.
async fn best(
    store: &Store,
    conversation: ConversationKey,
    end: i64,
    query: &str,
    effort: Effort,
    mut room: usize,
) -> Result<Vec<Excerpt>> {
    let found = search::passages(store, conversation, end, query, effort, 1).await?;
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let order = search::with_neighbours(found.iter().map(|(passage, is_hit)| (passage.number, *is_hit)));
    let numbers: Vec<_> = order.take(MOST_PASSAGES).collect();
    let mut texts: HashMap<_, _> =
        store.excerpts(conversation, &numbers, end).await?.into_iter().map(|it| (it.number, it)).collect();

    let (mut excerpts, mut seen) = (Vec::new(), HashSet::new());
    for excerpt in numbers.iter().filter_map(|number| texts.remove(number)) {
        if let Some(rest) = room.checked_sub(cost(&line(&excerpt)))
            && seen.insert(excerpt.text.clone())
        {
            room = rest;
            excerpts.push(excerpt);
        }
    }
    excerpts.sort_unstable_by_key(|excerpt| excerpt.number);
    Ok(excerpts)
}
