//! Group commit: whatever runs want stored at the same moment shares one transaction and one sync to disk.

use std::{collections::HashSet, time::Duration};

use tokio::sync::{mpsc, oneshot};

use super::{
    accept::{self, Accepted, NewRun},
    append::{self, Append, Appended, Draft},
};
use crate::{
    domain::RunId,
    store::{
        Store,
        db::{Database, Result, Session, StoreError},
    },
};

const MAX_BATCH: usize = 256;
/// A database that has gone silent must not hold every run for as long as TCP waits.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

enum Write {
    Accept(Box<NewRun>, oneshot::Sender<Result<Accepted>>),
    Append(Box<Append>, oneshot::Sender<Result<Appended>>),
    Draft(Draft),
}

impl Store {
    pub async fn accept(&self, run: NewRun) -> Result<Accepted> {
        self.writer.submit(|reply| Write::Accept(Box::new(run), reply)).await
    }

    pub async fn append(&self, append: Append) -> Result<Appended> {
        self.writer.submit(|reply| Write::Append(Box::new(append), reply)).await
    }

    /// Shows the answer so far to other processes. A draft that is lost is replaced by the next.
    pub fn publish_draft(&self, run: RunId, epoch: i64, text: String) {
        self.writer.0.send(Write::Draft(Draft { run, epoch, text })).ok();
    }
}

/// The queue needs no bound: each run waits for its one write.
#[derive(Clone)]
pub(in crate::store) struct Writer(mpsc::UnboundedSender<Write>);

impl Writer {
    pub fn spawn(db: Database) -> Self {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            while !waiting.is_empty() || receiver.recv_many(&mut waiting, MAX_BATCH).await > 0 {
                // Lets the runs that are about to write join this commit.
                tokio::task::yield_now().await;
                let room = MAX_BATCH.saturating_sub(waiting.len());
                waiting.extend(std::iter::from_fn(|| receiver.try_recv().ok()).take(room));
                write_batch(&db, take_batch(&mut waiting)).await;
            }
        });
        Self(sender)
    }

    /// Resolves once the write is committed or has failed. It goes ahead even if the future is dropped.
    async fn submit<T>(&self, write: impl FnOnce(oneshot::Sender<Result<T>>) -> Write) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        self.0.send(write(reply)).ok();
        replied.await.map_err(|_| sqlx::Error::WorkerCrashed)?
    }
}

/// Leaves a conversation's second start or finish for the next batch: one statement cannot change a row twice.
fn take_batch(waiting: &mut Vec<Write>) -> Vec<Write> {
    let (mut starting, mut finishing) = (HashSet::new(), HashSet::new());
    let joins = |write: &mut Write| match write {
        Write::Accept(run, _) => starting.insert((run.owner.clone(), run.conversation_id.clone())),
        Write::Append(append, _) => append.ending.is_none() || finishing.insert(append.claim.conversation),
        Write::Draft(_) => true,
    };
    waiting.extract_if(.., joins).collect()
}

async fn write_batch(db: &Database, writes: Vec<Write>) {
    let mut batches = vec![writes];
    while let Some(mut writes) = batches.pop() {
        let tx = match db.begin().await {
            Ok(tx) => tx,
            Err(error) => return batches.into_iter().flatten().chain(writes).for_each(|write| write.fail(&error)),
        };
        let timed_out = |_| Err(sqlx::Error::PoolTimedOut.into());
        match tokio::time::timeout(COMMIT_TIMEOUT, commit(tx, &writes)).await.unwrap_or_else(timed_out) {
            Ok((accepted, appended)) => acknowledge(writes, accepted, appended),
            // One write that fails must not fail the others, so halve until it is alone.
            Err(_) if writes.len() > 1 => batches.extend([writes.split_off(writes.len() / 2), writes]),
            Err(error) => writes.into_iter().for_each(|write| write.fail(&error)),
        }
    }
}

async fn commit(mut tx: Session, writes: &[Write]) -> Result<(Vec<Accepted>, Vec<Appended>)> {
    let (mut runs, mut appends, mut drafts) = (Vec::new(), Vec::new(), Vec::new());
    for write in writes {
        match write {
            Write::Accept(run, _) => runs.push(&**run),
            Write::Append(append, _) => appends.push(&**append),
            Write::Draft(draft) => drafts.push(draft),
        }
    }
    append::lock_conversations(&mut tx, &appends).await?;
    let accepted = accept::write(&mut tx, &runs).await?;
    append::write_drafts(&mut tx, &drafts).await?;
    let appended = append::write(&mut tx, &appends).await?;
    tx.commit().await?;
    Ok((accepted, appended))
}

fn acknowledge(writes: Vec<Write>, accepted: Vec<Accepted>, appended: Vec<Appended>) {
    let (mut accepted, mut appended) = (accepted.into_iter(), appended.into_iter());
    for write in writes {
        match write {
            Write::Accept(_, reply) => drop(reply.send(Ok(accepted.next().expect("one for each run")))),
            Write::Append(_, reply) => drop(reply.send(Ok(appended.next().expect("one for each append")))),
            Write::Draft(_) => {}
        }
    }
}

impl Write {
    fn fail(self, error: &StoreError) {
        match self {
            Self::Accept(_, reply) => drop(reply.send(Err(error.clone()))),
            Self::Append(_, reply) => drop(reply.send(Err(error.clone()))),
            Self::Draft(_) => {}
        }
    }
}
