//! Which process drives which run. Leases are timed by the database's clock.

use std::time::Duration;

use crate::{
    domain::{ConversationKey, EVENT_FORMAT, Owner, RunId, WorkerId},
    store::{
        Store,
        db::{Result, database_now, from_json, sql},
    },
};

/// Which runs a process drives.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope {
    /// Any that needs a driver, as a service does.
    AnyRun,
    /// Only those that it started, as a command does. They are cancelled when it shuts down.
    OwnRuns,
}

impl Scope {
    /// Who alone may claim a run that `worker` leaves waiting.
    pub fn reservation(self, worker: WorkerId) -> Option<WorkerId> {
        (self == Self::OwnRuns).then_some(worker)
    }
}

/// The right to append to a run, until its epoch is raised.
#[derive(Debug, Clone)]
pub struct Claim {
    pub run: RunId,
    pub worker: WorkerId,
    pub owner: Owner,
    pub conversation: ConversationKey,
    /// The run's place in the order of arrival.
    pub turn: i64,
    pub epoch: i64,
    /// How many of the conversation's messages precede the run's own.
    pub earlier_messages: i64,
    /// How many drivers in a row have died without adding to the log.
    pub takeovers: i64,
    /// Whether the conversation had any when the run was claimed. If not, nobody need ask for them.
    pub has_files: bool,
}

type ClaimRow = (RunId, String, ConversationKey, i64, i64, i64, i64, bool);

/// Every `status <> 'completed'` beside a narrower test is there so that SQLite uses the partial index.
pub(super) const UNFINISHED: &str =
    "status <> 'completed' AND status IN ('queued', 'ready', 'running', 'awaiting_approval', 'suspended')";
pub(super) const PARKED: &str = "'awaiting_approval', 'suspended'";
const RUNNING: &str = "status <> 'completed' AND status = 'running'";
const MAKE_READY: &str = "UPDATE runs SET status = 'ready', epoch = epoch + 1";

impl Store {
    /// Returns how often the worker has been asked to reload its settings.
    pub async fn renew_lease(&self, worker: WorkerId, lease: Duration) -> Result<i64> {
        let mut tx = self.db.begin_reserved().await?;
        let now = database_now(&tx);
        let renew = sql(format!(
            "INSERT INTO workers (id, expires_at, format) VALUES ($1, {now} + $2, {EVENT_FORMAT})
             ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at RETURNING reloads"
        ));
        let (reloads,) = renew.bind(worker).bind(lease.as_millis() as i64).one(&mut tx).await?;
        sql(format!("DELETE FROM workers WHERE expires_at < {now} - 86400000")).run(&mut tx).await?;
        tx.commit().await.map(|()| reloads)
    }

    pub async fn ask_others_to_reload(&self, worker: WorkerId) -> Result<()> {
        self.write::<()>(sql("UPDATE workers SET reloads = reloads + 1 WHERE id <> $1").bind(worker)).await.map(drop)
    }

