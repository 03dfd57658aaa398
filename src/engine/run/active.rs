//! The runs that this process knows of: a feed for each that is driven or read, and a handle for each that is driven.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicBool, AtomicI64},
    },
};

use tokio::sync::Notify;

use crate::{domain::RunId, engine::feed::Feed, store::Claim};

/// How the rest of the process reaches a run's driver.
pub struct ActiveRun {
    pub claim: Claim,
    pub feed: Arc<Feed>,
    /// Makes the driver read its inbox.
    pub wake: Notify,
    /// Stops the driver where it is, storing nothing.
    pub revoke: Notify,
    /// How often the run had been woken when the driver last read its inbox.
    pub wakes_seen: AtomicI64,
    /// Whether a reader in another process wants the draft of the answer.
    pub is_watched: AtomicBool,
}

#[derive(Default)]
pub struct ActiveRuns(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    feeds: HashMap<RunId, Weak<Feed>>,
    driven: HashMap<RunId, Arc<ActiveRun>>,
}

impl ActiveRuns {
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
        let Entries { feeds, driven } = &mut *self.entries();
        feeds.retain(|_, feed| feed.strong_count() > 0);
        feeds.iter().filter(|(run, _)| !driven.contains_key(run)).filter_map(|(_, feed)| feed.upgrade()).collect()
    }

    /// Stops an earlier driver of the same run, whose claim is out of date.
    pub fn insert(&self, claim: Claim) -> Arc<ActiveRun> {
        let run = Arc::new(ActiveRun {
            feed: self.feed(claim.run),
            claim,
            wake: Notify::new(),
            revoke: Notify::new(),
            wakes_seen: 0.into(),
            is_watched: false.into(),
        });
        if let Some(outdated) = self.entries().driven.insert(run.claim.run, run.clone()) {
            outdated.revoke.notify_one();
        }
        run
    }

    pub fn remove(&self, run: &Arc<ActiveRun>) {
        let driven = &mut self.entries().driven;
        if driven.get(&run.claim.run).is_some_and(|current| Arc::ptr_eq(current, run)) {
            driven.remove(&run.claim.run);
        }
    }

    pub fn get(&self, run: RunId) -> Option<Arc<ActiveRun>> {
        self.entries().driven.get(&run).cloned()
    }

    pub fn all(&self) -> Vec<Arc<ActiveRun>> {
        self.entries().driven.values().cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.entries().driven.len()
    }
}
