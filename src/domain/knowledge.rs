//! Documents and facts as callers see them, and the vectors by which they are found.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A collection's row.
pub type CollectionKey = i64;

/// A document, or a page of one, that a search gave to a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DocumentSource {
    pub collection: String,
    /// The document's name in its collection.
    pub source: String,
    /// From 1. Null unless the document is a PDF.
    pub page: Option<i64>,
}

/// Something that is known about an owner, in every conversation.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Fact {
    pub memory_id: String,
    pub fact: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

/// The direction of an embedding, in one byte for each dimension. That is a quarter of the memory, and changes a
/// similarity by less than 0.01. The empty vector stands for a text that the model refused.
#[derive(Debug, Clone, Default)]
pub struct Vector {
    components: Box<[i8]>,
    length: f32,
}

impl Vector {
    pub fn new(embedding: &[f32]) -> Self {
        let largest = embedding.iter().fold(f32::MIN_POSITIVE, |largest, x| x.abs().max(largest));
        Self::of(embedding.iter().map(|x| (x / largest * 127.0).round() as i8).collect())
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::of(bytes.iter().map(|byte| byte.cast_signed()).collect())
    }

    fn of(components: Box<[i8]>) -> Self {
        Self { length: dot(&components, &components).sqrt(), components }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.components.iter().map(|component| component.cast_unsigned()).collect()
    }

    /// The cosine, or None if the two cannot be compared.
    pub fn similarity(&self, other: &Self) -> Option<f32> {
        let lengths = self.length * other.length;
        let is_comparable = self.components.len() == other.components.len() && lengths > 0.0;
        is_comparable.then(|| dot(&self.components, &other.components) / lengths)
    }
}

/// The sum cannot overflow below 130,000 dimensions.
fn dot(a: &[i8], b: &[i8]) -> f32 {
    a.iter().zip(b).fold(0_i32, |sum, (a, b)| sum.wrapping_add(i32::from(*a) * i32::from(*b))) as f32
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_stored_vector_keeps_its_similarities(a in vec(-1_f32..1.0, 384), b in vec(-9_f32..9.0, 384)) {
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            let exact = dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt();
            let stored = Vector::from_bytes(&Vector::new(&a).to_bytes());
            prop_assert!((stored.similarity(&Vector::new(&b)).unwrap() - exact).abs() < 0.01);
            prop_assert_eq!(stored.similarity(&Vector::new(&b[1..])), None);
        }
    }
}
