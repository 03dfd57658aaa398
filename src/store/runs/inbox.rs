//! How any process sends a command to a run's driver, wherever that driver is or will be.
//!
//! The column `wakes` counts the times that a run was woken. A driver that has seen that count has missed nothing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::leases::{Claim, PARKED};
use crate::{
    domain::{Actor, Resolution, RunId, WorkerId},
    store::{
        Store,
        db::{Result, Session, from_json, sql, to_json},
    },
};

/// Selects the queued runs of conversation `$1`, none of which arrived before the one that is active.
pub(super) const QUEUED_IN_CONVERSATION: &str = "conversation = $1 AND status = 'queued'
    AND turn > (SELECT r.turn FROM conversations c JOIN runs r ON r.id = c.active_run WHERE c.id = $1)";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Cancel,
    Resolve {
        call_id: Arc<str>,
        resolution: Resolution,
        by: Option<Actor>,
    },
    /// A reader in that process wants to see the answer as it is written.
    Watch(WorkerId),
}

pub struct Inbox {
    /// How often the run has been woken. `commands` is at least as new as that.
    pub wakes: i64,
    pub commands: Vec<Command>,
    /// Whether another run is queued behind this one.
    pub others_waiting: bool,
}

impl Store {
    /// Returns false if the run has ended, or already has such a command: the first resolution of a call stands.
    pub async fn send(&self, run: RunId, command: &Command) -> Result<bool> {
        let mut tx = self.begin().await?;
        let sent = send(&mut tx, run, command).await?;
        if sent {
            tx.commit().await?;
        }
        Ok(sent)
    }

    pub async fn inbox(&self, claim: &Claim) -> Result<Inbox> {
        let db = &mut self.read().await?;
        let counters = sql(format!(
            "SELECT wakes, (SELECT count(*) FROM runs WHERE {QUEUED_IN_CONVERSATION}) FROM runs WHERE id = $2"
        ));
        let (wakes, queued): (i64, i64) =
            counters.bind(claim.conversation).bind(claim.run).optional(db).await?.unwrap_or_default();
        let bodies: Vec<String> = sql("SELECT body FROM inbox WHERE run = $1").bind(claim.run).column(db).await?;
        let commands = bodies.iter().map(|body| from_json(body)).collect::<Result<_>>()?;
        Ok(Inbox { wakes, commands, others_waiting: queued > 0 })
    }

    /// How often each run that `worker` drives has been woken, for those that have.
    pub async fn wake_counts(&self, worker: WorkerId) -> Result<Vec<(RunId, i64)>> {
        let counts = sql("SELECT id, wakes FROM runs WHERE worker = $1 AND status = 'running' AND wakes > 0");
        counts.bind(worker).all(&mut self.read().await?).await
    }
}

pub(super) async fn send(tx: &mut Session, run: RunId, command: &Command) -> Result<bool> {
    let (subject, statuses) = match command {
        Command::Cancel => ("cancel".to_owned(), format!("'queued', {PARKED}")),
        Command::Resolve { call_id, resolution: Resolution::Decision(_), .. } => {
            (format!("decision {call_id}"), PARKED.into())
        }
        Command::Resolve { call_id, .. } => (format!("result {call_id}"), PARKED.into()),
        Command::Watch(worker) => (format!("watch {worker}"), "'ready'".into()),
    };
    let insert = sql("INSERT INTO inbox (run, subject, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
    Ok(wake(tx, run, &statuses).await? && insert.bind(run).bind(subject).bind(to_json(command)).run(tx).await? > 0)
}

/// Makes the run's driver read its inbox. If the run has one of `statuses`, it becomes ready to be claimed.
pub(super) async fn wake(tx: &mut Session, run: RunId, statuses: &str) -> Result<bool> {
    let raise = sql(format!(
        "UPDATE runs SET wakes = wakes + 1, status = CASE WHEN status IN ({statuses}) THEN 'ready' ELSE status END
         WHERE id = $1 AND status NOT IN ('completed', 'failed', 'cancelled')"
    ));
    Ok(raise.bind(run).run(tx).await? > 0)
}
