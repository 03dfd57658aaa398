//! The runs that this process knows of: a feed for each that is driven or read, and a seat for each that is driven.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
};

use tokio::sync::Notify;

use super::feed::Feed;
use crate::{domain::RunId, store::Claim};

/// How the rest of the process reaches a run's driver.
pub(super) struct Seat {
    pub claim: Claim,
    pub feed: Arc<Feed>,
    pub mail_came: Notify,
    /// Stops the driver where it is, storing nothing.
    pub revoked: Notify,
    mail_read: AtomicI64,
    watched: AtomicBool,
}

impl Seat {
    pub fn mail_read(&self) -> i64 {
        self.mail_read.load(Relaxed)
    }

    pub fn note_mail_read(&self, count: i64) {
        self.mail_read.store(count, Relaxed);
    }

    /// Whether a reader in another process wants the draft.
    pub fn is_watched(&self) -> bool {
        self.watched.load(Relaxed)
    }

    pub fn note_watched(&self) {
        self.watched.store(true, Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Roster(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    feeds: HashMap<RunId, Weak<Feed>>,
    seats: HashMap<RunId, Arc<Seat>>,
}

impl Roster {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().expect("never poisoned")
    }

    /// The run's feed, which lasts as long as someone holds it.
    pub fn feed(&self, run: RunId) -> Arc<Feed> {
        let mut entries = self.entries();
        let entry = entries.feeds.entry(run).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let feed = Arc::new(Feed::new(run));
            *entry = Arc::downgrade(&feed);
            feed
        })
    }

    /// The feeds that no driver here writes to. Those that nobody holds any more are forgotten.
    pub fn undriven_feeds(&self) -> Vec<Arc<Feed>> {
        let Entries { feeds, seats } = &mut *self.entries();
        feeds.retain(|_, feed| feed.strong_count() > 0);
        feeds.iter().filter(|(run, _)| !seats.contains_key(run)).filter_map(|(_, feed)| feed.upgrade()).collect()
    }

    pub fn take_seat(&self, claim: Claim) -> Arc<Seat> {
        let seat = Arc::new(Seat {
            feed: self.feed(claim.run),
            claim,
            mail_came: Notify::new(),
            revoked: Notify::new(),
            mail_read: AtomicI64::new(0),
            watched: AtomicBool::new(false),
        });
        if let Some(outdated) = self.entries().seats.insert(seat.claim.run, seat.clone()) {
            outdated.revoked.notify_one();
        }
        seat
    }

    pub fn leave_seat(&self, seat: &Arc<Seat>) {
        let seats = &mut self.entries().seats;
        if seats.get(&seat.claim.run).is_some_and(|current| Arc::ptr_eq(current, seat)) {
            seats.remove(&seat.claim.run);
        }
    }

    pub fn seat(&self, run: RunId) -> Option<Arc<Seat>> {
        self.entries().seats.get(&run).cloned()
    }

    pub fn seats(&self) -> Vec<Arc<Seat>> {
        self.entries().seats.values().cloned().collect()
    }

    pub fn driving(&self) -> usize {
        self.entries().seats.len()
    }
}
