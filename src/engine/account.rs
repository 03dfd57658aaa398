//! The chain as one owner may use it: no call starts beyond their daily cap, and each request goes into the ledger.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::BoxFuture;

use super::{EngineError, Result, Snapshot};
use crate::{
    domain::{Event, Owner, ProviderFailure, Reply, RequestOutcome, RunError, RunErrorCode},
    llm::{Listener, Model, Prompt},
    store::{LedgerEntry, Store},
};

/// Between tries to read the ledger while the database is away.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Account {
    store: Store,
    snapshot: Arc<Snapshot>,
    owner: Owner,
    agent: String,
    /// None for work outside a run.
    run: Option<Mutex<CountedRun>>,
}

/// Where the ledger has counted a run already.
#[derive(Default)]
struct CountedRun {
    at_all: bool,
    /// By provider and name.
    for_models: HashSet<(Arc<str>, Arc<str>)>,
}

impl Account {
    pub fn of_job(store: Store, snapshot: Arc<Snapshot>, owner: Owner, kind: &str) -> Self {
        Self { store, snapshot, owner, agent: format!("({kind})"), run: None }
    }

    pub fn of_run(store: Store, snapshot: Arc<Snapshot>, owner: Owner, agent: &str, log: &[Event]) -> Self {
        let mut counted = CountedRun::default();
        for event in log {
            counted.at_all |=
                matches!(event, Event::ModelReplied { .. } | Event::UsageSpent(_) | Event::ProviderFailed(_));
            if let Event::ModelReplied { reply, .. } = event {
                counted.for_models.insert((reply.provider.clone(), reply.model.clone()));
            }
        }
        Self { store, snapshot, owner, agent: agent.into(), run: Some(counted.into()) }
    }

    /// As [`Model::complete`]. `observe` is given the body and the outcome of each request.
    pub async fn ask(
        &self,
        prompt: &Prompt,
        listener: &dyn Listener,
        observe: impl Fn(&[u8], &RequestOutcome) + Send + Sync,
    ) -> Result<Reply, RunError> {
        while let Err(error) = check_caps(&self.store, &self.snapshot, &self.owner).await {
            let EngineError::Store(_) = error else {
                return Err(RunError::new(RunErrorCode::BudgetExceeded, error.to_string()));
            };
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        let on_request = |body: &[u8], outcome: &RequestOutcome| {
            self.record(outcome);
            observe(body, outcome);
        };
        self.snapshot.chain.complete(prompt, &Observer { listener, on_request }).await
    }

    fn record(&self, RequestOutcome { provider, model, usage, error, .. }: &RequestOutcome) {
        let mut entry = LedgerEntry::new(Some(&self.owner), &self.agent, provider, model, *usage);
        if let Some(run) = &self.run {
            let mut counted = run.lock().expect("never poisoned");
            entry.counts_run = !std::mem::replace(&mut counted.at_all, true);
            entry.counts_run_for_model =
                error.is_none() && counted.for_models.insert((provider.clone(), model.clone()));
        }
        self.store.record_usage(entry);
    }
}

/// For work outside a run.
impl Model for Account {
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Reply, RunError>> {
        Box::pin(async move {
            let reply = self.ask(prompt, listener, |_, _| {}).await;
            // No run's commit follows, and the next check of the cap has to see this call.
            self.store.flush_usage().await.ok();
            reply
        })
    }
}

/// An owner without a cap costs no query.
pub(super) async fn check_caps(store: &Store, snapshot: &Snapshot, owner: &Owner) -> Result<()> {
    if !snapshot.daily_caps.apply_to(owner) {
        return Ok(());
    }
    // Boxed, or every model call would keep room for a query.
    let (spent, renews_in) = Box::pin(store.spent_today(owner)).await?;
    snapshot.daily_caps.reached(owner, &spent).map_or(Ok(()), |cap| Err(EngineError::BudgetExceeded { cap, renews_in }))
}

struct Observer<'a, F> {
    listener: &'a dyn Listener,
    on_request: F,
}

impl<F: Fn(&[u8], &RequestOutcome) + Send + Sync> Listener for Observer<'_, F> {
    fn text(&self, piece: &str) {
        self.listener.text(piece);
    }

    fn reset(&self) {
        self.listener.reset();
    }

    fn thought(&self, text: &str) {
        self.listener.thought(text);
    }

    fn provider_failed(&self, failure: ProviderFailure) {
        self.listener.provider_failed(failure);
    }

    fn request_ended(&self, body: &[u8], outcome: &RequestOutcome) {
        (self.on_request)(body, outcome);
        self.listener.request_ended(body, outcome);
    }
}
