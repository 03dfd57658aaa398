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

use crate::{config::MemorySettings, domain::WorkerId, llm::Chain, store::Store};

#[derive(Clone)]
pub struct Memory {
    store: Store,
    chain: Arc<Chain>,
    worker: WorkerId,
    settings: MemorySettings,
    jobs: Arc<upkeep::Jobs>,
}

impl Memory {
    pub fn new(settings: MemorySettings, store: Store, chain: Arc<Chain>, worker: WorkerId) -> Self {
        Self { store, chain, worker, settings, jobs: Arc::default() }
    }
}
