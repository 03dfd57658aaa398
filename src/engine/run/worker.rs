//! This process as one of the workers on its database.

use std::sync::{Arc, RwLock};

use tokio::sync::Notify;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use super::active::ActiveRuns;
use crate::{
    domain::{RunId, WorkerId},
    engine::Snapshot,
    store::{Command, Scope, Store, StoreError},
};

pub struct Worker {
    pub id: WorkerId,
    pub scope: Scope,
    pub store: Store,
    pub runs: ActiveRuns,
    /// Drivers, and whatever else a shutdown waits for. Closed once the process is draining.
    pub tasks: TaskTracker,
    /// Wakes the loop that claims runs, so that it need not wait for its next poll.
    pub run_ready: Notify,
    /// The same for the loop that claims jobs.
    pub job_due: Notify,
    /// Wakes the loop that keeps collections in step with the settings.
    pub reconfigured: Notify,
    snapshot: RwLock<Arc<Snapshot>>,
}

impl Worker {
    pub fn new(store: Store, snapshot: Snapshot, scope: Scope) -> Self {
        Self {
            id: Uuid::now_v7(),
            scope,
            store,
            runs: ActiveRuns::default(),
            tasks: TaskTracker::new(),
            run_ready: Notify::new(),
            job_due: Notify::new(),
            reconfigured: Notify::new(),
            snapshot: RwLock::new(snapshot.into()),
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().expect("never poisoned").clone()
    }

    pub fn replace_snapshot(&self, snapshot: Snapshot) {
        *self.snapshot.write().expect("never poisoned") = snapshot.into();
        self.reconfigured.notify_one();
    }

    pub fn is_draining(&self) -> bool {
        self.tasks.is_closed()
    }

    /// This worker, if the runs that it parks or queues are kept for it. None if any worker may claim them.
    pub fn reservation(&self) -> Option<WorkerId> {
        self.scope.reservation(self.id)
    }

    /// Returns false if the run has ended, or already has such a command.
    pub async fn send(&self, run: RunId, command: &Command) -> Result<bool, StoreError> {
        let sent = self.store.send(run, command).await?;
        self.wake(run);
        Ok(sent)
    }

    /// For a run that the store has just woken. Other processes find that out by polling.
    pub fn wake(&self, run: RunId) {
        if let Some(run) = self.runs.get(run) {
            run.wake.notify_one();
        }
        self.run_ready.notify_one();
    }
}
