//! Claims the jobs that are due, runs them, and tries those that fail again later.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::anyhow;
use futures_util::FutureExt;
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::{Lease, log_failure};
use crate::{
    domain::Job,
    engine::{
        account::Account,
        run::{Worker, persistently},
    },
    store::{ClaimedJob, Scope, StoreError},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const JOBS_AT_ONCE: usize = 16;
/// The seconds to wait after each failure in a row. After the last, the job is dropped until it is asked for again.
const PAUSES: [u64; 4] = [2, 10, 60, 300];
/// How long jobs that are under way may keep a process from stopping.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct JobRunner {
    /// By key.
    running: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
    tasks: TaskTracker,
    /// Held while claiming, or a shutdown could claim a job a second time.
    claiming: tokio::sync::Mutex<()>,
}

impl JobRunner {
    pub async fn run(&self, worker: &Arc<Worker>, lease: &Lease) {
        loop {
            if lease.is_fresh() && !worker.is_draining() {
                self.claim(worker).await.inspect_err(log_failure).ok();
            }
            timeout(POLL_INTERVAL, worker.job_due.notified()).await.ok();
        }
    }

    /// Stops a running job, because its conversation has been erased.
    pub fn abandon(&self, job: &Job) {
        self.running().remove(&job.key());
    }

    /// A job that is stopped stays due. Ending the lease frees it for other processes.
    pub async fn shutdown(&self, worker: &Arc<Worker>) {
        let finish = async {
            // A command may be the only process there is, and its last run may have just caused a job.
            if worker.scope == Scope::OwnRuns {
                self.claim(worker).await.inspect_err(log_failure).ok();
            }
            self.tasks.close();
            self.tasks.wait().await;
        };
        timeout(SHUTDOWN_GRACE, finish).await.ok();
        self.running().clear();
    }

    fn running(&self) -> MutexGuard<'_, HashMap<String, AbortOnDropHandle<()>>> {
        let mut running = self.running.lock().expect("never poisoned");
        running.retain(|_, task| !task.is_finished());
        running
    }

    async fn claim(&self, worker: &Arc<Worker>) -> Result<(), StoreError> {
        let _alone = self.claiming.lock().await;
        for key in worker.store.due_jobs(worker.id, worker.scope == Scope::OwnRuns, 2 * JOBS_AT_ONCE).await? {
            let may_start = Some(self.running()).is_some_and(|it| it.len() < JOBS_AT_ONCE && !it.contains_key(&key));
            if may_start && let Some(job) = worker.store.claim_job(worker.id, key.clone()).await? {
                self.running().insert(key, AbortOnDropHandle::new(self.tasks.spawn(attempt(worker.clone(), job))));
            }
        }
        Ok(())
    }
}

async fn attempt(worker: Arc<Worker>, claimed: ClaimedJob) {
    let failures = claimed.attempt - 1;
    let outcome = match &claimed.job {
        Ok(_) if failures > PAUSES.len() => Err(anyhow!("it has stopped every process that tried it")),
        Ok(job) => {
            let performed = AssertUnwindSafe(perform(&worker, job, &claimed, failures)).catch_unwind().await;
            performed.unwrap_or_else(|_| Err(anyhow!("it panicked")))
        }
        Err(error) => Err(error.clone().into()),
    };
    let retry_in = outcome.err().and_then(|error| {
        let retry_secs = PAUSES.get(failures).copied();
        tracing::warn!(job = claimed.key, %error, retry_secs, "a job failed");
        retry_secs.map(Duration::from_secs)
    });
    persistently(|| worker.store.release_job(worker.id, &claimed, retry_in)).await.ok();
    worker.job_due.notify_one();
}

async fn perform(worker: &Worker, job: &Job, claimed: &ClaimedJob, failures: usize) -> anyhow::Result<()> {
    let snapshot = worker.snapshot();
    let is_current = || Arc::ptr_eq(&snapshot, &worker.snapshot());
    match *job {
        Job::Summarize(conversation) => {
            let account = Account::of_job(worker.store.clone(), snapshot.clone(), claimed.owner.clone()?, "summaries");
            snapshot.memory.summarize(&account, conversation, failures).await?
        }
        Job::Index(conversation) => snapshot.memory.index(conversation).await?,
        Job::ReadDocuments(collection) => snapshot.toolbox.knowledge.read(&worker.store, collection).await?,
        Job::EmbedDocuments(collection) => snapshot.toolbox.knowledge.embed(collection, is_current).await?,
        Job::EmbedFacts(ref owner) => snapshot.memory.facts.embed(owner, is_current).await?,
    }
    Ok(())
}
