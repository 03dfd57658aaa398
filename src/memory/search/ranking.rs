//! Scores passages by the query's terms in and around them. Rare terms weigh most, as in BM25, and rarity is measured
//! within what is searched.

use std::collections::HashMap;

/// How much a term counts for a passage when it is only this far off. A reply seldom repeats the words of the message
/// that it answers, so what comes before weighs more.
const NEARBY: [(i64, f64); 8] =
    [(-1, 0.6), (1, 0.45), (-2, 0.45), (2, 0.35), (-3, 0.25), (3, 0.2), (-4, 0.2), (4, 0.15)];
/// A query with at least this many terms is taken for a question.
const QUESTION_TERMS: usize = 3;
/// A passage of this length gets the full weight of its terms. A longer one gets less.
const USUAL_CHARS: f64 = 150.0;

#[derive(Clone, Copy)]
pub(super) struct PassageWeight {
    pub number: i64,
    own: f64,
    nearby: f64,
}

impl PassageWeight {
    /// Whether it holds a term itself.
    pub fn is_hit(&self) -> bool {
        self.own > 0.0
    }

    /// A long passage holds more terms by chance.
    pub fn score(&self, chars: i64) -> f64 {
        self.own / (0.9 + 0.1 * (chars as f64 / USUAL_CHARS).max(0.5)) + self.nearby
    }
}

/// The weight of a term that `holding` passages hold, `among` so many.
pub fn rarity(holding: usize, among: i64) -> f64 {
    ((among as f64 + 1.0) / (holding as f64 + 0.5)).ln()
}

pub struct Ranking {
    passages: i64,
    weights: Vec<f64>,
    /// For each passage, a bit for each term that it holds.
    held: HashMap<i64, u64>,
}

impl Ranking {
    /// `matches` are each term's passages in order. Where there are `depth` of them, they are only the newest.
    pub fn new(matches: &[Vec<i64>], depth: usize, passages: i64) -> Self {
        let weight = |found: &Vec<i64>| {
            let among = if found.len() < depth { passages } else { passages - found[0] };
            rarity(found.len(), among)
        };
        Self::with_weights(matches, matches.iter().map(weight).collect(), passages)
    }

    pub fn with_weights(matches: &[Vec<i64>], weights: Vec<f64>, passages: i64) -> Self {
        let mut ranking = Self { passages, weights, held: HashMap::new() };
        matches.iter().enumerate().for_each(|(term, found)| ranking.add(term, found));
        ranking
    }

    pub fn add(&mut self, term: usize, found: &[i64]) {
        found.iter().for_each(|&number| *self.held.entry(number).or_default() |= 1 << term);
    }

    /// The passages that hold a term, each with the weight of its own terms, the best first.
    pub fn hits(&self) -> Vec<(i64, f64)> {
        let mut hits: Vec<_> = self.held.iter().map(|(number, terms)| (*number, self.weigh(*terms))).collect();
        hits.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        hits
    }

    /// The hits and their neighbours, the best first; among equals, the newest.
    pub(super) fn candidates(&self) -> Vec<PassageWeight> {
        // A keyword search wants the passage that has the word. A question is often answered a few passages away.
        let (before, after) = if self.weights.len() < QUESTION_TERMS { (1, 1) } else { (2, 3) };
        let mut numbers: Vec<_> = self.held.keys().flat_map(|number| number - before..=number + after).collect();
        numbers.retain(|number| (0..self.passages).contains(number));
        numbers.sort_unstable_by(|a, b| b.cmp(a));
        numbers.dedup();
        let mut candidates: Vec<_> = numbers.into_iter().map(|number| self.candidate(number)).collect();
        candidates.sort_by(|a, b| (b.own + b.nearby).total_cmp(&(a.own + a.nearby)));
        candidates
    }

    fn candidate(&self, number: i64) -> PassageWeight {
        let held = |number| self.held.get(&number).copied().unwrap_or_default();
        let mut counted = held(number);
        let (own, mut nearby) = (self.weigh(counted), 0.0);
        for (offset, share) in NEARBY {
            let terms = held(number + offset);
            nearby += share * self.weigh(terms & !counted);
            counted |= terms;
        }
        PassageWeight { number, own, nearby }
    }

    fn weigh(&self, mut terms: u64) -> f64 {
        let mut sum = 0.0;
        while terms != 0 {
            sum += self.weights[terms.trailing_zeros() as usize];
            terms &= terms - 1;
        }
        sum
    }
}
