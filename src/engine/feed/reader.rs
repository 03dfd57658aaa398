//! Reading a run from a cursor onwards. Every interface, from the JSON reply to the terminal, is one of these.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    Cursor,
    cursor::Digest,
    record::{Feed, FeedRecord, Item},
};
use crate::{
    domain::{Event, ResetReason, Run, RunId, Update},
    engine::{EngineError, admission::ReaderSlot},
};

/// After the first token, text is handed out at most this often. Writing each token alone costs four times the CPU.
const TEXT_INTERVAL: Duration = Duration::from_millis(5);

/// Dropping it leaves the run going.
pub struct Reader {
    feed: Arc<Feed>,
    cursor: Cursor,
    /// The next item to look at, and how far the feed's text has been handed out.
    item: usize,
    text: usize,
    /// Whether the text that the cursor describes has been matched against the draft.
    caught_up: bool,
    finished: bool,
    next_text_at: Instant,
    _slot: ReaderSlot,
}

impl Reader {
    pub(in crate::engine) fn new(feed: Arc<Feed>, cursor: Cursor, slot: ReaderSlot) -> Self {
        let record = feed.record();
        let finished = record.run.status.is_final() && cursor.events >= record.events.len();
        // From the very start of a run there is nothing to catch up with, and no text is passed over.
        let caught_up = cursor.text.bytes == 0 && record.text.is_empty();
        drop(record);
        Self { feed, cursor, item: 0, text: 0, caught_up, finished, next_text_at: Instant::now(), _slot: slot }
    }

    pub fn run_id(&self) -> RunId {
        self.feed.run_id
    }

    /// The run as far as this process has seen it, which may be ahead of what has been read.
    pub fn run(&self) -> Run {
        self.feed.record().run.clone()
    }

    /// Whether `run_finished` has been read.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// Waits for the next updates, each with the cursor that continues after it. Gives `None` after `run_finished`,
    /// and sooner if the run is erased or this process stops. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<Vec<(Cursor, Update)>> {
        let feed = self.feed.clone();
        while !self.finished {
            if self.next_text_at > Instant::now() {
                let event = feed.on_event.notified();
                if feed.record().events.len() <= self.cursor.events {
                    timeout_at(self.next_text_at, event).await.ok();
                }
            }
            let (event, text) = (feed.on_event.notified(), feed.on_text.notified());
            {
                let mut record = feed.record();
                let updates = self.collect(&record);
                if !updates.is_empty() {
                    return Some(updates);
                }
                if record.closed {
                    break;
                }
                record.text_awaited = true;
            }
            tokio::select! { () = event => {} () = text => {} }
        }
        None
    }

    /// Waits until the run has ended or is parked, as for an approval.
    pub async fn until_stopped(&self) -> Result<Run, EngineError> {
        let stopped = |run: &Run| run.status.is_final() || run.status.is_parked();
        let run = self.feed.wait_for(|record| stopped(&record.run).then(|| record.run.clone())).await;
        run.ok_or(EngineError::Detached(self.run_id()))
    }

    fn collect(&mut self, record: &FeedRecord) -> Vec<(Cursor, Update)> {
        let mut updates = Vec::new();
        for item in &record.items[self.item..] {
            match item {
                Item::Event(number) if *number >= self.cursor.events => {
                    let event = &record.events[*number];
                    if let Event::RunFinished { .. } = event {
                        self.catch_up(record, &mut updates);
                        self.finished = true;
                    }
                    self.cursor.events = number + 1;
                    updates.extend(Update::of(event, &record.run).map(|update| (self.cursor, update)));
                }
                Item::Text(range) if self.caught_up => {
                    self.token(&record.text[range.start.max(self.text)..range.end], &mut updates);
                }
                Item::Reset(reason) if self.caught_up => self.reset(*reason, &mut updates),
                _ => {}
            }
        }
        self.catch_up(record, &mut updates);
        // The last piece of text may still grow.
        self.item = record.items.len() - usize::from(matches!(record.items.last(), Some(Item::Text(_))));
        self.text = record.text.len();
        updates
    }

    /// Brings a reader that joined late from the text that it has to the present draft.
    fn catch_up(&mut self, record: &FeedRecord, updates: &mut Vec<(Cursor, Update)>) {
        let Some(draft) = record.draft().filter(|_| !self.caught_up) else { return };
        let rest = self.cursor.text.rest_of(draft).unwrap_or_else(|| {
            self.reset(ResetReason::Replaced, updates);
            draft
        });
        self.token(rest, updates);
        self.caught_up = true;
    }

    fn token(&mut self, text: &str, updates: &mut Vec<(Cursor, Update)>) {
        if !text.is_empty() {
            self.cursor.text = self.cursor.text.then(text);
            self.next_text_at = Instant::now() + TEXT_INTERVAL;
            updates.push((self.cursor, Update::Token { text: text.to_owned() }));
        }
    }

    fn reset(&mut self, reason: ResetReason, updates: &mut Vec<(Cursor, Update)>) {
        self.cursor.text = Digest::EMPTY;
        updates.push((self.cursor, Update::AnswerReset { reason }));
    }
}