    /// Takes up to `limit` runs that are ready and, if `take_over`, runs whose driver's lease has run out.
    pub async fn claim(&self, worker: WorkerId, scope: Scope, take_over: bool, limit: usize) -> Result<Vec<Claim>> {
        let mut db = self.read().await?;
        let now = database_now(&db);
        let within_scope = match scope {
            Scope::AnyRun => String::new(),
            // An abandoned run that blocks one of the worker's own is its business too.
            Scope::OwnRuns => {
                format!("AND conversation IN (SELECT conversation FROM runs WHERE worker = $1 AND {UNFINISHED})")
            }
        };
        let claimable = format!(
            "SELECT id FROM runs
             WHERE status <> 'completed' AND status IN ('ready', 'running') {within_scope} AND CASE
                 WHEN worker IS NULL OR worker = $1 THEN status = 'ready'
                 ELSE $2 = 1 AND worker NOT IN (SELECT id FROM workers WHERE expires_at > {now})
             END LIMIT $3"
        );
        let bound = |text: String| sql(text).bind(worker).bind(take_over).bind(limit);
        // Looking first keeps an idle process away from the write lock.
        if bound(claimable.clone()).all::<(RunId,)>(&mut db).await?.is_empty() {
            return Ok(Vec::new());
        }
        drop(db);

        let mut tx = self.begin().await?;
        let lock = tx.dialect("", "FOR UPDATE SKIP LOCKED");
        let last_seq = "(SELECT max(seq) FROM events WHERE run = runs.id)";
        let take = bound(format!(
            "WITH free AS MATERIALIZED ({claimable} {lock})
             UPDATE runs SET status = 'running', worker = $1, epoch = epoch + 1, draft = substr(draft, 1, 0),
                 takeovers = CASE WHEN taken_at_seq = {last_seq} THEN takeovers ELSE 0 END
                           + CASE WHEN status = 'running' THEN 1 ELSE 0 END,
                 taken_at_seq = {last_seq}
             WHERE id IN (SELECT id FROM free)
             RETURNING id, owner, conversation, turn, epoch, takeovers,
                 (SELECT c.messages - 1 FROM conversations c WHERE c.id = runs.conversation),
                 EXISTS (SELECT 1 FROM conversation_files f WHERE f.conversation = runs.conversation
                         AND (runs.has_history = 0 OR f.turn = runs.turn))"
        ));
        let rows = take.all(&mut tx).await?;
        tx.commit().await?;
        let claim = |(run, owner, conversation, turn, epoch, takeovers, earlier_messages, has_files): ClaimRow| {
            let owner = from_json(&owner).inspect_err(|error| tracing::error!(%error, %run, "a run has no owner"));
            Some(Claim {
                run,
                worker,
                owner: owner.ok()?,
                conversation,
                turn,
                epoch,
                earlier_messages,
                takeovers,
                has_files,
            })
        };
        Ok(rows.into_iter().filter_map(claim).collect())
    }

    /// The runs that the database says `worker` drives, with their epochs.
    pub async fn driven_by(&self, worker: WorkerId) -> Result<Vec<(RunId, i64)>> {
        let driven = sql(format!("SELECT id, epoch FROM runs WHERE worker = $1 AND {RUNNING}"));
        driven.bind(worker).all(&mut self.read().await?).await
    }

    /// The unfinished runs that `worker` drives or has reserved.
    pub async fn held_by(&self, worker: WorkerId) -> Result<Vec<RunId>> {
        let held = sql(format!("SELECT id FROM runs WHERE worker = $1 AND {UNFINISHED}"));
        held.bind(worker).column(&mut self.read().await?).await
    }

    /// The latest to arrive first.
    pub async fn unfinished_runs(&self, conversation: ConversationKey) -> Result<Vec<RunId>> {
        let list = sql(format!("SELECT id FROM runs WHERE conversation = $1 AND {UNFINISHED} ORDER BY turn DESC"));
        list.bind(conversation).column(&mut self.read().await?).await
    }

    /// How many runs wait for their turn or a driver, and how many for an approval.
    pub async fn backlog(&self) -> Result<(i64, i64)> {
        let counts = sql(format!(
            "SELECT count(*) FILTER (WHERE status IN ('queued', 'ready')),
                    count(*) FILTER (WHERE status = 'awaiting_approval')
             FROM runs WHERE {UNFINISHED}"
        ));
        counts.one(&mut self.read().await?).await
    }

    /// Makes a run ready again. Only a driver that has `crashed` counts as a takeover.
    pub async fn release(&self, run: RunId, epoch: i64, reserved_for: Option<WorkerId>, crashed: bool) -> Result<()> {
        let release = sql(format!(
            "{MAKE_READY}, worker = $3, takeovers = takeovers + $4 WHERE id = $1 AND epoch = $2 AND status = 'running'"
        ));
        self.write::<()>(release.bind(run).bind(epoch).bind(reserved_for).bind(crashed)).await.map(drop)
    }

    /// Hands over all of a worker's runs at once, and ends its lease.
    pub async fn resign(&self, worker: WorkerId) -> Result<()> {
        let mut tx = self.begin().await?;
        sql(format!("{MAKE_READY}, worker = NULL WHERE worker = $1 AND {RUNNING}")).bind(worker).run(&mut tx).await?;
        // An orderly stop is not the job's fault, so the attempt does not count.
        let free_jobs = sql("UPDATE jobs SET worker = NULL, attempts = attempts - 1 WHERE worker = $1");
        free_jobs.bind(worker).run(&mut tx).await?;
        sql("DELETE FROM workers WHERE id = $1").bind(worker).run(&mut tx).await?;
        tx.commit().await
    }
}
