//! Conversations of any length at a flat cost. Every message is kept; a run is shown notes on the old ones, the recent
//! ones whole, and the old passages that bear on its request.

mod context;
mod findings;
mod notes;
mod ranking;
pub mod recall;
pub mod search;
mod size;
mod summarizer;
mod terms;
mod upkeep;

use std::sync::Arc;

pub use context::Context;
pub use findings::findings;

use crate::{
    config::{ConfigError, Env},
    llm::Chain,
    store::{Store, WorkerId},
};

#[derive(Clone)]
pub struct Memory {
    store: Store,
    chain: Arc<Chain>,
    worker: WorkerId,
    /// Once more than `threshold` messages are unsummarized, all but the newest `window` are summarized.
    threshold: i64,
    window: i64,
    jobs: Arc<upkeep::Jobs>,
}

impl Memory {
    pub fn new(env: &Env, store: Store, chain: Arc<Chain>, worker: WorkerId) -> Result<Self, ConfigError> {
        let window = env.number("CONTEXT_WINDOW_SIZE", 0..=1_000_000)?.unwrap_or(10);
        let threshold = env.number("CONVERSATION_MEMORY_THRESHOLD", 0..=1_000_000_000)?.unwrap_or(20).max(window);
        Ok(Self { store, chain, worker, threshold, window, jobs: Arc::default() })
    }
}
