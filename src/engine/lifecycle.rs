//! Starting the engine's background work, saying whether it is ready, and shutting it down.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Capacity, Engine, EngineError, Parts, Result, Snapshot,
    cluster::{self, JobRunner, Lease, log_failure},
    erase::{erase_abandoned_imports, erase_expired, erase_unused_files},
    run::Worker,
};
use crate::{
    config::{Config, ConfigError},
    store::{Command, Scope, Store, StoreError},
    supervise::supervise,
};

/// How long each step of a shutdown may wait for the database. If it is down, the lease does the same job later.
const STEP_TIMEOUT: Duration = Duration::from_secs(3);

impl Engine {
    pub(crate) async fn launch(
        config: &Config,
        store: Store,
        snapshot: Snapshot,
        scope: Scope,
    ) -> Result<Self, ConfigError> {
        let worker = Arc::new(Worker::new(store, snapshot, scope));
        let lease = Lease::acquire(&worker, config.database.lease).await;
        let parts = Arc::new(Parts {
            lease: lease.map_err(|error| ConfigError::setting("DATABASE_URL", error))?,
            capacity: Capacity::new(&config.engine),
            jobs: JobRunner::default(),
            settings: config.engine,
            stopped: CancellationToken::new(),
            worker,
        });
        tokio::spawn(parts.stopped.clone().run_until_cancelled_owned(background(parts.clone())));
        Ok(Self { _stop_on_drop: Arc::new(parts.stopped.clone().drop_guard()), parts })
    }

    /// Runs that are under way keep the settings that they have.
    pub(crate) fn replace_snapshot(&self, snapshot: Snapshot) {
        self.parts.worker.replace_snapshot(snapshot);
    }

    /// Notified when this process should read its settings again.
    pub(crate) fn reload_requests(&self) -> Arc<Notify> {
        self.parts.lease.reload_requests.clone()
    }

    /// Each finds out when it next renews its lease.
    pub(crate) async fn ask_others_to_reload(&self) -> Result<()> {
        Ok(self.parts.worker.store.ask_others_to_reload(self.parts.worker.id).await?)
    }

    /// Whether this process can take a run now.
    pub async fn check_ready(&self) -> Result<()> {
        let Parts { worker, lease, .. } = &*self.parts;
        if worker.is_draining() {
            Err(EngineError::Draining)
        } else if !lease.is_fresh() {
            Err(EngineError::NotReady("renew its lease"))
        } else if !worker.store.can_commit() {
            Err(EngineError::NotReady("commit"))
        } else {
            Ok(worker.store.ping().await?)
        }
    }

    /// Takes no more work, gives running work `ERRAND_SHUTDOWN_SECS` to finish, and hands the rest over to other
    /// processes. With [`Scope::OwnRuns`] nobody is expected to take over, so its runs are cancelled instead.
    pub async fn shutdown(&self) {
        let Parts { worker, jobs, settings, stopped, .. } = &*self.parts;
        if worker.scope == Scope::OwnRuns {
            briefly(cancel_own_runs(worker)).await;
        }
        worker.tasks.close();
        timeout(settings.shutdown_grace, worker.tasks.wait()).await.ok();

        jobs.shutdown(worker).await;
        stopped.cancel();
        worker.runs.all().iter().for_each(|run| run.revoke.notify_one());
        timeout(STEP_TIMEOUT, worker.tasks.wait()).await.ok();
        briefly(worker.store.flush_usage()).await;
        briefly(worker.store.resign(worker.id)).await;
        worker.runs.undriven_feeds().iter().for_each(|feed| feed.close());
        worker.snapshot().toolbox.shutdown().await;
    }
}

async fn background(parts: Arc<Parts>) {
    let Parts { worker, lease, capacity, jobs, settings, .. } = &*parts;
    tokio::join!(
        supervise("lease", || lease.keep(worker)),
        supervise("claims", || cluster::claim_runs(worker, lease, settings.max_runs)),
        supervise("audit", || cluster::audit_claims(worker, lease)),
        supervise("inbox", || cluster::wake_drivers(worker)),
        supervise("follower", || cluster::follow_runs(worker)),
        supervise("drafts", || cluster::publish_drafts(worker)),
        supervise("jobs", || jobs.run(worker, lease)),
        supervise("indexing", || cluster::keep_indexed(worker)),
        supervise("retention", || erase_expired(&worker.store, settings.retention)),
        supervise("imports", || erase_abandoned_imports(&worker.store)),
        supervise("files", || erase_unused_files(&worker.store)),
        supervise("ledger", || flush_usage(&worker.store)),
        supervise("rate limits", || capacity.forget_idle_owners()),
    );
}

/// For the requests that no commit follows, such as a summary's.
async fn flush_usage(store: &Store) {
    loop {
        sleep(Duration::from_millis(250)).await;
        store.flush_usage().await.inspect_err(log_failure).ok();
    }
}

async fn cancel_own_runs(worker: &Worker) -> Result<(), StoreError> {
    for run in worker.store.held_by(worker.id).await? {
        worker.send(run, &Command::Cancel).await?;
    }
    while !worker.store.held_by(worker.id).await?.is_empty() {
        sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

async fn briefly(step: impl Future<Output = Result<(), StoreError>>) {
    if let Ok(Err(error)) = timeout(STEP_TIMEOUT, step).await {
        log_failure(&error);
    }
}
