//! Collects a run's new events, and commits them under its lease. Readers are shown them only after that.

use std::{mem, sync::Arc, time::Duration};

use super::{active::ActiveRun, worker::Worker};
use crate::{
    agent::State,
    domain::Event,
    engine::metrics,
    store::{Append, Appended, Release, SideEffects, StoreError},
};

/// Why a driver must stop before its run has ended or parked.
pub enum Abort {
    /// The run has changed hands or was erased.
    Fenced,
    Unreadable(StoreError),
}

pub(super) struct Journal {
    /// Includes the events that are not yet committed.
    pub state: State,
    pub effects: SideEffects,
    stored: usize,
    events: Vec<Event>,
}

impl Journal {
    pub fn new(log: &[Event]) -> Self {
        Self { state: State::replay(log), effects: SideEffects::default(), stored: log.len(), events: Vec::new() }
    }

    pub fn record(&mut self, event: Event) {
        self.state.apply(&event);
        self.events.push(event);
    }

    pub async fn commit(&mut self, worker: &Worker, run: &ActiveRun, release: Option<Release>) -> Result<(), Abort> {
        if self.events.is_empty() && release.is_none() {
            return Ok(());
        }
        let (events, effects) = (Arc::from(mem::take(&mut self.events)), mem::take(&mut self.effects));
        let append = Append { claim: run.claim.clone(), seq: self.stored, events, effects, release };
        match persistently(|| worker.store.append(append.clone())).await? {
            Appended::Fenced => return Err(Abort::Fenced),
            Appended::MadeReady => worker.run_ready.notify_one(),
            Appended::Stored => {}
        }
        append.effects.commands.iter().for_each(|(other, _)| worker.wake(*other));
        if !append.effects.jobs.is_empty() {
            worker.job_due.notify_one();
        }
        run.feed.publish(self.stored, &append.events);
        metrics::count(&append.events, &run.feed.record().run);
        self.stored += append.events.len();
        Ok(())
    }
}

/// Tries again through a database outage, so that a reply or a tool's result that is in hand is not lost.
pub async fn persistently<T, F>(mut operation: impl FnMut() -> F) -> Result<T, Abort>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut pause = Duration::from_millis(20);
    loop {
        // Boxed, because the store's futures are large and a run spends nearly all its life not waiting for one.
        match Box::pin(operation()).await {
            Ok(value) => return Ok(value),
            Err(error @ StoreError::Unreadable(_)) => return Err(Abort::Unreadable(error)),
            Err(error) => tracing::warn!(%error, "the run is waiting for the database"),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(2));
    }
}
