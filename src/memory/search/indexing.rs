//! Cuts messages and their tool results into passages, and adds those to the index.

use super::terms;
use crate::{
    domain::{ConversationKey, Role, headline},
    memory::findings::is_searchable,
    store::{IndexPosition, MessageDetail, Passage, Result, SearchIndex, Store, StoredMessage},
};

const PASSAGE_BYTES: usize = 700;
/// What one transaction adds. On SQLite every other write waits for it.
const BATCH_BYTES: usize = 128 << 10;
const BATCH_MESSAGES: i64 = 1000;
/// How much of a request describes the tool results of its run.
const REQUEST_CHARS: usize = 200;

/// Indexes the messages before number `end`.
pub async fn index(store: &Store, conversation: ConversationKey, end: i64) -> Result<()> {
    updated(store, conversation, end, end, &mut { usize::MAX }).await.map(drop)
}

/// The index for a search that ends at message number `search_end`, once it holds those before number `end` or
/// `bytes_left` have been used up.
pub(super) async fn updated(
    store: &Store,
    conversation: ConversationKey,
    end: i64,
    search_end: i64,
    bytes_left: &mut usize,
) -> Result<SearchIndex> {
    loop {
        let mut index = store.search_index(conversation, search_end).await?;
        if index.position.message >= end || *bytes_left == 0 || !extend(store, &mut index, end, bytes_left).await? {
            return Ok(index);
        }
    }
}

/// Indexes the next page of messages. Returns false if there was nothing to add.
async fn extend(store: &Store, index: &mut SearchIndex, end: i64, bytes_left: &mut usize) -> Result<bool> {
    let (conversation, start) = (index.conversation, index.position);
    let next = start.message..end.min(start.message + BATCH_MESSAGES);
    let messages = store.message_page(conversation, next, MessageDetail::WithFindings).await?.items;
    let before = match messages.first() {
        Some(first) if first.index > 0 && !first.findings.is_empty() => {
            store.messages_at(conversation, &[first.index - 1], MessageDetail::TextOnly).await?.pop()
        }
        _ => None,
    };

    let (mut position, mut batch, mut bytes, mut previous) = (start, Vec::new(), 0, before.as_ref());
    for message in &messages {
        let request = [Some(message), previous].into_iter().flatten().find(|it| it.role == Role::User);
        for (passage, text, label) in passages(message, request).skip(position.passages) {
            batch.push((passage, terms::of_passage(&format!("{label}\n{text}"))));
            position.passages += 1;
            bytes += text.len();
            *bytes_left = bytes_left.saturating_sub(text.len());
            if bytes >= BATCH_BYTES {
                if !store.extend_index(index, position, &std::mem::take(&mut batch)).await? || *bytes_left == 0 {
                    return Ok(true);
                }
                bytes = 0;
            }
            // A megabyte of text must not keep this thread from other runs.
            tokio::task::consume_budget().await;
        }
        if message.index >= index.settled_messages {
            break;
        }
        (position, previous) = (IndexPosition { message: message.index + 1, passages: 0 }, Some(message));
    }
    if position != index.position {
        store.extend_index(index, position, &batch).await?;
    }
    Ok(position != start)
}

/// The passages of `message` and then of its tool results, each with its text and a label of further words that find
/// it. A result often does not say what it is, so its call is its label, and at its start the `request` too.
fn passages<'a>(
    message: &'a StoredMessage,
    request: Option<&'a StoredMessage>,
) -> impl Iterator<Item = (Passage, &'a str, String)> + Send {
    let results = message.findings.iter().zip(0..).filter(|(finding, _)| is_searchable(finding));
    let results = results.map(|(finding, place)| (Some(place), &*finding.output, &*finding.call));
    std::iter::once((None, &**message.content.text(), "")).chain(results).flat_map(move |(finding, text, call)| {
        slices(text, PASSAGE_BYTES).scan(0, move |start, text| {
            let passage =
                Passage { message: message.index, finding, start: *start, chars: text.chars().count() as i64 };
            *start += passage.chars;
            let request = request.filter(|_| finding.is_some() && passage.start == 0);
            let request = request.map(|it| headline(it.content.text(), REQUEST_CHARS)).unwrap_or_default();
            Some((passage, text, format!("{call} {request}")))
        })
    })
}

/// `text` in slices of at most `bytes`, which end with a sentence where they can, or else with a word.
pub fn slices(mut text: &str, bytes: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = &text[..text.floor_char_boundary(bytes)];
        let after_last = |marks: &[&str]| {
            let end = marks.iter().filter_map(|mark| Some(most.rfind(mark)? + mark.len())).max();
            end.filter(|end| most.len() < text.len() && *end > bytes / 3)
        };
        let end =
            after_last(&["\n", ". ", "? ", "! ", "。", "？", "！"]).or_else(|| after_last(&[" ", ",", "，", "、"]));
        let (slice, rest) = text.split_at(end.unwrap_or(most.len()));
        text = rest;
        (!slice.is_empty()).then_some(slice)
    })
}
