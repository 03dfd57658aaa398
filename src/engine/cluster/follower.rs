//! Keeps readers in one process up with a driver in another, through the database alone.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use tokio::time::sleep;

use super::{POLL_INTERVAL, log_failure};
use crate::{
    domain::RunId,
    engine::{feed::Feed, run::Worker},
    store::{Command, RunProgress, RunRow, Store, StoreError},
};

/// Reads whatever the store has that the feed has not.
pub async fn refresh(store: &Store, feed: &Feed, row: &RunRow) -> Result<(), StoreError> {
    let known = feed.record().events.len();
    feed.publish(known, &store.events(row, known).await?);
    Ok(())
}

/// The reading side: fills the feeds that no driver here writes to.
pub async fn follow_runs(worker: &Worker) {
    let mut watching = HashSet::new();
    loop {
        sleep(POLL_INTERVAL).await;
        let mut feeds = worker.runs.undriven_feeds();
        feeds.retain(|feed| {
            let record = feed.record();
            !record.events.is_empty() && !record.run.status.is_final() && !record.closed
        });
        let feeds: HashMap<_, _> = feeds.into_iter().map(|feed| (feed.run_id, feed)).collect();
        watching.retain(|run| feeds.contains_key(run));
        if !feeds.is_empty() {
            follow(worker, feeds, &mut watching).await.inspect_err(log_failure).ok();
        }
    }
}

async fn follow(
    Worker { id, store, runs, .. }: &Worker,
    mut feeds: HashMap<RunId, Arc<Feed>>,
    watching: &mut HashSet<RunId>,
) -> Result<(), StoreError> {
    let followed: Vec<_> = feeds.keys().copied().collect();
    for RunProgress { row, last_seq, driver, draft } in store.progress(&followed).await? {
        let Some(feed) = feeds.remove(&row.id) else { continue };
        if row.has_ended() || last_seq as usize >= feed.record().events.len() {
            refresh(store, &feed, &row).await?;
        }
        if driver.is_none_or(|driver| driver == *id) {
            continue;
        }
        if !watching.contains(&row.id) {
            store.send(row.id, &Command::Watch(*id)).await?;
            watching.insert(row.id);
        }
        if let Some(draft) = draft.filter(|_| runs.get(row.id).is_none()) {
            feed.write(|record| record.set_draft(&draft));
        }
    }
    // The store no longer has these.
    feeds.values().for_each(|feed| feed.end_erased());
    Ok(())
}

/// The writing side: stores the drafts that another process is watching, whenever they have changed.
pub async fn publish_drafts(worker: &Worker) {
    let mut published = HashMap::new();
    loop {
        sleep(POLL_INTERVAL).await;
        let earlier = std::mem::take(&mut published);
        for run in worker.runs.all().into_iter().filter(|run| run.is_watched.load(Relaxed)) {
            let (key, record) = ((run.claim.run, run.claim.epoch), run.feed.record());
            let draft = record.draft().unwrap_or_default();
            let version = (record.text.len(), draft.len());
            if earlier.get(&key) != Some(&version) {
                worker.store.publish_draft(run.claim.run, run.claim.epoch, draft.to_owned());
            }
            published.insert(key, version);
        }
    }
}
