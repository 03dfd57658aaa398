//! Runs: starting them, reading them, deciding their approvals and cancelling them.
//!
//! The engine performs what [`agent`](crate::agent) decides, and tells nobody anything that is not yet committed,
//! the answer's draft aside.

mod action;
mod admission;

mod cursor;
mod driver;
mod effects;
mod erase;
mod error;
mod feed;
mod follower;
mod journal;
mod lifecycle;
mod log_ids;
mod measure;

mod reader;
mod relay;
mod seat;
mod snapshot;
mod worker;

use std::{
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::Duration,
};

pub use admission::Capacity;
use base64::prelude::{BASE64_STANDARD, Engine as _};
pub use cursor::{BadCursor, Cursor};
pub use error::EngineError;
use feed::{Feed, Record};
use jiff::Timestamp;
pub use log_ids::LogIds;
pub use reader::Reader;
use seat::Roster;
use sha2::{Digest, Sha256};
pub use snapshot::Snapshot;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::Instrument;
use uuid::Uuid;

use crate::{
    domain::{Artifact, CallStatus, Decision, Event, Owner, Run, RunId, RunRequest, WorkerId},
    memory::Memory,
    store::{Accepted, Letter, NewRun, Page, RunFilter, Scope, Store},
};

const MAX_QUEUED_IN_CONVERSATION: usize = 100;
/// How long a cancel or a decision waits to see its effect. It takes effect later all the same.
const REACTION_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
    background: Arc<AbortOnDropHandle<()>>,
}

struct Shared {
    store: Store,
    memory: Memory,
    snapshot: Arc<Snapshot>,
    capacity: Capacity,

    grace: Duration,
    retention: Option<Duration>,

    worker: WorkerId,
    scope: Scope,
    lease: Duration,
    renewed_at: Mutex<Instant>,
    no_takeover_before: Mutex<Instant>,
    roster: Roster,
    drivers: TaskTracker,
    work_is_ready: Notify,
    draining: AtomicBool,
}

type Result<T, E = EngineError> = std::result::Result<T, E>;

impl Engine {
    /// Stores a run and starts it, or queues it behind those in its conversation.
    pub async fn start(&self, owner: &Owner, request: RunRequest) -> Result<Reader> {
        let request = self.snapshot().check(owner, request)?;
        self.accept(owner, request, None).await
    }

    /// As [`start`](Self::start), except that a request that is repeated with the same `key` gets the first one's run.
    pub async fn start_once(&self, owner: &Owner, request: RunRequest, key: &str) -> Result<Reader> {
        let request = self.snapshot().check(owner, request)?;
        let mut fields = serde_json::to_value(&request).expect("a request is JSON");
        fields.sort_all_objects();
        let fingerprint = BASE64_STANDARD.encode(Sha256::digest(fields.to_string()));
        let mut first = self.shared.store.run_by_key(owner, key).await?;
        if first.is_none() {
            match self.accept(owner, request, Some((key.to_owned(), fingerprint.clone()))).await {
                Err(EngineError::Store(error)) if error.is_duplicate() => {
                    first = self.shared.store.run_by_key(owner, key).await?
                }
                started => return started,
            }
        }
        match first {
            Some((run, same)) if same == fingerprint => self.read(owner, Cursor::start_of(run)).await,
            _ => Err(EngineError::KeyReused),
        }
    }

    async fn accept(
        &self,
        owner: &Owner,
        request: RunRequest,
        idempotency: Option<(String, String)>,
    ) -> Result<Reader> {
        let shared = self.shared.clone();
        if shared.is_draining() {
            return Err(EngineError::Draining);
        }
        let slot = shared.capacity.admit_reader(owner)?;
        let memory = shared.capacity.admit_run(owner, &request, shared.drivers.len())?;
        let id = Uuid::now_v7();
        LogIds::note_run(id);
        let conversation_id = request.conversation_id.clone().unwrap_or_else(|| Uuid::now_v7().to_string().into());
        let user_input = request.user_input.clone();
        let started = Event::RunStarted {
            conversation_id: conversation_id.clone(),
            request: Arc::new(request),
            at: Timestamp::now(),
        };
        let run = NewRun {
            id,
            owner: owner.clone(),
            conversation_id,
            user_input,
            started: started.clone(),
            idempotency,
            worker: shared.worker,
            scope: shared.scope,
            max_queued: MAX_QUEUED_IN_CONVERSATION,
        };
        // A task of its own, so that a run that was stored gets its driver even if the caller has hung up.
        let accepting = async move {
            let accepted = shared.store.accept(run).await?;
            let (feed, log) = (shared.roster.feed(id), vec![started]);
            feed.publish(0, &log);
            feed.record().memory = Some(memory);
            let reader = Reader::new(feed.clone(), Cursor::start_of(id), slot);
            match accepted {
                Accepted::Started(claim) => shared.spawn_driver(claim, Some(log)),
                Accepted::Queued { behind } => {
                    feed.mark_queued();
                    shared.ring(behind);
                }
                Accepted::QueueFull => return Err(EngineError::QueueFull),
            }
            Ok(reader)
        };
        let accepting = LogIds::current().scope(accepting.in_current_span());
        self.shared.drivers.spawn(accepting).await.unwrap_or(Err(EngineError::Draining))
    }

