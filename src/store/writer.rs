//! Group commit: whatever runs want stored at the same moment shares one transaction and one sync to disk.

use std::{collections::HashSet, time::Duration};

use tokio::sync::{mpsc, oneshot};

use super::{
    Result, Store,
    accept::{self, Accepted, NewRun},
    append::{self, Append, Appended, Draft},
    sql::{Pool, Session},
};

const MAX_BATCH: usize = 256;
/// A database that has gone silent must not hold every run for as long as TCP waits.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) enum Job {
    Accept(Box<NewRun>, oneshot::Sender<Result<Accepted>>),
    Append(Box<Append>, oneshot::Sender<Result<Appended>>),
    Draft(Draft),
}

impl Store {
    /// Resolves once the job is committed or has failed. The job goes ahead even if the future is dropped.
    pub(super) async fn submit<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        self.commits.send(job(reply)).ok();
        replied.await.map_err(|_| sqlx::Error::WorkerCrashed)?
    }
}

/// The queue needs no bound: each run waits for its one job.
pub(super) fn spawn(pool: Pool) -> mpsc::UnboundedSender<Job> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut waiting = Vec::new();
        while !waiting.is_empty() || receiver.recv_many(&mut waiting, MAX_BATCH).await > 0 {
            // Lets the runs that are about to write join this commit.
            tokio::task::yield_now().await;
            let room = MAX_BATCH.saturating_sub(waiting.len());
            waiting.extend(std::iter::from_fn(|| receiver.try_recv().ok()).take(room));
            write(&pool, take_batch(&mut waiting)).await;
        }
    });
    sender
}

/// Leaves a conversation's second start or finish for the next batch: one statement cannot change a row twice.
fn take_batch(waiting: &mut Vec<Job>) -> Vec<Job> {
    let (mut starting, mut finishing) = (HashSet::new(), HashSet::new());
    let joins = |job: &mut Job| match job {
        Job::Accept(run, _) => starting.insert((run.owner.clone(), run.conversation_id.clone())),
        Job::Append(append, _) => append.ending.is_none() || finishing.insert(append.claim.conversation),
        Job::Draft(_) => true,
    };
    waiting.extract_if(.., joins).collect()
}

async fn write(pool: &Pool, jobs: Vec<Job>) {
    let mut batches = vec![jobs];
    while let Some(mut jobs) = batches.pop() {
        let tx = match pool.begin().await {
            Ok(tx) => tx,
            Err(error) => return batches.into_iter().flatten().chain(jobs).for_each(|job| job.fail(&error)),
        };
        let timed_out = |_| Err(sqlx::Error::PoolTimedOut.into());
        match tokio::time::timeout(COMMIT_TIMEOUT, commit(tx, &jobs)).await.unwrap_or_else(timed_out) {
            Ok((accepted, appended)) => acknowledge(jobs, accepted, appended),
            // One write that fails must not fail the others, so halve until it is alone.
            Err(_) if jobs.len() > 1 => batches.extend([jobs.split_off(jobs.len() / 2), jobs]),
            Err(error) => jobs.into_iter().for_each(|job| job.fail(&error)),
        }
    }
}

async fn commit(mut tx: Session, jobs: &[Job]) -> Result<(Vec<Accepted>, Vec<Appended>)> {
    let (mut runs, mut appends, mut drafts) = (Vec::new(), Vec::new(), Vec::new());
    for job in jobs {
        match job {
            Job::Accept(run, _) => runs.push(&**run),
            Job::Append(append, _) => appends.push(&**append),
            Job::Draft(draft) => drafts.push(draft),
        }
    }
    append::lock_conversations(&mut tx, &appends).await?;
    let accepted = accept::write(&mut tx, &runs).await?;
    append::write_drafts(&mut tx, &drafts).await?;
    let appended = append::write(&mut tx, &appends).await?;
    tx.commit().await?;
    Ok((accepted, appended))
}

fn acknowledge(jobs: Vec<Job>, accepted: Vec<Accepted>, appended: Vec<Appended>) {
    let (mut accepted, mut appended) = (accepted.into_iter(), appended.into_iter());
    for job in jobs {
        match job {
            Job::Accept(_, reply) => drop(reply.send(Ok(accepted.next().expect("one for each run")))),
            Job::Append(_, reply) => drop(reply.send(Ok(appended.next().expect("one for each append")))),
            Job::Draft(_) => {}
        }
    }
}

impl Job {
    fn fail(self, error: &super::StoreError) {
        match self {
            Self::Accept(_, reply) => drop(reply.send(Err(error.clone()))),
            Self::Append(_, reply) => drop(reply.send(Err(error.clone()))),
            Self::Draft(_) => {}
        }
    }
}
