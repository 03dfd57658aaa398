//! Claims the runs that are ready or whose process has lost its lease, and keeps their drivers in step with the database.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{sleep, timeout};

use super::{Lease, POLL_INTERVAL, log_failure};
use crate::{
    domain::RunId,
    engine::run::{Worker, spawn_driver},
    store::StoreError,
};

const CLAIM_INTERVAL: Duration = Duration::from_millis(200);
const CLAIMS_AT_ONCE: usize = 64;

pub async fn claim_runs(worker: &Arc<Worker>, lease: &Lease, max_runs: usize) {
    loop {
        // Resumed runs may exceed `max_runs`. Otherwise an approved run could wait as long as new ones keep coming.
        let has_room = worker.tasks.len() < 2 * max_runs + CLAIMS_AT_ONCE;
        let mut claims = Vec::new();
        if has_room && lease.is_fresh() && !worker.is_draining() {
            let claiming = worker.store.claim(worker.id, worker.scope, lease.may_take_over(), CLAIMS_AT_ONCE);
            claims = claiming.await.inspect_err(log_failure).unwrap_or_default();
        }
        let there_are_more = claims.len() == CLAIMS_AT_ONCE;
        claims.into_iter().for_each(|claim| spawn_driver(worker, claim, None));
        if !there_are_more {
            timeout(CLAIM_INTERVAL, worker.run_ready.notified()).await.ok();
        }
    }
}

/// Wakes the drivers here when another process has sent their runs a command.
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

/// Compares the drivers here with what the database says. They differ after a takeover, an erasure, or a commit that
/// went through although its answer was lost.
pub async fn audit_claims(worker: &Worker, lease: &Lease) {
    let mut undriven = HashSet::new();
    loop {
        sleep(lease.period()).await;
        audit(worker, &mut undriven).await.inspect_err(log_failure).ok();
    }
}

async fn audit(worker: &Worker, undriven: &mut HashSet<(RunId, i64)>) -> Result<(), StoreError> {
    let active = worker.runs.all();
    let mut held: HashMap<_, _> = worker.store.driven_by(worker.id).await?.into_iter().collect();
    for run in active {
        if held.remove(&run.claim.run) != Some(run.claim.epoch) {
            run.revoke.notify_one();
        }
    }
    held.retain(|&run, _| worker.runs.get(run).is_none());
    // A run that was accepted this moment has no driver yet either, so only one that is found twice counts.
    let earlier = std::mem::replace(undriven, held.into_iter().collect());
    for &(run, epoch) in undriven.intersection(&earlier) {
        worker.store.release(run, epoch, worker.reservation(), false).await?;
    }
    Ok(())
}
