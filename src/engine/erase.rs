//! Erasing conversations and owners on request, and conversations that have outlived the retention period.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use super::{Engine, EngineError, Parts, REACTION_TIME, Result, cluster::log_failure};
use crate::{
    domain::{ConversationKey, Job, Owner},
    store::{Command, Store},
};

const ERASURES_AT_ONCE: usize = 8;

impl Engine {
    /// Cancels the conversation's runs, then removes all that is stored of it.
    pub(crate) async fn erase(&self, conversation: ConversationKey) -> Result<()> {
        let parts = self.parts.clone();
        self.to_the_end(async move { parts.erase(conversation).await }).await
    }

    /// The same for all of an owner's conversations, and for whatever else they have stored.
    pub(crate) async fn erase_owner(&self, owner: Owner) -> Result<()> {
        let parts = self.parts.clone();
        let erasing = async move {
            let busy = parts.worker.store.busy_conversations(&owner).await?;
            let erasures = stream::iter(busy).map(Ok);
            erasures.try_for_each_concurrent(ERASURES_AT_ONCE, |conversation| parts.erase(conversation)).await?;
            Ok(parts.worker.store.erase_owner(&owner).await?)
        };
        self.to_the_end(erasing).await
    }

    /// A task of its own, so that a caller who hangs up does not leave it half done.
    async fn to_the_end(&self, erasing: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
        self.parts.worker.tasks.spawn(erasing).await.unwrap_or(Err(EngineError::Draining))
    }
}

impl Parts {
    async fn erase(&self, conversation: ConversationKey) -> Result<()> {
        let (worker, give_up_at) = (&self.worker, Instant::now() + REACTION_TIME);
        let mut unfinished = worker.store.unfinished_runs(conversation).await?;
        // A driver that does not react in time finds its run gone, and can store nothing more.
        while !unfinished.is_empty() && Instant::now() < give_up_at {
            // The queue first, or its runs would start as the one ahead of them ends.
            for run in unfinished {
                worker.send(run, &Command::Cancel).await?;
            }
            sleep(Duration::from_millis(20)).await;
            unfinished = worker.store.unfinished_runs(conversation).await?;
        }
        worker.store.erase(conversation).await?;
        for job in [Job::Summarize(conversation), Job::Index(conversation)] {
            self.jobs.abandon(&job);
        }
        Ok(())
    }
}

pub(super) async fn erase_expired(store: &Store, retention: Option<Duration>) {
    let Some(retention) = retention else { return };
    loop {
        if let Ok(conversations @ 1..) = store.erase_expired(retention).await.inspect_err(log_failure) {
            tracing::info!(conversations, "erased what has outlived ERRAND_RETENTION_DAYS");
        }
        sleep((retention / 4).min(Duration::from_secs(3600))).await;
    }
}

/// Deletes the hidden rows of imports that were killed half-way.
pub(super) async fn erase_abandoned_imports(store: &Store) {
    loop {
        sleep(Duration::from_secs(600)).await;
        store.discard_abandoned_imports(None).await.inspect_err(log_failure).ok();
    }
}

/// Deletes uploads that have expired, and whatever a crash left of a file that was being written or erased.
pub(super) async fn erase_unused_files(store: &Store) {
    loop {
        sleep((store.file_limits().upload_lifetime / 4).min(Duration::from_secs(60))).await;
        store.purge_files().await.inspect_err(log_failure).ok();
    }
}
