//! Group commit: whatever runs want stored at the same moment shares one transaction and one sync to disk.

use std::{
    collections::HashSet,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
    vec,
};

use futures_util::FutureExt;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{
    accept::{self, Accepted, NewRun},
    append::{self, Append, Appended, Draft},
    model_calls::StoredTools,
};
use crate::{
    domain::RunId,
    store::{
        Store,
        db::{Database, Result, Session, StoreError},
        ledger::UnwrittenUsage,
    },
};

const MAX_BATCH: usize = 256;
/// Runs try again at least this often, so an older failure is of a write that nobody is waiting for.
const FAILURE_MEMORY: Duration = Duration::from_secs(4);

/// Those of a batch's new runs and of its appends, each in order.
type Outcomes = (vec::IntoIter<Accepted>, vec::IntoIter<Appended>);

enum Write {
    Accept(Box<NewRun>, oneshot::Sender<Result<Accepted>>),
    Append(Box<Append>, oneshot::Sender<Result<Appended>>),
    Draft(Draft),
    /// Only makes a commit happen, which takes the unwritten usage with it.
    Flush(oneshot::Sender<Result<()>>),
}

impl Store {
    pub async fn accept(&self, run: NewRun) -> Result<Accepted> {
        self.writer.submit(|reply| Write::Accept(Box::new(run), reply)).await
    }

    pub async fn append(&self, append: Append) -> Result<Appended> {
        let tools: Vec<_> = append.effects.model_calls.tools.keys().cloned().collect();
        let appended = self.writer.submit(|reply| Write::Append(Box::new(append), reply)).await?;
        if appended != Appended::Fenced && !tools.is_empty() {
            self.writer.stored_tools.lock().expect("never poisoned").extend(tools);
        }
        Ok(appended)
    }

    /// Commits the usage that no other commit has taken with it.
    pub async fn flush_usage(&self) -> Result<()> {
        if self.writer.usage.is_empty() { Ok(()) } else { self.writer.submit(Write::Flush).await }
    }

    /// False while commits are failing.
    pub fn can_commit(&self) -> bool {
        self.writer.failed_at.lock().expect("never poisoned").is_none_or(|at| at.elapsed() > FAILURE_MEMORY)
    }

    /// Shows the answer so far to other processes. A draft that is lost is replaced by the next.
    pub fn publish_draft(&self, run: RunId, epoch: i64, text: String) {
        self.writer.queue.send(Write::Draft(Draft { run, epoch, text })).ok();
    }
}

#[derive(Clone)]
pub(in crate::store) struct GroupCommit {
    /// It needs no bound: each run waits for its one write.
    queue: mpsc::UnboundedSender<Write>,
    /// When the latest batch failed, if nothing in it could be committed.
    failed_at: Arc<Mutex<Option<Instant>>>,
    pub usage: Arc<UnwrittenUsage>,
    pub stored_tools: StoredTools,
}

impl GroupCommit {
    pub fn spawn(db: Database) -> Self {
        let (queue, mut receiver) = mpsc::unbounded_channel();
        let writer = Self { queue, failed_at: Arc::default(), usage: Arc::default(), stored_tools: Arc::default() };
        let (failed_at, usage) = (writer.failed_at.clone(), writer.usage.clone());
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            while !waiting.is_empty() || receiver.recv_many(&mut waiting, MAX_BATCH).await > 0 {
                // Lets the runs that are about to write join this commit.
                tokio::task::yield_now().await;
                let room = MAX_BATCH.saturating_sub(waiting.len());
                waiting.extend(std::iter::from_fn(|| receiver.try_recv().ok()).take(room));
                let is_working = write_batch(&db, &usage, take_batch(&mut waiting)).await;
                *failed_at.lock().expect("never poisoned") = (!is_working).then(Instant::now);
            }
        });
        writer
    }

    /// Resolves once the write is committed or has failed. It goes ahead even if the future is dropped.
    async fn submit<T>(&self, write: impl FnOnce(oneshot::Sender<Result<T>>) -> Write) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        self.queue.send(write(reply)).ok();
        replied.await.map_err(|_| sqlx::Error::WorkerCrashed)?
    }
}

/// Leaves a conversation's second start or finish for the next batch: one statement cannot change a row twice.
fn take_batch(waiting: &mut Vec<Write>) -> Vec<Write> {
    let (mut starting, mut finishing) = (HashSet::new(), HashSet::new());
    let joins = |write: &mut Write| match write {
        Write::Accept(run, _) => starting.insert((run.owner.clone(), run.conversation_id.clone())),
        Write::Append(append, _) => append.release.is_none() || finishing.insert(append.claim.conversation),
        Write::Draft(_) | Write::Flush(_) => true,
    };
    waiting.extract_if(.., joins).collect()
}

/// Returns whether the database took any of it.
async fn write_batch(db: &Database, usage: &UnwrittenUsage, writes: Vec<Write>) -> bool {
    let (mut batches, mut is_working) = (vec![writes], false);
    while let Some(mut writes) = batches.pop() {
        let tx = match db.begin().await {
            Ok(tx) => tx,
            Err(error) => {
                acknowledge(batches.into_iter().flatten().chain(writes), Err(error));
                return false;
            }
        };
        // Every run depends on this task, so a panic fails only the write that caused it.
        let committed = AssertUnwindSafe(commit(tx, usage, &writes)).catch_unwind().await;
        match committed.unwrap_or_else(|_| Err(sqlx::Error::WorkerCrashed.into())) {
            // One write that fails must not fail the others, so halve until it is alone.
            Err(_) if writes.len() > 1 => batches.extend([writes.split_off(writes.len() / 2), writes]),
            outcome => {
                is_working |= outcome.as_ref().err().is_none_or(StoreError::is_duplicate);
                acknowledge(writes, outcome);
            }
        }
    }
    is_working
}

async fn commit(mut tx: Session, usage: &UnwrittenUsage, writes: &[Write]) -> Result<Outcomes> {
    let (mut runs, mut appends, mut drafts) = (Vec::new(), Vec::new(), Vec::new());
    for write in writes {
        match write {
            Write::Accept(run, _) => runs.push(&**run),
            Write::Append(append, _) => appends.push(&**append),
            Write::Draft(draft) => drafts.push(draft),
            Write::Flush(_) => {}
        }
    }
    append::lock_conversations(&mut tx, appends.iter().filter_map(|append| append.changes()).collect()).await?;
    let accepted = accept::write(&mut tx, &runs).await?;
    append::write_drafts(&mut tx, &drafts).await?;
    let appended = append::write(&mut tx, &appends).await?;
    usage.write(&mut tx).await?;
    tx.commit().await?;
    usage.confirm();
    Ok((accepted.into_iter(), appended.into_iter()))
}

fn acknowledge(writes: impl IntoIterator<Item = Write>, mut outcomes: Result<Outcomes>) {
    for write in writes {
        let outcomes = outcomes.as_mut().map_err(|error| error.clone());
        match write {
            Write::Accept(_, reply) => drop(reply.send(outcomes.map(|it| it.0.next().expect("one for each run")))),
            Write::Append(_, reply) => drop(reply.send(outcomes.map(|it| it.1.next().expect("one for each append")))),
            Write::Flush(reply) => drop(reply.send(outcomes.map(drop))),
            Write::Draft(_) => {}
        }
    }
}
