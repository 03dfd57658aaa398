//! Starting a run.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tracing::Instrument;
use uuid::Uuid;

use super::{Cursor, Engine, EngineError, LogIds, Parts, Reader, Result, account::check_caps, run::spawn_driver};
use crate::{
    domain::{DEFAULT_AGENT, Event, Owner, RunRequest, Wait},
    store::{Accepted, NewRun},
};

const MAX_QUEUED_IN_CONVERSATION: usize = 100;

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
        let find = || self.parts.worker.store.run_by_key(owner, key);
        let first = match find().await? {
            None => match self.accept(owner, request, Some((key.to_owned(), fingerprint.clone()))).await {
                Err(EngineError::Store(error)) if error.is_duplicate() => find().await?,
                started => return started,
            },
            first => first,
        };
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
        let Parts { worker, capacity, .. } = &*self.parts;
        if worker.is_draining() {
            return Err(EngineError::Draining);
        }
        if let Some(parent) = &request.parent {
            self.suspended_call(owner, parent.run_id, &parent.call_id, |wait| wait == Wait::Child).await?;
        }
        check_caps(&worker.store, &worker.snapshot(), owner).await?;
        let slot = capacity.admit_reader(owner)?;
        let memory = capacity.admit_run(owner, &request, worker.tasks.len())?;
        let id = Uuid::now_v7();
        LogIds::note_run(id);
        let conversation_id = request.conversation_id.clone().unwrap_or_else(|| Uuid::now_v7().to_string().into());
        let user_input = request.user_input.clone();
        let history_files =
            request.history.as_ref().map(|all| all.iter().flat_map(|it| it.content.files()).cloned().collect());
        let agent = request.agent.as_deref().unwrap_or(DEFAULT_AGENT).to_owned();
        // Lists are filtered by the time in the id, so the run shows that same time.
        let at = Timestamp::from_millisecond((id.as_u128() >> 80) as i64).unwrap_or_default();
        let started = Event::RunStarted {
            conversation_id: conversation_id.clone(),
            origin: Some(request.origin),
            request: Arc::new(request),
            at,
        };
        let run = NewRun {
            id,
            owner: owner.clone(),
            conversation_id,
            agent,
            user_input,
            history_files,
            started: started.clone(),
            idempotency,
            worker: worker.id,
            scope: worker.scope,
            max_queued: MAX_QUEUED_IN_CONVERSATION,
        };
        let worker = worker.clone();
        // A task of its own, so that a run that was stored gets its driver even if the caller has hung up.
        let accepting = async move {
            let accepted = worker.store.accept(run).await?;
            let (feed, log) = (worker.runs.feed(id), vec![started]);
            feed.publish(0, &log);
            feed.record().memory = Some(memory);
            let reader = Reader::new(feed.clone(), Cursor::start_of(id), slot);
            match accepted {
                Accepted::Started(claim) => spawn_driver(&worker, claim, Some(log)),
                Accepted::Queued { behind } => {
                    feed.mark_queued();
                    worker.wake(behind);
                }
                Accepted::QueueFull => return Err(EngineError::QueueFull),
            }
            Ok(reader)
        };
        let accepting = LogIds::current().scope(accepting.in_current_span());
        self.parts.worker.tasks.spawn(accepting).await.unwrap_or(Err(EngineError::Draining))
    }
}
