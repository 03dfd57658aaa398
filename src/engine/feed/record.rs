//! One run's events and answer text as this process knows them. Whoever drives or follows the run writes
//! here, and each reader keeps only a position, so a slow one costs nothing and misses nothing.

use std::{
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::{Notify, OwnedSemaphorePermit};

use crate::domain::{Event, Outcome, ResetReason, Run, RunId, RunStatus};

pub struct Feed {
    pub run_id: RunId,
    record: Mutex<FeedRecord>,
    /// Apart from `on_text`, so that a caller who only waits for the end is not woken for each token.
    pub on_event: Notify,
    pub on_text: Notify,
}

#[derive(Default)]
pub struct FeedRecord {
    pub run: Run,
    pub events: Vec<Event>,
    /// Events and text in the order in which they came.
    pub items: Vec<Item>,
    /// Every attempt at the answer, end to end.
    pub text: String,
    /// Where the current attempt starts. `None` until this process has seen the driver's draft.
    draft_start: Option<usize>,
    /// Set by a reader that is about to wait on `on_text`. Most tokens find none.
    pub text_awaited: bool,
    /// Nothing more will come here, because the run was erased or this process is stopping.
    pub closed: bool,
    /// The request's share of the process's memory, which it holds for as long as this record does.
    pub memory: Option<OwnedSemaphorePermit>,
}

pub enum Item {
    Event(usize),
    Text(Range<usize>),
    Reset(ResetReason),
}

impl Feed {
    pub fn new(run_id: RunId) -> Self {
        let record = FeedRecord { run: Run::replay(run_id, []), ..FeedRecord::default() };
        Self { run_id, record: Mutex::new(record), on_event: Notify::new(), on_text: Notify::new() }
    }

    pub fn record(&self) -> MutexGuard<'_, FeedRecord> {
        // A driver that panicked is replaced, and the next one needs this record.
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds committed events, numbered from `seq`. Those that are here already are passed over.
    pub fn publish(&self, seq: usize, events: &[Event]) {
        let mut record = self.record();
        let Some(known) = record.events.len().checked_sub(seq).filter(|_| !record.run.status.is_final()) else {
            return;
        };
        for event in events.iter().skip(known) {
            if let Event::RunFinished { outcome, .. } = event {
                record.set_draft(outcome.answer().map_or("", |answer| answer));
            }
            record.run.apply(event);
            let number = record.events.len();
            record.items.push(Item::Event(number));
            record.events.push(event.clone());
        }
        drop(record);
        self.on_event.notify_waiters();
    }

    /// The log does not say whether a run is waiting for its turn. Its next event shows that it no longer is.
    pub fn mark_queued(&self) {
        let mut record = self.record();
        if record.events.len() == 1 {
            record.run.status = RunStatus::Queued;
        }
    }

    /// Changes the answer text, unless the run has ended and fixed it.
    pub fn write(&self, change: impl FnOnce(&mut FeedRecord)) {
        let mut record = self.record();
        if !record.run.status.is_final() {
            change(&mut record);
        }
        let is_awaited = std::mem::take(&mut record.text_awaited);
        drop(record);
        if is_awaited {
            self.on_text.notify_waiters();
        }
    }

    /// Gives the readers of a run whose log is gone the end that they could no longer read from it.
    pub fn end_erased(&self) {
        let record = self.record();
        let (seq, elapsed_ms) = (record.events.len(), record.run.elapsed_ms);
        drop(record);
        self.publish(seq, &[Event::RunFinished { outcome: Outcome::Cancelled { partial_answer: None }, elapsed_ms }]);
    }

    pub fn close(&self) {
        self.record().closed = true;
        self.on_event.notify_waiters();
    }

    /// Waits until `found` gives something. `None` means that the feed was closed first.
    pub async fn wait_for<T>(&self, found: impl Fn(&FeedRecord) -> Option<T>) -> Option<T> {
        loop {
            let changed = self.on_event.notified();
            {
                let record = self.record();
                let found = found(&record);
                if found.is_some() || record.closed {
                    return found;
                }
            }
            changed.await;
        }
    }
}

impl FeedRecord {
    pub fn draft(&self) -> Option<&str> {
        self.draft_start.map(|start| &self.text[start..])
    }

    pub fn push_text(&mut self, piece: &str) {
        let start = self.text.len();
        self.text += piece;
        match self.items.last_mut() {
            Some(Item::Text(range)) => range.end = self.text.len(),
            _ if piece.is_empty() => {}
            _ => self.items.push(Item::Text(start..self.text.len())),
        }
    }

    pub fn reset(&mut self, reason: ResetReason) {
        if self.draft().is_some_and(|draft| !draft.is_empty()) {
            self.items.push(Item::Reset(reason));
        }
        self.draft_start = Some(self.text.len());
    }

    /// Makes `text` the draft, by extending the present one if it can.
    pub fn set_draft(&mut self, text: &str) {
        let rest = self.draft().and_then(|draft| text.strip_prefix(draft)).unwrap_or_else(|| {
            self.reset(ResetReason::Replaced);
            text
        });
        self.push_text(rest);
    }
}
