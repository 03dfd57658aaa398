//! Reading runs.

use std::{collections::HashMap, ops::Range, sync::Arc};

use jiff::Timestamp;

use super::log::Log;
use crate::{
    domain::{Event, Outcome, Owner, Run, RunError, RunErrorCode, RunId, RunStatus, WorkerId, headline},
    store::{
        Store,
        db::{Result, Session, StoreError, each, from_json, owner_key, row, sql},
    },
};

pub(super) const ROW: &str =
    "id, status, (SELECT name FROM conversations c WHERE c.id = runs.conversation) AS conversation_id";

/// What is known of a run without its log.
#[derive(sqlx::FromRow)]
pub struct RunRow {
    pub id: RunId,
    status: String,
    conversation_id: String,
}

/// How far a run has got, for a process that is not driving it.
#[derive(sqlx::FromRow)]
pub struct RunProgress {
    #[sqlx(flatten)]
    pub row: RunRow,
    /// The number of the first event in the latest append.
    pub last_seq: i64,
    pub driver: Option<WorkerId>,
    pub draft: Option<String>,
}

impl Store {
    pub async fn run_row(&self, owner: &Owner, run: RunId) -> Result<Option<RunRow>> {
        let find = sql(format!("SELECT {ROW} FROM runs WHERE id = $1 AND owner = $2"));
        find.bind(run).bind(owner_key(owner)).optional(&mut self.read().await?).await
    }

    /// For a caller who has proved a right to this run in another way.
    pub async fn owner_of(&self, run: RunId) -> Result<Option<Owner>> {
        let find = sql("SELECT owner FROM runs WHERE id = $1").bind(run);
        find.optional(&mut self.read().await?).await?.map(|(owner,): (String,)| from_json(&owner)).transpose()
    }

    pub async fn run(&self, owner: &Owner, run: RunId) -> Result<Option<Run>> {
        let Some(row) = self.run_row(owner, run).await? else { return Ok(None) };
        Ok(replay(&mut self.read().await?, &[row]).await?.pop().flatten())
    }

    /// The run that first came with this idempotency key, and that request's fingerprint.
    pub async fn run_by_key(&self, owner: &Owner, key: &str) -> Result<Option<(RunId, String)>> {
        let find = sql("SELECT id, fingerprint FROM runs WHERE owner = $1 AND idempotency_key = $2");
        find.bind(owner_key(owner)).bind(key).optional(&mut self.read().await?).await
    }

    /// The run whose idempotency key is the greatest within `keys`.
    pub async fn last_run_by_key(&self, owner: &Owner, keys: Range<String>) -> Result<Option<RunId>> {
        let find = sql("SELECT id FROM runs WHERE owner = $1 AND idempotency_key >= $2 AND idempotency_key < $3
                        ORDER BY idempotency_key DESC LIMIT 1");
        let find = find.bind(owner_key(owner)).bind(keys.start).bind(keys.end);
        Ok(find.column(&mut self.read().await?).await?.pop())
    }

    /// Every event, for a driver. It fails if any cannot be read.
    pub async fn whole_log(&self, run: RunId) -> Result<Vec<Event>> {
        let log = Log::read(&mut self.read().await?, run, 0).await?;
        log.problem.map_or(Ok(log.events), Err)
    }

    /// The events from `seq` on, as readers are shown them.
    pub async fn events(&self, row: &RunRow, seq: usize) -> Result<Vec<Event>> {
        Ok(row.shown(Log::read(&mut self.read().await?, row.id, seq).await?, seq))
    }

    /// Erased runs are left out.
    pub async fn progress(&self, runs: &[RunId]) -> Result<Vec<RunProgress>> {
        let progress = format!(
            "SELECT {ROW}, (SELECT max(seq) FROM events WHERE run = runs.id) AS last_seq,
                 CASE WHEN status = 'running' THEN worker END AS driver, draft
             FROM runs WHERE id IN ({{rows}})"
        );
        each(&progress, runs.iter().map(|&run| row![run])).all(&mut self.read().await?).await
    }
}

impl RunRow {
    pub fn has_ended(&self) -> bool {
        matches!(&*self.status, "completed" | "failed" | "cancelled")
    }

    /// A run that was set aside has no end in its log, and perhaps no start that can be read. Readers are given both.
    fn shown(&self, Log { mut events, problem }: Log, seq: usize) -> Vec<Event> {
        if seq == 0 && events.is_empty() && problem.is_some() {
            let (seconds, _) = self.id.get_timestamp().map(|time| time.to_unix()).unwrap_or_default();
            let at = Timestamp::from_second(seconds.cast_signed()).unwrap_or_default();
            let conversation_id = self.conversation_id.as_str().into();
            events.push(Event::RunStarted { conversation_id, request: Arc::default(), at, origin: None });
        }
        let lacks_end = events.last().map_or(seq > 0, |last| !matches!(last, Event::RunFinished { .. }));
        if self.has_ended() && lacks_end {
            let outcome = Outcome::Failed(set_aside(&self.status, problem));
            events.push(Event::RunFinished { outcome, elapsed_ms: 0 });
        }
        events
    }
}

fn set_aside(status: &str, problem: Option<StoreError>) -> RunError {
    let cause = problem.map_or("its log could not be read or resumed".into(), |it| headline(&it.to_string(), 200));
    let detail = match status {
        "failed" => {
            format!("The run is set aside, with its log kept: {cause}. Check what its tools did, then try again.")
        }
        _ => format!("The run is {status}, but cannot be shown: {cause}."),
    };
    RunError::new(RunErrorCode::RunUnreadable, detail)
}

/// Folds the logs of `rows`, in that order. One that has just been erased gives None.
pub(super) async fn replay(db: &mut Session, rows: &[RunRow]) -> Result<Vec<Option<Run>>> {
    let select = "SELECT run, event_format, body FROM events WHERE run IN ({rows}) ORDER BY run, seq";
    let mut logs = HashMap::<RunId, Log>::new();
    for (run, format, body) in each(select, rows.iter().map(|it| row![it.id])).all::<(_, _, String)>(db).await? {
        logs.entry(run).or_default().push(format, &body);
    }
    let fold = |row: &RunRow| {
        let mut run = Run::replay(row.id, &row.shown(logs.remove(&row.id)?, 0));
        // The log does not say whether a run is waiting for its turn, or has been woken but not yet claimed.
        run.status = match (run.status, row.status.as_str()) {
            (RunStatus::Running, "queued") => RunStatus::Queued,
            (status, "ready" | "running") if status.is_parked() => RunStatus::Running,
            (status, _) => status,
        };
        Some(run)
    };
    Ok(rows.iter().map(fold).collect())
}
