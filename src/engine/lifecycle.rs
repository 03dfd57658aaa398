//! Opening the engine and shutting it down.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use uuid::Uuid;

use super::{Capacity, Engine, Shared, Snapshot, seat::Roster, worker::log_failure};
use crate::{
    config::{Config, ConfigError},
    memory::Memory,
    store::{Letter, Scope, Store, StoreError},
};

/// How long each closing exchange with the database may take. If it is down, the lease does the same job later.
const FAREWELL: Duration = Duration::from_secs(3);

impl Engine {
    pub(crate) async fn launch(
        config: &Config,
        store: Store,
        snapshot: Snapshot,
        scope: Scope,
    ) -> Result<Self, ConfigError> {
        let (worker, lease) = (Uuid::now_v7(), config.database.lease);
        let memory = Memory::new(snapshot.memory, store.clone(), snapshot.chain.clone(), worker);
        store.renew_lease(worker, lease).await.map_err(|error| ConfigError::setting("DATABASE_URL", error))?;
        let shared = Arc::new(Shared {
            memory,
            store,
            snapshot: Arc::new(snapshot),
            capacity: Capacity::new(&config.engine),
            grace: config.engine.shutdown_grace,
            retention: config.engine.retention,
            worker,
            scope,
            lease,
            renewed_at: Mutex::new(Instant::now()),
            no_takeover_before: Mutex::new(Instant::now()),
            roster: Roster::default(),
            drivers: TaskTracker::new(),
            work_is_ready: Notify::new(),
            draining: AtomicBool::new(false),
        });
        let it = shared.clone();
        let background = tokio::spawn(async move {
            tokio::join!(
                it.keep_lease(),
                it.find_work(),
                it.deliver_mail(),
                it.follow_runs(),
                it.publish_drafts(),
                it.erase_expired()
            );
        });
        Ok(Self { shared, background: Arc::new(AbortOnDropHandle::new(background)) })
    }

    /// Takes no more work, gives running work `ERRAND_SHUTDOWN_SECS` to finish, and hands the rest over to other
    /// processes. With [`Scope::OwnRuns`] nobody is expected to take over, so its runs are cancelled instead.
    pub async fn shutdown(&self) {
        let shared = &self.shared;
        if shared.scope == Scope::OwnRuns {
            within_farewell(shared.cancel_own_runs()).await;
        }
        shared.draining.store(true, Relaxed);
        shared.drivers.close();
        timeout(shared.grace, shared.drivers.wait()).await.ok();

        shared.memory.shutdown().await;
        self.background.abort();
        shared.roster.seats().iter().for_each(|seat| seat.revoked.notify_one());
        timeout(FAREWELL, shared.drivers.wait()).await.ok();
        within_farewell(shared.store.resign(shared.worker)).await;
        shared.roster.undriven_feeds().iter().for_each(|feed| feed.close());
        shared.snapshot.toolbox.shutdown().await;
    }
}

impl Shared {
    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    async fn cancel_own_runs(&self) -> Result<(), StoreError> {
        for run in self.store.held_by(self.worker).await? {
            self.store.post(run, &Letter::Cancel).await?;
            self.ring(run);
        }
        while !self.store.held_by(self.worker).await?.is_empty() {
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

async fn within_farewell(exchange: impl Future<Output = Result<(), StoreError>>) {
    if let Ok(Err(error)) = timeout(FAREWELL, exchange).await {
        log_failure(&error);
    }
}
