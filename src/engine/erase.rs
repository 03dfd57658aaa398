//! Erasing conversations, on request or once they have outlived the retention period.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Engine, REACTION_TIME, Result, Shared, worker::log_failure};
use crate::store::{Conversation, Letter};

impl Engine {
    /// Cancels the conversation's runs, then removes all that is stored of it.
    pub async fn erase(&self, conversation: &Conversation) -> Result<()> {
        let (shared, key) = (self.shared.clone(), conversation.key);
        // A task of its own, so that a caller who hangs up does not leave it half done.
        let erasing = async move {
            let give_up_at = Instant::now() + REACTION_TIME;
            let mut unfinished = shared.store.unfinished_runs(key).await?;
            // A driver that does not react in time finds its run gone, and can store nothing more.
            while !unfinished.is_empty() && Instant::now() < give_up_at {
                // The queue first, or its runs would start as the one ahead of them ends.
                for run in unfinished {
                    shared.store.post(run, &Letter::Cancel).await?;
                    shared.ring(run);
                }
                sleep(Duration::from_millis(20)).await;
                unfinished = shared.store.unfinished_runs(key).await?;
            }
            shared.store.erase(key).await?;
            shared.memory.abandon(key);
            Ok(())
        };
        self.shared.drivers.spawn(erasing).await.unwrap_or(Err(super::EngineError::Draining))
    }
}

impl Shared {
    pub(super) async fn erase_expired(&self) {
        let Some(retention) = self.retention else { return };
        loop {
            if let Ok(conversations @ 1..) = self.store.erase_expired(retention).await.inspect_err(log_failure) {
                tracing::info!(conversations, "erased what has outlived ERRAND_RETENTION_DAYS");
            }
            sleep((retention / 4).min(Duration::from_secs(3600))).await;
        }
    }
}
