//! Runs: starting them, reading them, resolving their suspended calls and cancelling them.
//!
//! The engine performs what [`agent`](crate::agent) decides. Apart from the answer's draft, it tells nobody anything
//! that is not yet committed.

mod account;
mod admission;
mod cluster;
mod erase;
mod error;
mod feed;
mod lifecycle;
mod log_ids;
mod metrics;
mod run;
mod snapshot;
mod start;
mod steer;

use std::{ops::Range, sync::Arc, time::Duration};

pub use admission::Capacity;
use cluster::{JobRunner, Lease};
pub use error::EngineError;
use feed::Feed;
pub use feed::{BadCursor, Cursor, Reader};
pub use log_ids::LogIds;
use run::Worker;
pub use snapshot::Snapshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    config::EngineSettings,
    domain::{Owner, Run, RunId},
    store::{Page, RunFilter},
};

/// How long a cancel or a resolution waits to see its effect. It takes effect later all the same.
const REACTION_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Engine {
    parts: Arc<Parts>,
    _stop_on_drop: Arc<DropGuard>,
}

struct Parts {
    worker: Arc<Worker>,
    lease: Lease,
    jobs: JobRunner,
    capacity: Capacity,
    settings: EngineSettings,
    /// Ends the background loops.
    stopped: CancellationToken,
}

type Result<T, E = EngineError> = std::result::Result<T, E>;

impl Engine {
    /// Continues reading a run, wherever it is being driven and whether or not it has ended.
    pub async fn read(&self, owner: &Owner, cursor: Cursor) -> Result<Reader> {
        let slot = self.parts.capacity.admit_reader(owner)?;
        let feed = self.feed(owner, cursor.run).await?;
        if cursor.events > feed.record().events.len() {
            return Err(BadCursor.into());
        }
        Ok(Reader::new(feed, cursor, slot))
    }

    pub async fn run(&self, owner: &Owner, run: RunId) -> Result<Run> {
        self.parts.worker.store.run(owner, run).await?.ok_or(EngineError::UnknownRun)
    }

    /// The owner's runs, newest first.
    pub async fn runs(
        &self,
        owner: &Owner,
        filter: RunFilter<'_>,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Page<Run, RunId>> {
        let Page { items, next } = self.parts.worker.store.runs(Some(owner), filter, before, limit).await?;
        Ok(Page { items: items.into_iter().map(|(_, run)| run).collect(), next })
    }

    /// For a caller who has proved a right to this run in another way.
    pub async fn owner_of(&self, run: RunId) -> Result<Owner> {
        self.parts.worker.store.owner_of(run).await?.ok_or(EngineError::UnknownRun)
    }

    /// The run whose idempotency key is the greatest within `keys`.
    pub async fn last_run_by_key(&self, owner: &Owner, keys: Range<String>) -> Result<Option<RunId>> {
        Ok(self.parts.worker.store.last_run_by_key(owner, keys).await?)
    }

    /// The agents, providers and tools that new runs get.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.parts.worker.snapshot()
    }

    pub fn capacity(&self) -> &Capacity {
        &self.parts.capacity
    }

    pub fn is_draining(&self) -> bool {
        self.parts.worker.is_draining()
    }

    /// Looks for due jobs now, rather than at the next poll.
    pub(crate) fn look_for_jobs(&self) {
        self.parts.worker.job_due.notify_one();
    }

    /// The run's feed, with all that is stored in it.
    async fn feed(&self, owner: &Owner, run: RunId) -> Result<Arc<Feed>> {
        let Parts { worker, stopped, .. } = &*self.parts;
        let row = worker.store.run_row(owner, run).await?.ok_or(EngineError::UnknownRun)?;
        LogIds::note_run(run);
        let feed = worker.runs.feed(run);
        cluster::refresh(&worker.store, &feed, &row).await?;
        if stopped.is_cancelled() || feed.record().events.is_empty() {
            feed.close();
        }
        Ok(feed)
    }
}
