//! A driver's hand on the log: events are applied at once, committed together, and only then shown to readers.

use std::time::Duration;

use super::{Shared, action::Artifacts, measure, seat::Seat};
use crate::{
    agent::State,
    domain::{Event, Outcome, Run},
    memory,
    store::{Append, Appended, Ending, StoreError},
};

/// The run has changed hands or was erased, so its driver must stop.
pub(super) struct Fenced;

pub(super) struct Journal<'a> {
    shared: &'a Shared,
    seat: &'a Seat,
    pub state: State,
    stored: usize,
    events: Vec<Event>,
    pub artifacts: Artifacts,
}

impl<'a> Journal<'a> {
    pub fn new(shared: &'a Shared, seat: &'a Seat, log: &[Event]) -> Self {
        Self { shared, seat, state: State::replay(log), stored: log.len(), events: Vec::new(), artifacts: Vec::new() }
    }

    pub fn record(&mut self, event: Event) {
        self.state.apply(&event);
        self.events.push(event);
    }

    /// What the conversation keeps of a run that ends now.
    pub fn ending(&self, outcome: &Outcome) -> Ending {
        let mut usage = self.seat.feed.record().run.usage;
        usage += Run::replay(self.seat.claim.run, &self.events).usage;
        let calls = self.state.calls.iter().filter_map(|call| Some((&*call.tool, &call.arguments, call.result()?)));
        let findings = memory::findings(calls).into();
        Ending::Finish { status: outcome.status(), answer: outcome.answer().cloned().map(Into::into), findings, usage }
    }

    pub async fn commit(&mut self, ending: Option<Ending>) -> Result<(), Fenced> {
        if self.events.is_empty() && ending.is_none() {
            return Ok(());
        }
        let append = Append {
            claim: self.seat.claim.clone(),
            seq: self.stored,
            events: std::mem::take(&mut self.events).into(),
            artifacts: std::mem::take(&mut self.artifacts),
            ending,
        };
        match persistently(|| self.shared.store.append(append.clone())).await? {
            Appended::Fenced => return Err(Fenced),
            Appended::MadeReady => self.shared.work_is_ready.notify_one(),
            Appended::Stored => {}
        }
        self.seat.feed.publish(self.stored, &append.events);
        measure::count(&append.events, &self.seat.feed.record().run);
        self.stored += append.events.len();
        Ok(())
    }
}

/// Outlasts a database outage, so that a reply or a tool's result that is in hand is not lost.
pub(super) async fn persistently<T, F>(mut operation: impl FnMut() -> F) -> Result<T, Fenced>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut pause = Duration::from_millis(20);
    loop {
        // Boxed, because the store's futures are large and a run spends nearly all its life not waiting for one.
        match Box::pin(operation()).await {
            Ok(value) => return Ok(value),
            Err(error @ StoreError::Unreadable(_)) => {
                tracing::error!(%error, "leaving the run to another version");
                return Err(Fenced);
            }
            Err(error) => tracing::warn!(%error, "the run is waiting for the database"),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(2));
    }
}
