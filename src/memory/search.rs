//! Full-text search within one conversation. Messages are indexed when they are first needed, so a short conversation
//! costs nothing.

use std::collections::{HashMap, HashSet};

use super::{ranking::Ranking, terms};
use crate::{
    domain::ConversationKey,
    store::{End, Passage, Result, SearchIndex, Store, StoredMessage},
};

const PASSAGE_BYTES: usize = 700;
const BATCH_BYTES: usize = 256 << 10;
const BATCH_MESSAGES: i64 = 2000;
/// This many of the best hits bring both neighbours, whatever those score.
const LEADING_HITS: usize = 3;

/// How thorough a search is.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// Nobody asked for it, and a reply is waiting.
    Glance,
    Asked,
}

impl Effort {
    /// How many of a term's passages are read. This is what keeps the time flat as a conversation grows.
    fn depth(self) -> usize {
        match self {
            Self::Glance => 128,
            Self::Asked => 1000,
        }
    }
}

/// The messages before number `end` that best match `query`, with their neighbours: `limit` in all, oldest first.
pub async fn messages(
    store: &Store,
    conversation: ConversationKey,
    end: i64,
    query: &str,
    limit: usize,
) -> Result<Vec<StoredMessage>> {
    let found = passages(store, conversation, end, query, Effort::Asked, limit).await?;
    let chosen = with_neighbours(found.iter().map(|(passage, is_hit)| (passage.message, *is_hit)));
    let chosen: Vec<_> = chosen.filter(|index| (0..end).contains(index)).take(limit).collect();
    store.messages_at(conversation, &chosen).await
}

/// Places in the order in which they are worth showing, from those that are ranked and whether each is a hit.
pub(super) fn with_neighbours(ranked: impl Iterator<Item = (i64, bool)> + Clone) -> impl Iterator<Item = i64> {
    let hits = ranked.clone().filter(|(_, is_hit)| *is_hit).map(|(place, _)| place);
    let around = |place| [place + 1, place - 1];
    let leading = hits.clone().take(LEADING_HITS).flat_map(move |place| [place].into_iter().chain(around(place)));
    let mut seen = HashSet::new();
    leading.chain(ranked.map(|(place, _)| place)).chain(hits.flat_map(around)).filter(move |place| seen.insert(*place))
}

/// The best passages first, each with whether it is a hit, from at least `messages` messages if there are that many.
pub(super) async fn passages(
    store: &Store,
    conversation: ConversationKey,
    end: i64,
    query: &str,
    effort: Effort,
    messages: usize,
) -> Result<Vec<(Passage, bool)>> {
    if end == 0 {
        return Ok(Vec::new());
    }
    let terms = terms::of_query(query, effort == Effort::Asked);
    if terms.is_empty() {
        return Ok(Vec::new());
    }
    let candidates = rank(store, &index(store, conversation, end).await?, &terms, effort.depth()).await?.candidates();
    let (mut scored, mut distinct) = (Vec::new(), HashSet::new());
    // More than one round is needed only where a huge message holds most of the best passages.
    for round in candidates.chunks((2 * messages).max(32)).take(8) {
        let by_number: HashMap<_, _> = round.iter().map(|candidate| (candidate.number, candidate)).collect();
        for passage in store.passages(conversation, &by_number.keys().copied().collect::<Vec<_>>()).await? {
            let candidate = by_number[&passage.number];
            scored.push((candidate.score(passage.chars), passage, candidate.is_hit()));
            distinct.insert(passage.message);
        }
        if distinct.len() >= messages {
            break;
        }
    }
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.number.cmp(&a.1.number)));
    Ok(scored.into_iter().map(|(_, passage, is_hit)| (passage, is_hit)).collect())
}

async fn rank(store: &Store, index: &SearchIndex, terms: &[String], depth: usize) -> Result<Ranking> {
    let matches = store.matches(index, &terms.chunks(1).collect::<Vec<_>>(), depth).await?;
    let mut ranking = Ranking::new(&matches, depth, index.searchable);
    // Terms that are each too frequent to be read back to the start may still be rare together.
    let frequent: Vec<_> = (0..terms.len()).filter(|&term| matches[term].len() == depth).collect();
    if frequent.len() > 1 {
        let together: Vec<_> = frequent.iter().map(|&term| terms[term].clone()).collect();
        let found = store.matches(index, &[&together], depth).await?.concat();
        frequent.into_iter().for_each(|term| ranking.add(term, &found));
    }
    Ok(ranking)
}

/// The conversation's index, once it holds the messages before number `end`.
pub async fn index(store: &Store, conversation: ConversationKey, end: i64) -> Result<SearchIndex> {
    loop {
        let index = store.search_index(conversation, end).await?;
        if index.messages >= end {
            return Ok(index);
        }
        let next = index.messages..index.messages + BATCH_MESSAGES;
        let messages = store.messages_within(conversation, next, End::Oldest, BATCH_BYTES).await?;
        if messages.is_empty() {
            return Ok(index);
        }
        let mut passages = Vec::new();
        for message in &messages {
            let mut start = 0;
            for text in slices(message.content.text()) {
                let (number, chars) = (passages.len() as i64, text.chars().count() as i64);
                passages.push((Passage { number, message: message.index, start, chars }, terms::of_passage(text)));
                start += chars;
                // A megabyte of text must not keep this thread from other runs.
                tokio::task::consume_budget().await;
            }
        }
        store.extend_index(&index, messages.len() as i64, &passages).await?;
    }
}

/// `text` in passages that end with a sentence where they can, or else with a word.
fn slices(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = &text[..text.floor_char_boundary(PASSAGE_BYTES)];
        let after_last = |marks: &[&str]| {
            let end = marks.iter().filter_map(|mark| Some(most.rfind(mark)? + mark.len())).max();
            end.filter(|end| most.len() < text.len() && *end > PASSAGE_BYTES / 3)
        };
        let end =
            after_last(&["\n", ". ", "? ", "! ", "。", "？", "！"]).or_else(|| after_last(&[" ", ",", "，", "、"]));
        let (slice, rest) = text.split_at(end.unwrap_or(most.len()));
        text = rest;
        (!slice.is_empty()).then_some(slice)
    })
}
