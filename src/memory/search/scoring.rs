//! Scores texts that stand alone, as facts and the passages of documents do: by their words, and by their meaning.

use std::collections::HashMap;

/// BM25's usual constants: how soon the repeats of a term stop counting, and how much a text's length does.
const SATURATION: f64 = 1.2;
const LENGTH_EFFECT: f64 = 0.75;
/// The part of a fused score that meaning decides.
const MEANING_SHARE: f64 = 0.5;

/// What is known of a text that may answer a query.
pub struct Relevance {
    /// How often it holds each of its terms.
    pub terms: HashMap<String, usize>,
    /// None if it or the query has no vector.
    pub similarity: Option<f32>,
}

impl Relevance {
    fn length(&self) -> f64 {
        self.terms.values().sum::<usize>() as f64
    }

    fn bm25(&self, query: &[String], weights: &[f64], usual_length: f64) -> f64 {
        let damping = SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * self.length() / usual_length);
        let score =
            |(term, weight)| self.terms.get(term).map(|&count| weight * count as f64 / (count as f64 + damping));
        query.iter().zip(weights).filter_map(score).sum()
    }
}

/// A score from 0 to 1 for each text. It is 0 only if neither its words nor its meaning have to do with the query.
///
/// Models differ in the range of their similarities, so those count by where they lie between the worst and the best.
pub fn scores(texts: &[Relevance], query: &[String], weights: &[f64]) -> Vec<f64> {
    let usual_length = texts.iter().map(Relevance::length).sum::<f64>() / texts.len() as f64;
    let by_words: Vec<_> = texts.iter().map(|text| text.bm25(query, weights, usual_length)).collect();
    let best_by_words = by_words.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let similarities = texts.iter().filter_map(|text| text.similarity);
    let (worst, best) = similarities.fold((1.0_f32, 0.0_f32), |(worst, best), it| (worst.min(it), best.max(it)));
    // The margin keeps the worst above 0.
    let floor = (worst - 0.01).max(0.0);
    let fuse = |(text, by_words): (&Relevance, f64)| {
        let by_words = by_words / best_by_words;
        let by_meaning = text.similarity.map_or(by_words, |it| f64::from(((it - floor) / (best - floor)).max(0.0)));
        (1.0 - MEANING_SHARE) * by_words + MEANING_SHARE * by_meaning
    };
    texts.iter().zip(by_words).map(fuse).collect()
}
