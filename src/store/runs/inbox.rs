//! How any process tells a run's driver something, wherever that driver is or will be.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Claim;
use crate::{
    domain::{Decision, RunId, WorkerId},
    store::{
        Store,
        db::{Result, Session, from_json, sql, to_json},
    },
};

/// Selects the queued runs of conversation `$1`, none of which arrived before the one that is active.
pub(super) const QUEUED_IN_CONVERSATION: &str = "conversation = $1 AND status = 'queued'
    AND turn > (SELECT r.turn FROM conversations c JOIN runs r ON r.id = c.active_run WHERE c.id = $1)";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Letter {
    Cancel,
    Decision {
        call_id: Arc<str>,
        decision: Decision,
    },
    /// A reader in that process wants to see the answer as it is written.
    Watch(WorkerId),
}

pub struct Mail {
    /// The run's mail counter, which `letters` is at least as new as.
    pub count: i64,
    pub letters: Vec<Letter>,
    /// Whether another run is queued behind this one.
    pub others_waiting: bool,
}

impl Store {
    /// Returns false if the run has ended, or already has such a letter: the first decision on a call stands.
    pub async fn post(&self, run: RunId, letter: &Letter) -> Result<bool> {
        let (subject, wakes) = match letter {
            Letter::Cancel => ("cancel".to_owned(), "'queued', 'awaiting_approval'"),
            Letter::Decision { call_id, .. } => (format!("decision {call_id}"), "'awaiting_approval'"),
            Letter::Watch(worker) => (format!("watch {worker}"), "'ready'"),
        };
        let mut tx = self.begin().await?;
        let insert = sql("INSERT INTO inbox (run, subject, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let posted = raise_mail(&mut tx, run, wakes).await?
            && insert.bind(run).bind(subject).bind(to_json(letter)).run(&mut tx).await? > 0;
        if posted {
            tx.commit().await?;
        }
        Ok(posted)
    }

    pub async fn mail(&self, claim: &Claim) -> Result<Mail> {
        let db = &mut self.read().await?;
        let counters = sql(format!(
            "SELECT mail, (SELECT count(*) FROM runs WHERE {QUEUED_IN_CONVERSATION}) FROM runs WHERE id = $2"
        ));
        let (count, queued): (i64, i64) =
            counters.bind(claim.conversation).bind(claim.run).optional(db).await?.unwrap_or_default();
        let bodies: Vec<(String,)> = sql("SELECT body FROM inbox WHERE run = $1").bind(claim.run).all(db).await?;
        let letters = bodies.iter().map(|(body,)| from_json(body)).collect::<Result<_>>()?;
        Ok(Mail { count, letters, others_waiting: queued > 0 })
    }

    /// The mail counters of the runs that `worker` drives and that have had any mail.
    pub async fn mail_counts(&self, worker: WorkerId) -> Result<Vec<(RunId, i64)>> {
        let counts = sql("SELECT id, mail FROM runs WHERE worker = $1 AND status = 'running' AND mail > 0");
        counts.bind(worker).all(&mut self.read().await?).await
    }
}

/// Makes the run's driver look at its mail, waking the run if it is parked.
pub(super) async fn ring(tx: &mut Session, run: RunId) -> Result<()> {
    raise_mail(tx, run, "'awaiting_approval'").await.map(drop)
}

async fn raise_mail(tx: &mut Session, run: RunId, statuses_to_wake: &'static str) -> Result<bool> {
    let raise = sql(format!(
        "UPDATE runs SET mail = mail + 1, status = CASE WHEN status IN ({statuses_to_wake}) THEN 'ready' ELSE status END
         WHERE id = $1 AND status NOT IN ('completed', 'failed', 'cancelled')"
    ));
    Ok(raise.bind(run).run(tx).await? > 0)
}
