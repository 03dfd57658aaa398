//! Keeps readers in one process up with a driver in another, through the database alone.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use tokio::time::sleep;

use super::{
    Shared,
    feed::Feed,
    worker::{POLL_INTERVAL, log_failure},
};
use crate::{
    domain::RunId,
    store::{Letter, StoreError},
};

impl Shared {
    /// Reads whatever the store has that the feed has not.
    pub(super) async fn refresh(&self, feed: &Feed) -> Result<(), StoreError> {
        let known = feed.record().events.len();
        feed.publish(known, &self.store.events(feed.run_id, known).await?);
        Ok(())
    }

    /// The reading side: fills the feeds that no driver here writes to.
    pub(super) async fn follow_runs(&self) {
        let mut watching = HashSet::new();
        loop {
            sleep(POLL_INTERVAL).await;
            let mut feeds = self.roster.undriven_feeds();
            feeds.retain(|feed| {
                let record = feed.record();
                !record.events.is_empty() && !record.run.status.is_final() && !record.closed
            });
            let feeds: HashMap<_, _> = feeds.into_iter().map(|feed| (feed.run_id, feed)).collect();
            watching.retain(|run| feeds.contains_key(run));
            if !feeds.is_empty() {
                self.follow(feeds, &mut watching).await.inspect_err(log_failure).ok();
            }
        }
    }

    async fn follow(
        &self,
        mut feeds: HashMap<RunId, Arc<Feed>>,
        watching: &mut HashSet<RunId>,
    ) -> Result<(), StoreError> {
        for progress in self.store.progress(&feeds.keys().copied().collect::<Vec<_>>()).await? {
            let Some(feed) = feeds.remove(&progress.run) else { continue };
            if progress.last_seq as usize >= feed.record().events.len() {
                self.refresh(&feed).await?;
            }
            if progress.driver.is_none_or(|driver| driver == self.worker) {
                continue;
            }
            if !watching.contains(&progress.run) {
                self.store.post(progress.run, &Letter::Watch(self.worker)).await?;
                watching.insert(progress.run);
            }
            if let Some(draft) = progress.draft.filter(|_| self.roster.seat(progress.run).is_none()) {
                feed.write(|record| record.set_draft(&draft));
            }
        }
        // The store no longer has these.
        feeds.values().for_each(|feed| feed.end_erased());
        Ok(())
    }

    /// The writing side: shows the drafts that another process is watching, whenever they have changed.
    pub(super) async fn publish_drafts(&self) {
        let mut published = HashMap::new();
        loop {
            sleep(POLL_INTERVAL).await;
            let earlier = std::mem::take(&mut published);
            for seat in self.roster.seats().into_iter().filter(|seat| seat.is_watched()) {
                let (key, record) = ((seat.claim.run, seat.claim.epoch), seat.feed.record());
                let draft = record.draft().unwrap_or_default();
                let version = (record.text.len(), draft.len());
                if earlier.get(&key) != Some(&version) {
                    self.store.publish_draft(seat.claim.run, seat.claim.epoch, draft.to_owned());
                }
                published.insert(key, version);
            }
        }
    }
}
