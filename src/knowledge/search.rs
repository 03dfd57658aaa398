//! Searches a collection. The word index and the vectors each name some passages, and those are then read and scored.

use std::collections::HashMap;

use super::{Collection, off_runtime};
use crate::{
    domain::Owner,
    memory::search::{Ranking, Relevance, rarity, scores, terms},
    store::{DocumentPassage, Result, StoredPassage},
};

/// How many of a term's passages are read from the index. This keeps the time flat as a collection grows.
const DEPTH: usize = 500;
/// How many passages the words name at least, and the vectors too.
const CANDIDATES: usize = 48;
/// How many more are named for the terms in their headings and their document's name.
const TITLED_CANDIDATES: usize = 16;
/// Each takes two of the 64 places in a ranking.
const MOST_TERMS: usize = 32;
/// The index says only whether a passage holds a term. One that it holds this often is entered a second time, with a mark.
const PROMINENT: usize = 3;
/// What is left of a passage's score for each better one from the same page, so that one page does not fill the list.
const REPEAT_SHARE: f64 = 0.85;

impl Collection {
    /// The best passages first. The ledger counts the query's embedding for `owner`.
    pub async fn search(&self, owner: &Owner, text: &str, limit: usize) -> Result<Vec<StoredPassage>> {
        let (mut query, count) = (terms::of_query(text, true), limit.max(CANDIDATES));
        query.truncate(MOST_TERMS);
        let counters = self.store.collection_counters(self.key).await?;
        let by_meaning = async {
            let Some(embedder) = self.embedder.as_ref().filter(|_| counters.embeddings > 0) else { return Ok(None) };
            let Some(meaning) = embedder.embed_query(owner, text).await else { return Ok(None) };
            let vectors = self.vectors_as_of(counters, &embedder.name).await?;
            Ok(Some(off_runtime(move || (vectors.nearest(&meaning, count), meaning)).await))
        };
        let ((mut ids, weights), by_meaning) =
            tokio::try_join!(self.by_words(&query, counters.passages, count), by_meaning)?;
        let mut similarities = HashMap::new();
        if let Some((nearest, meaning)) = by_meaning {
            ids.extend(nearest);
            let vectors = self.vectors.read().await;
            similarities
                .extend(ids.iter().filter_map(|id| Some((*id, vectors.by_passage.get(id)?.similarity(&meaning)?))));
        }
        ids.sort_unstable();
        ids.dedup();
        let found = self.store.document_passages(&ids).await?;
        let rank = move || {
            let relevance = |it: &StoredPassage| Relevance {
                terms: counted_terms(&it.source, &it.passage),
                similarity: similarities.get(&it.id).copied(),
            };
            let scores = scores(&found.iter().map(relevance).collect::<Vec<_>>(), &query, &weights);
            best_first(scores.into_iter().zip(found).collect()).take(limit).collect()
        };
        Ok(off_runtime(rank).await)
    }

    /// The ids of the `count` passages with the weightiest terms and of some with those in their titles, and the weight
    /// of each term.
    async fn by_words(&self, query: &[String], passages: i64, count: usize) -> Result<(Vec<i64>, Vec<f64>)> {
        let marked = [prominent, titled].into_iter().flat_map(|mark| query.iter().map(move |term| mark(term)));
        let entries: Vec<_> = query.iter().cloned().chain(marked).collect();
        let mut matches = self.store.document_matches(self.key, &entries.chunks(1).collect::<Vec<_>>(), DEPTH).await?;
        let in_titles = matches.split_off(2 * query.len());
        let weight = |found: &Vec<i64>| {
            let among = if found.len() < DEPTH { passages } else { passages.min(found[DEPTH - 1] - found[0] + 1) };
            rarity(found.len(), among.max(found.len() as i64))
        };
        let weights: Vec<_> = matches[..query.len()].iter().map(weight).collect();
        let extra_weights = weights.iter().map(|weight| weight / 2.0);
        let mut ranking =
            Ranking::with_weights(&matches, weights.iter().copied().chain(extra_weights).collect(), passages);

        // A term that is too frequent to be read to its end is looked for again beside the rarest, and beside its like.
        let frequent: Vec<_> = (0..query.len()).filter(|&term| matches[term].len() == DEPTH).collect();
        let present = (0..query.len()).filter(|&term| !matches[term].is_empty());
        let rarest = present.max_by(|&a, &b| weights[a].total_cmp(&weights[b]));
        let pairs = frequent.iter().filter_map(|&term| Some(vec![term, rarest.filter(|rarest| *rarest != term)?]));
        let groups: Vec<_> = pairs.chain((frequent.len() > 1).then(|| frequent.clone())).collect();
        let together: Vec<Vec<_>> =
            groups.iter().map(|group| group.iter().map(|&at| query[at].clone()).collect()).collect();
        let together: Vec<_> = together.iter().map(Vec::as_slice).collect();
        for (group, found) in groups.iter().zip(self.store.document_matches(self.key, &together, DEPTH).await?) {
            group.iter().for_each(|&term| ranking.add(term, &found));
        }
        // Many passages may tie on their terms, and one that is about them must not lose for being newer.
        let by_title = Ranking::with_weights(&in_titles, weights.clone(), passages).hits();
        let hits = ranking.hits().into_iter().take(count).chain(by_title.into_iter().take(TITLED_CANDIDATES));
        Ok((hits.map(|(id, _)| id).collect(), weights))
    }
}

fn best_first(mut scored: Vec<(f64, StoredPassage)>) -> impl Iterator<Item = StoredPassage> {
    let order = |a: &(f64, StoredPassage), b: &(f64, StoredPassage)| b.0.total_cmp(&a.0).then(a.1.id.cmp(&b.1.id));
    scored.retain(|(score, _)| *score > 0.0);
    scored.sort_by(order);
    let mut shares = HashMap::new();
    for (score, found) in &mut scored {
        let share = shares.entry((found.source.clone(), found.passage.page)).or_insert(1.0);
        (*score, *share) = (*score * *share, *share * REPEAT_SHARE);
    }
    scored.sort_by(order);
    scored.into_iter().map(|(_, found)| found)
}

/// A passage is also found by its document's name and by its headings, which count twice.
fn counted_terms(source: &str, DocumentPassage { heading, text, .. }: &DocumentPassage) -> HashMap<String, usize> {
    terms::counted(&format!("{}\n{heading}\n{heading}\n{text}", name_of(source)))
}

fn name_of(source: &str) -> &str {
    source.rsplit_once('.').map_or(source, |(name, _extension)| name)
}

pub(super) fn index_terms(source: &str, passage: &DocumentPassage) -> Vec<String> {
    let entries = |(term, count): (String, usize)| [(count >= PROMINENT).then(|| prominent(&term)), Some(term)];
    let in_title = terms::counted(&format!("{}\n{}", name_of(source), passage.heading));
    let in_title = in_title.keys().map(|term| titled(term));
    counted_terms(source, passage).into_iter().flat_map(entries).flatten().chain(in_title).collect()
}

/// No term has a space.
fn prominent(term: &str) -> String {
    format!("{term} !")
}

/// The entry for a term of the document's name or of a heading.
fn titled(term: &str) -> String {
    format!("{term} #")
}
