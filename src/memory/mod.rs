//! Conversations of any length at a flat cost. Every message is kept; a run is shown notes on the old ones, the recent
//! ones whole, and the old passages that bear on its request.

mod context;
pub mod files;
mod findings;
mod notes;
pub mod personal;
pub mod recall;
pub mod search;
mod size;
mod summarizer;

use std::sync::Arc;

pub use context::Context;
pub use findings::findings;
use personal::Facts;

use crate::{
    config::{Config, ConfigError, MemorySettings},
    domain::ConversationKey,
    llm::Chain,
    store::{Store, StoreError},
};

#[derive(Clone)]
pub struct Memory {
    pub facts: Facts,
    store: Store,
    chain: Arc<Chain>,
    settings: MemorySettings,
}

impl Memory {
    pub fn new(config: &Config, store: Store, chain: Arc<Chain>) -> Result<Self, ConfigError> {
        Ok(Self { facts: Facts::new(config, store.clone())?, store, chain, settings: config.memory })
    }

    /// Brings the conversation's search index up to date.
    pub async fn index(&self, conversation: ConversationKey) -> Result<(), StoreError> {
        let (_, count) = self.store.memory(conversation).await?;
        search::index(&self.store, conversation, count).await
    }

    /// Whether a conversation with that many messages beyond its notes needs a summary.
    pub fn is_summary_due(&self, unsummarized: i64) -> bool {
        unsummarized > self.settings.threshold
    }
}
