//! Wakes the drivers here when another process has sent their runs a command.

use std::sync::atomic::Ordering::Relaxed;

use tokio::time::sleep;

use super::{POLL_INTERVAL, log_failure};
use crate::engine::run::Worker;

pub async fn wake_drivers(worker: &Worker) {
    loop {
        sleep(POLL_INTERVAL).await;
        if worker.runs.count() == 0 {
            continue;
        }
        for (run, wakes) in worker.store.wake_counts(worker.id).await.inspect_err(log_failure).unwrap_or_default() {
            if let Some(run) = worker.runs.get(run).filter(|run| run.wakes_seen.load(Relaxed) < wakes) {
                run.wake.notify_one();
            }
        }
    }
}
