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

use super::{Capacity, Engine, Shared, erase, seat::Roster, worker::log_failure};
use crate::{
    agent::Agents,
    config::{Config, ConfigError},
    llm::Chain,
    memory::Memory,
    store::{Letter, Scope, Store, StoreError},
    tools::{Registry, Toolbox},
};

/// How long each closing exchange with the database may take. If it is down, the lease does the same job later.
const FAREWELL: Duration = Duration::from_secs(3);

impl Engine {
    /// `tools` are the calling program's own, offered beside the configured ones.
    pub async fn open(config: &Config, tools: Registry, scope: Scope) -> Result<Self, ConfigError> {
        let env = &config.env;
        let (agents, chain, lease) =
            (Agents::from_config(config)?, Arc::new(Chain::from_config(config)?), Store::lease(env)?);
        let tool_timeout = env.seconds("ERRAND_TOOL_TIMEOUT_SECS")?.unwrap_or(Duration::from_secs(60));
        let grace = Duration::from_secs_f64(env.number("ERRAND_SHUTDOWN_SECS", 0.0..=86_400.0)?.unwrap_or(25.0));
        let capacity = Capacity::from_env(env)?;
        let store = Store::open(env).await?;
        let worker = Uuid::now_v7();
        let memory = Memory::new(env, store.clone(), chain.clone(), worker)?;
        let toolbox = Toolbox::start(config, tools, Some(&store)).await?;
        if scope == Scope::AnyRun {
            toolbox.warm_up().await;
        }
        store.renew_lease(worker, lease).await.map_err(|error| ConfigError::setting("DATABASE_URL", error))?;

        let shared = Arc::new(Shared {
            memory,
            store,
            chain,
            toolbox,
            agents,
            capacity,
            tool_timeout,
            grace,
            retention: erase::retention(env)?,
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
        shared.toolbox.shutdown().await;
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
