//! One search: its terms, and the passages that they find.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{indexing, ranking::Ranking, terms};
use crate::{
    domain::ConversationKey,
    memory::size::with_ellipses,
    store::{Corpus, Passage, Result, SearchIndex, Store, StoredMessage},
};

/// A passage may end between a name and its value, so an excerpt of a tool result takes about this much of the next.
const OVERLAP_BYTES: usize = 120;
/// How much text is indexed before an automatic search. A run cannot be cancelled meanwhile.
const MOST_INDEXED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum SearchMode {
    /// Made for every run, while its reply waits.
    Automatic,
    /// Asked for through the `recall` tool or the search route.
    Explicit,
}

/// The numbers of the messages at which a search ends.
#[derive(Clone, Copy)]
pub struct SearchBounds {
    pub messages: i64,
    /// Later tool results are found too, if they happen to be indexed.
    pub tool_results: i64,
}

impl SearchBounds {
    pub fn all_before(end: i64) -> Self {
        Self { messages: end, tool_results: end }
    }
}

pub struct ScoredPassage {
    pub number: i64,
    pub passage: Passage,
    pub score: f64,
    /// Whether it holds a term itself. If not, it is near a passage that does.
    pub is_hit: bool,
}

pub struct ConversationSearch<'a> {
    store: &'a Store,
    index: SearchIndex,
    terms: Vec<String>,
    /// How many of a term's passages are read. This is what keeps the time flat as a conversation grows.
    depth: usize,
    pub is_index_behind: bool,
}

impl<'a> ConversationSearch<'a> {
    /// Brings the index up to date. Returns None if there is nothing to search, or nothing to search for.
    pub async fn new(
        store: &'a Store,
        conversation: ConversationKey,
        bounds: SearchBounds,
        text: &str,
        mode: SearchMode,
    ) -> Result<Option<Self>> {
        let end = bounds.messages.max(bounds.tool_results);
        let terms = if end > 0 { terms::of_query(text, mode == SearchMode::Explicit) } else { Vec::new() };
        if terms.is_empty() {
            return Ok(None);
        }
        let (depth, mut bytes_left) =
            if mode == SearchMode::Automatic { (128, MOST_INDEXED_BYTES) } else { (1000, usize::MAX) };
        let index = indexing::updated(store, conversation, end, bounds.messages, &mut bytes_left).await?;
        Ok(Some(Self { store, index, terms, depth, is_index_behind: bytes_left == 0 }))
    }

    /// The best passages first, from at least `messages` messages if there are that many.
    pub async fn ranked(&self, corpus: Corpus, messages: usize) -> Result<Vec<ScoredPassage>> {
        if self.index.searchable(corpus) == 0 {
            return Ok(Vec::new());
        }
        let candidates = self.ranking(corpus).await?.candidates();
        let (mut scored, mut distinct) = (Vec::new(), HashSet::new());
        // More than one round is needed only where a huge message holds most of the best passages.
        for round in candidates.chunks((2 * messages).max(32)).take(8) {
            let by_number: HashMap<_, _> = round.iter().map(|candidate| (candidate.number, candidate)).collect();
            let numbers: Vec<_> = by_number.keys().copied().collect();
            for (number, passage) in self.store.passages(self.index.conversation, corpus, &numbers).await? {
                let (score, is_hit) = (by_number[&number].score(passage.chars), by_number[&number].is_hit());
                scored.push(ScoredPassage { number, passage, score, is_hit });
                distinct.insert(passage.message);
            }
            if distinct.len() >= messages {
                break;
            }
        }
        scored.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.number.cmp(&a.number)));
        Ok(scored)
    }

    /// For each term, the passages of messages and of tool results that hold it; and how many passages there are.
    pub async fn matches_in_any_corpus(&self) -> Result<(Vec<Vec<i64>>, i64)> {
        let (mut all, mut passages) = (vec![Vec::new(); self.terms.len()], 0);
        for corpus in [Corpus::Messages, Corpus::ToolResults].into_iter().filter(|it| self.index.searchable(*it) > 0) {
            for (all, found) in all.iter_mut().zip(self.matches(corpus).await?) {
                all.extend(found.into_iter().map(|number| passages + number));
            }
            passages += self.index.searchable(corpus);
        }
        Ok((all, passages))
    }

    async fn matches(&self, corpus: Corpus) -> Result<Vec<Vec<i64>>> {
        self.store.matches(&self.index, corpus, &self.terms.chunks(1).collect::<Vec<_>>(), self.depth).await
    }

    async fn ranking(&self, corpus: Corpus) -> Result<Ranking> {
        let Self { store, index, terms, depth, .. } = self;
        let matches = self.matches(corpus).await?;
        let mut ranking = Ranking::new(&matches, *depth, index.searchable(corpus));
        // Terms that are each too frequent to be read back to the start may still be rare together.
        let frequent: Vec<_> = (0..terms.len()).filter(|&term| matches[term].len() == *depth).collect();
        if frequent.len() > 1 {
            let together: Vec<_> = frequent.iter().map(|&term| terms[term].clone()).collect();
            let found = store.matches(index, corpus, &[&together], *depth).await?.concat();
            frequent.into_iter().for_each(|term| ranking.add(term, &found));
        }
        Ok(ranking)
    }
}

/// A passage of a tool result, with its text.
pub struct ToolExcerpt {
    /// The tool and its arguments.
    pub call: String,
    /// It has `…` at either end where the result goes on.
    pub text: String,
    pub created_at: Timestamp,
}

impl ToolExcerpt {
    /// None if `passage` is not of one of this message's tool results.
    pub fn of(message: &StoredMessage, passage: &Passage) -> Option<Self> {
        let finding = message.findings.get(passage.finding.filter(|_| passage.message == message.index)? as usize)?;
        let offset = |text: &str, chars: i64| text.char_indices().nth(chars as usize).map_or(text.len(), |(at, _)| at);
        let rest = &finding.output[offset(&finding.output, passage.start)..];
        let mut end = offset(rest, passage.chars);
        end += indexing::slices(&rest[end..], OVERLAP_BYTES).next().map_or(0, str::len);
        let text = with_ellipses(&rest[..end], passage.start > 0, end < rest.len());
        Some(Self { call: finding.call.clone(), text, created_at: message.created_at })
    }
}
