//! Jobs that are due. One is written in the commit that causes it, and is claimed under a worker's lease like a run.

use std::time::Duration;

use super::{
    Store,
    db::{Result, Session, database_now, from_json, owner_key, sql, to_json},
};
use crate::domain::{Job, Owner, WorkerId};

pub struct ClaimedJob {
    pub key: String,
    pub job: Result<Job>,
    pub owner: Result<Owner>,
    /// How often it has been claimed, this time included, so that one which kills its process is counted too.
    pub attempt: usize,
    requests: i64,
}

/// Makes `job` due now. If it is running, it runs once more afterwards.
pub(super) async fn enqueue(tx: &mut Session, owner: &Owner, worker: Option<WorkerId>, job: &Job) -> Result<()> {
    let insert = sql(format!(
        "INSERT INTO jobs AS j (key, owner, conversation, body, due_at, requested_by) VALUES ($1, $2, $3, $4, {}, $5)
         ON CONFLICT (key) DO UPDATE SET due_at = excluded.due_at, requested_by = $5, requests = j.requests + 1",
        database_now(tx)
    ));
    let insert = insert.bind(job.key()).bind(owner_key(owner)).bind(job.conversation());
    insert.bind(to_json(job)).bind(worker).run(tx).await.map(drop)
}

/// Selects the jobs that are due and that no living worker but `$1` has claimed.
fn claimable(db: &Session) -> String {
    let now = database_now(db);
    format!(
        "due_at <= {now}
         AND (worker IS NULL OR worker = $1 OR worker NOT IN (SELECT id FROM workers WHERE expires_at > {now}))"
    )
}

impl Store {
    /// The keys of jobs that `worker` may claim or has claimed, the longest due first.
    pub async fn due_jobs(&self, worker: WorkerId, own_only: bool, limit: usize) -> Result<Vec<String>> {
        let db = &mut self.read().await?;
        let own = if own_only { "AND requested_by = $1" } else { "" };
        let due = sql(format!("SELECT key FROM jobs WHERE {} {own} ORDER BY due_at LIMIT $2", claimable(db)));
        due.bind(worker).bind(limit).column(db).await
    }

    /// `None` if another worker was quicker.
    pub async fn claim_job(&self, worker: WorkerId, key: String) -> Result<Option<ClaimedJob>> {
        let mut tx = self.begin().await?;
        let claim = sql(format!(
            "UPDATE jobs SET worker = $1, attempts = attempts + 1 WHERE key = $2 AND {}
             RETURNING body, owner, attempts, requests",
            claimable(&tx)
        ));
        let claimed: Option<(String, String, i64, i64)> = claim.bind(worker).bind(&*key).optional(&mut tx).await?;
        tx.commit().await?;
        Ok(claimed.map(|(body, owner, attempt, requests)| ClaimedJob {
            key,
            job: from_json(&body),
            owner: from_json(&owner),
            attempt: attempt as usize,
            requests,
        }))
    }

    /// Removes the job, or makes it due again after `retry_in`. If it was asked for again meanwhile, it stays due.
    pub async fn release_job(&self, worker: WorkerId, job: &ClaimedJob, retry_in: Option<Duration>) -> Result<()> {
        let mut tx = self.begin().await?;
        let held = |text: String| sql(text).bind(&*job.key).bind(worker).bind(job.requests);
        if retry_in.is_none() {
            held("DELETE FROM jobs WHERE key = $1 AND worker = $2 AND requests = $3".into()).run(&mut tx).await?;
        }
        let release = held(format!(
            "UPDATE jobs SET worker = NULL, attempts = $4, due_at = CASE WHEN requests = $3 THEN {} + $5 ELSE due_at END
             WHERE key = $1 AND worker = $2",
            database_now(&tx)
        ));
        let (attempts, pause) = retry_in.map_or((0, 0), |pause| (job.attempt, pause.as_millis() as i64));
        release.bind(attempts).bind(pause).run(&mut tx).await?;
        tx.commit().await
    }
}
