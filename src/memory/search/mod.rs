//! Full-text search of one conversation's messages and tool results. They are indexed when they are first needed, so
//! a short conversation costs nothing. Facts and documents are searched with the same terms and weights.

mod folding;
mod indexing;
mod query;
mod ranking;
mod scoring;
pub mod terms;

use std::collections::HashSet;

pub use indexing::{index, slices};
pub use query::ToolExcerpt;
pub(super) use query::{ConversationSearch, SearchBounds, SearchMode};
pub use ranking::{Ranking, rarity};
pub use scoring::{Relevance, scores};

use crate::{
    domain::ConversationKey,
    store::{Corpus, MessageDetail, Page, Result, Store, StoredMessage},
};

/// This many of the best hits bring both neighbours, whatever those score.
const LEADING_HITS: usize = 3;
const TOOL_EXCERPTS_A_MESSAGE: usize = 3;

/// A message that a search found.
pub struct SearchResult {
    pub message: StoredMessage,
    /// The passages of its tool results that match, the best first.
    pub tool_results: Vec<ToolExcerpt>,
}

/// The messages before number `end` that best match `text`, with their neighbours: `limit` in all, oldest first. The
/// page starts at message number `first`.
pub async fn messages(
    store: &Store,
    conversation: ConversationKey,
    end: i64,
    text: &str,
    limit: usize,
    first: i64,
) -> Result<Page<SearchResult, i64>> {
    let query =
        ConversationSearch::new(store, conversation, SearchBounds::all_before(end), text, SearchMode::Explicit).await?;
    let Some(query) = query else { return Ok(Page { items: Vec::new(), next: None }) };
    let in_messages = query.ranked(Corpus::Messages, limit).await?;
    let mut in_tool_results = query.ranked(Corpus::ToolResults, limit).await?;
    in_tool_results.retain(|found| found.is_hit);

    // Scores from the two cannot be compared, so they take turns.
    let mut ranked: Vec<_> = in_messages.iter().enumerate().chain(in_tool_results.iter().enumerate()).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    let chosen = with_neighbours(ranked.iter().map(|(_, found)| (found.passage.message, found.is_hit)));
    let mut chosen: Vec<_> = chosen.filter(|index| (0..end).contains(index)).take(limit).collect();
    chosen.retain(|index| *index >= first);
    chosen.sort_unstable();

    let detail = if in_tool_results.is_empty() { MessageDetail::TextOnly } else { MessageDetail::WithFindings };
    let page = store.message_page(conversation, chosen, detail).await?;
    let result = |message: StoredMessage| {
        let excerpts = in_tool_results.iter().filter_map(|found| ToolExcerpt::of(&message, &found.passage));
        SearchResult { tool_results: excerpts.take(TOOL_EXCERPTS_A_MESSAGE).collect(), message }
    };
    Ok(Page { items: page.items.into_iter().map(result).collect(), next: page.next })
}

/// Numbers of passages or messages in the order in which they are worth showing. `ranked` has the best first, each
/// with whether it is a hit.
pub(super) fn with_neighbours(ranked: impl Iterator<Item = (i64, bool)> + Clone) -> impl Iterator<Item = i64> {
    let hits = ranked.clone().filter(|(_, is_hit)| *is_hit).map(|(number, _)| number);
    let around = |number| [number + 1, number - 1];
    let leading = hits.clone().take(LEADING_HITS).flat_map(move |number| [number].into_iter().chain(around(number)));
    let mut seen = HashSet::new();
    leading.chain(ranked.map(|(number, _)| number)).chain(hits.flat_map(around)).filter(move |it| seen.insert(*it))
}
