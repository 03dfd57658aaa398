//! The `recall` tool's search through all of an owner's conversations.
//!
//! Each conversation has an index of its own. All are asked which passages hold the terms, and the best are then
//! searched as a single conversation is.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    domain::{ConversationKey, Owner},
    memory::{
        recall,
        search::{ConversationSearch, Ranking, SearchBounds, SearchMode, rarity},
    },
    store::{Conversation, Result, Store},
};

const MOST_CONVERSATIONS: usize = 4;
const TOKENS_EACH: usize = 400;
const CONVERSATIONS_A_PAGE: usize = 200;
/// Conversations are indexed as they are met, so a search that runs out of time gets further when it is repeated.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const OUT_OF_TIME: &str = "There was no time to search the oldest conversations.";

/// What `query` finds in the conversation `current`, and then in the owner's others.
pub async fn look_up_everywhere(
    store: &Store,
    owner: &Owner,
    current: ConversationKey,
    query: &str,
) -> Result<Option<String>> {
    let (hits, is_complete) = conversations_with_hits(store, owner, current, query).await?;
    let mut found = vec![recall::look_up(store, current, query).await?];
    for Conversation { key, message_count, title, .. } in best_first(hits).take(MOST_CONVERSATIONS) {
        let passages = recall::passages_before(store, key, message_count, query, TOKENS_EACH).await?;
        found.push(passages.map(|passages| format!("In another conversation, which began {title:?}:\n{passages}")));
    }
    found.push((!is_complete).then(|| OUT_OF_TIME.into()));
    Ok(recall::paragraphs(found))
}

/// For each term, the passages of a conversation that hold it.
type Matches = Vec<Vec<i64>>;

struct Hits {
    /// The most recently used first.
    conversations: Vec<(Conversation, Matches)>,
    /// How many passages were searched.
    passages: i64,
}

async fn conversations_with_hits(
    store: &Store,
    owner: &Owner,
    current: ConversationKey,
    query: &str,
) -> Result<(Hits, bool)> {
    let (mut hits, mut cursor, started) = (Hits { conversations: Vec::new(), passages: 0 }, None, Instant::now());
    loop {
        let page = store.conversations(owner, cursor, CONVERSATIONS_A_PAGE).await?;
        for other in page.items.into_iter().filter(|conversation| conversation.key != current) {
            if started.elapsed() > TIME_LIMIT {
                return Ok((hits, false));
            }
            let bounds = SearchBounds::all_before(other.message_count);
            let search = ConversationSearch::new(store, other.key, bounds, query, SearchMode::Explicit).await?;
            let Some(search) = search else { continue };
            let (matches, passages) = search.matches_in_any_corpus().await?;
            hits.passages += passages;
            hits.conversations.extend(matches.iter().any(|found| !found.is_empty()).then_some((other, matches)));
        }
        cursor = page.next;
        if cursor.is_none() {
            return Ok((hits, true));
        }
    }
}

/// By their best passage, with a term's rarity measured across all of them.
fn best_first(Hits { conversations, passages }: Hits) -> impl Iterator<Item = Conversation> {
    let holding = |term: usize| conversations.iter().map(|(_, matches)| matches[term].len()).sum();
    let terms = conversations.first().map_or(0, |(_, matches)| matches.len());
    let weights: Vec<_> = (0..terms).map(|term| rarity(holding(term), passages)).collect();
    let best = |matches| Ranking::with_weights(matches, weights.clone(), passages).hits()[0].1;
    let mut scored: Vec<_> = conversations.iter().map(|(it, matches)| (best(matches), it.clone())).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().map(|(_, conversation)| conversation)
}
