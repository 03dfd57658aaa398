//! Keeps collections and facts in step with the settings.

use std::time::Duration;

use tokio::time::timeout;

use super::log_failure;
use crate::{
    engine::{Snapshot, run::Worker},
    store::StoreError,
};

/// How often indexing that has been given up on is asked for again.
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

pub async fn keep_indexed(worker: &Worker) {
    let mut is_adopted = false;
    loop {
        let snapshot = worker.snapshot();
        is_adopted = is_adopted || adopt(&snapshot).await.inspect_err(log_failure).is_ok();
        for collection in &snapshot.toolbox.knowledge.collections {
            collection.request_indexing(worker.id).await.inspect_err(log_failure).ok();
            worker.job_due.notify_one();
            collection.load_vectors().await.inspect_err(log_failure).ok();
        }
        drop(snapshot);
        is_adopted &= timeout(RETRY_INTERVAL, worker.reconfigured.notified()).await.is_err();
    }
}

async fn adopt(snapshot: &Snapshot) -> Result<(), StoreError> {
    for collection in &snapshot.toolbox.knowledge.collections {
        collection.adopt_settings().await?;
    }
    snapshot.memory.facts.request_embeddings().await
}
