//! The background jobs that index and summarize, one at a time for a conversation. Nothing depends on a job
//! finishing: a search indexes what it needs, and the next run starts the summary again.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::timeout,
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{Memory, search, summarizer::Setback};
use crate::domain::ConversationKey;

const SUMMARIES_AT_ONCE: usize = 16;
/// The waits after each setback in a row. A new message ends a wait, and starts the job again after the last.
const PAUSES: [Duration; 4] =
    [Duration::from_secs(2), Duration::from_secs(10), Duration::from_secs(60), Duration::from_secs(300)];
/// How long a summary that is under way may keep a process from stopping.
const LAST_CHANCE: Duration = Duration::from_secs(2);

pub(super) struct Jobs {
    running: Mutex<HashMap<ConversationKey, Job>>,
    tasks: TaskTracker,
    turns: Semaphore,
    closing: CancellationToken,
}

struct Job {
    grown: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Default for Jobs {
    fn default() -> Self {
        let turns = Semaphore::new(SUMMARIES_AT_ONCE);
        Self { running: Mutex::default(), tasks: TaskTracker::new(), turns, closing: CancellationToken::new() }
    }
}

impl Jobs {
    fn running(&self) -> MutexGuard<'_, HashMap<ConversationKey, Job>> {
        self.running.lock().expect("never poisoned")
    }

    pub(super) async fn turn(&self) -> SemaphorePermit<'_> {
        self.turns.acquire().await.expect("never closed")
    }
}

impl Memory {
    /// To be called when a conversation has grown to at most `messages`. It returns at once.
    pub fn keep_up(&self, conversation: ConversationKey, messages: i64) {
        if messages <= self.settings.threshold {
            return;
        }
        match self.jobs.running().entry(conversation) {
            Entry::Occupied(job) => job.get().grown.notify_one(),
            Entry::Vacant(place) => {
                let grown = Arc::new(Notify::new());
                let task = self.jobs.tasks.spawn(self.clone().work(conversation, grown.clone()));
                place.insert(Job { grown, _task: AbortOnDropHandle::new(task) });
            }
        }
    }

    /// Stops the job of a conversation that has been erased.
    pub fn abandon(&self, conversation: ConversationKey) {
        self.jobs.running().remove(&conversation);
    }

    /// A summary that is stopped changes nothing, and its hold ends with the process's lease.
    pub async fn shutdown(&self) {
        self.jobs.closing.cancel();
        self.jobs.tasks.close();
        timeout(LAST_CHANCE, self.jobs.tasks.wait()).await.ok();
        self.jobs.running().clear();
    }

    async fn work(self, conversation: ConversationKey, grown: Arc<Notify>) {
        let mut setbacks = 0;
        loop {
            if let Err(setback) = self.catch_up(conversation, &mut setbacks).await {
                if !matches!(setback, Setback::Held) {
                    tracing::warn!(%setback, "a summary will be tried again");
                }
                setbacks = (setbacks + 1).min(PAUSES.len() + 1);
                if let Some(&pause) = PAUSES.get(setbacks - 1)
                    && self.jobs.closing.run_until_cancelled(timeout(pause, grown.notified())).await.is_some()
                {
                    continue;
                }
            }
            // Under the lock, so that no call of `keep_up` falls between the look and the leaving.
            let mut running = self.jobs.running();
            if grown.notified().now_or_never().is_none() {
                running.remove(&conversation);
                return;
            }
        }
    }

    async fn catch_up(&self, conversation: ConversationKey, setbacks: &mut usize) -> Result<(), Setback> {
        let (memory, count) = self.store.memory(conversation).await?;
        if count - memory.covers.messages > self.settings.threshold {
            // What leaves the history is needed in the index next, and here no reply waits for that.
            search::index(&self.store, conversation, count).await?;
            self.summarize(conversation, setbacks).await?;
        }
        Ok(())
    }
}
