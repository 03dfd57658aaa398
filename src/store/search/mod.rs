//! The full-text index: FTS5 or Postgres text search. It only says which passages hold which terms. Making terms and
//! ranking are left to [`memory`](crate::memory), so both databases give the same results.

mod documents;
mod index;
mod query;

use std::fmt::Write;

pub(super) use documents::index_document_terms;
pub use index::{IndexPosition, SearchIndex};
pub use query::Excerpt;
pub(super) use query::numbers;
use sha2::{Digest, Sha256};

/// An FTS5 rowid has the passage's number in this many bits, below the conversation's key.
const NUMBER_BITS: u32 = 28;

/// The two kinds of text in a conversation. Each is numbered and searched apart, so that long tool results neither
/// crowd out what was said nor come between a question and its answer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Corpus {
    Messages,
    ToolResults,
}

impl Corpus {
    /// What is added to a passage's number when it is stored.
    fn offset(self) -> i64 {
        (self as i64) << (NUMBER_BITS - 1)
    }
}

/// A slice of a message or of one of its tool results, measured in characters.
#[derive(Debug, Clone, Copy)]
pub struct Passage {
    pub message: i64,
    /// For a slice of a tool result: its place among the message's findings.
    pub finding: Option<i64>,
    pub start: i64,
    pub chars: i64,
}

impl Passage {
    fn corpus(&self) -> Corpus {
        if self.finding.is_some() { Corpus::ToolResults } else { Corpus::Messages }
    }
}

/// `terms` as tokens that both databases take as they are, whatever the script.
fn tokens(prefix: &str, salt: &[u8], terms: &[String], separator: &str) -> String {
    let mut tokens = String::new();
    for term in terms {
        let hash = Sha256::new().chain_update(salt).chain_update(term).finalize();
        let hash = hash[..5].iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let separator = if tokens.is_empty() { "" } else { separator };
        write!(tokens, "{separator}{prefix}{hash:x}").ok();
    }
    tokens
}