    /// Continues reading a run, wherever it is being driven and whether or not it has ended.
    pub async fn read(&self, owner: &Owner, cursor: Cursor) -> Result<Reader> {
        let slot = self.shared.capacity.admit_reader(owner)?;
        let feed = self.feed(owner, cursor.run).await?;
        if cursor.events > feed.record().events.len() {
            return Err(BadCursor.into());
        }
        Ok(Reader::new(feed, cursor, slot))
    }

    pub async fn run(&self, owner: &Owner, run: RunId) -> Result<Run> {
        self.shared.store.run(owner, run).await?.ok_or(EngineError::UnknownRun)
    }

    /// Stops a run's model calls and tools, in whichever process they are. A run that has ended stays as it is.
    pub async fn cancel(&self, owner: &Owner, run: RunId) -> Result<Run> {
        let feed = self.feed(owner, run).await?;
        self.shared.store.post(run, &Letter::Cancel).await?;
        self.until_noticed(owner, &feed, |record| record.run.status.is_final()).await
    }

    /// Approves or denies a call. Only the first decision counts.
    pub async fn decide(&self, owner: &Owner, run: RunId, call_id: &str, decision: Decision) -> Result<Run> {
        let feed = self.feed(owner, run).await?;
        let awaited =
            |record: &Record| record.run.call(call_id).map(|call| call.status == CallStatus::AwaitingApproval);
        let is_awaited = awaited(&feed.record()).ok_or(EngineError::UnknownCall)?;
        if !is_awaited || !self.shared.store.post(run, &Letter::Decision { call_id: call_id.into(), decision }).await? {
            return Err(EngineError::AlreadyDecided);
        }
        self.until_noticed(owner, &feed, |record| awaited(record) != Some(true)).await
    }

    async fn until_noticed(&self, owner: &Owner, feed: &Feed, noticed: impl Fn(&Record) -> bool) -> Result<Run> {
        self.shared.ring(feed.run_id);
        timeout(REACTION_TIME, feed.wait_for(|record| noticed(record).then_some(()))).await.ok();
        self.run(owner, feed.run_id).await
    }

    /// The run's feed, with all that is stored in it.
    async fn feed(&self, owner: &Owner, run: RunId) -> Result<Arc<Feed>> {
        if !self.shared.store.owns_run(owner, run).await? {
            return Err(EngineError::UnknownRun);
        }
        LogIds::note_run(run);
        let feed = self.shared.roster.feed(run);
        self.shared.refresh(&feed).await?;
        if self.background.is_finished() || feed.record().events.is_empty() {
            feed.close();
        }
        Ok(feed)
    }

    /// The owner's runs, newest first.
    pub async fn runs(
        &self,
        owner: &Owner,
        filter: RunFilter<'_>,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Page<Run, RunId>> {
        Ok(self.shared.store.runs(owner, filter, before, limit).await?)
    }

    /// For a caller who has proved a right to this run in another way.
    pub async fn owner_of(&self, run: RunId) -> Result<Owner> {
        self.shared.store.owner_of(run).await?.ok_or(EngineError::UnknownRun)
    }

    /// The run whose idempotency key is the greatest within `keys`.
    pub async fn last_run_by_key(&self, owner: &Owner, keys: std::ops::Range<String>) -> Result<Option<RunId>> {
        Ok(self.shared.store.last_run_by_key(owner, keys).await?)
    }

    pub async fn artifact(&self, owner: &Owner, run: RunId, id: Uuid) -> Result<Option<Artifact>> {
        Ok(self.shared.store.artifact(owner, run, id).await?)
    }

    /// Whether this process can take a run now.
    pub async fn check_ready(&self) -> Result<()> {
        if self.shared.is_draining() {
            return Err(EngineError::Draining);
        }
        Ok(self.shared.store.ping().await?)
    }

    pub fn memory(&self) -> &Memory {
        &self.shared.memory
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.shared.snapshot.clone()
    }

    pub fn capacity(&self) -> &Capacity {
        &self.shared.capacity
    }

    pub fn is_draining(&self) -> bool {
        self.shared.is_draining()
    }
}
