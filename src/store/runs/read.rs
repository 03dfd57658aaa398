//! Reading runs.

use std::collections::HashMap;

use uuid::Uuid;

use crate::{
    domain::{Artifact, EVENT_FORMAT, Event, Owner, Run, RunId, RunStatus, WorkerId},
    store::{
        Store,
        db::{Page, Result, Session, StoreError, each, from_json, owner_key, row, sql},
    },
};

#[derive(Default)]
pub struct RunFilter<'a> {
    pub conversation_id: Option<&'a str>,
    pub status: Option<RunStatus>,
}

/// How far a run has got, for a process that is not driving it.
#[derive(sqlx::FromRow)]
pub struct RunProgress {
    pub run: RunId,
    /// The number of the first event in the latest append.
    pub last_seq: i64,
    pub driver: Option<WorkerId>,
    pub draft: Option<String>,
}

impl Store {
    pub async fn owns_run(&self, owner: &Owner, run: RunId) -> Result<bool> {
        let find = sql("SELECT id FROM runs WHERE id = $1 AND owner = $2").bind(run).bind(owner_key(owner));
        Ok(find.optional::<(RunId,)>(&mut self.read().await?).await?.is_some())
    }

    /// For a caller who has proved a right to this run in another way.
    pub async fn owner_of(&self, run: RunId) -> Result<Option<Owner>> {
        let find = sql("SELECT owner FROM runs WHERE id = $1").bind(run);
        find.optional(&mut self.read().await?).await?.map(|(owner,): (String,)| from_json(&owner)).transpose()
    }

    pub async fn run(&self, owner: &Owner, run: RunId) -> Result<Option<Run>> {
        let db = &mut self.read().await?;
        let find = sql("SELECT id, status FROM runs WHERE id = $1 AND owner = $2").bind(run).bind(owner_key(owner));
        let found = find.all(db).await?;
        Ok(replay(db, &found).await?.pop())
    }

    /// Newest first.
    pub async fn runs(
        &self,
        owner: &Owner,
        filter: RunFilter<'_>,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Page<Run, RunId>> {
        // Each case is worded so that it has one obvious index.
        let within = match filter.conversation_id {
            Some(_) => "conversation = (SELECT id FROM conversations WHERE owner = $1 AND name = $4)",
            None => "owner = $1",
        };
        let status = match filter.status.map(<&str>::from) {
            None => String::new(),
            Some("completed") => "AND status = 'completed'".into(),
            Some("running") => "AND status <> 'completed' AND status IN ('ready', 'running')".into(),
            Some(status) => format!("AND status <> 'completed' AND status = '{status}'"),
        };
        let list =
            sql(format!("SELECT id, status FROM runs WHERE {within} {status} AND id < $2 ORDER BY id DESC LIMIT $3"));
        let list = list.bind(owner_key(owner)).bind(before.unwrap_or(Uuid::max())).bind(limit + 1);
        let list = filter.conversation_id.into_iter().fold(list, |list, name| list.bind(name));
        let db = &mut self.read().await?;
        let page = Page::of(list.all(db).await?, limit, |&(run, _)| run);
        Ok(Page { items: replay(db, &page.items).await?, next: page.next })
    }

    /// The run that first came with this idempotency key, and that request's fingerprint.
    pub async fn run_by_key(&self, owner: &Owner, key: &str) -> Result<Option<(RunId, String)>> {
        let find = sql("SELECT id, fingerprint FROM runs WHERE owner = $1 AND idempotency_key = $2");
        find.bind(owner_key(owner)).bind(key).optional(&mut self.read().await?).await
    }

    /// The run whose idempotency key is the greatest within `keys`.
    pub async fn last_run_by_key(&self, owner: &Owner, keys: std::ops::Range<String>) -> Result<Option<RunId>> {
        let find = sql("SELECT id FROM runs WHERE owner = $1 AND idempotency_key >= $2 AND idempotency_key < $3
                        ORDER BY idempotency_key DESC LIMIT 1");
        let find = find.bind(owner_key(owner)).bind(keys.start).bind(keys.end);
        Ok(find.optional(&mut self.read().await?).await?.map(|(run,)| run))
    }

    /// The log from `seq` on, which is where an earlier read of it ended.
    pub async fn events(&self, run: RunId, seq: usize) -> Result<Vec<Event>> {
        events_from(&mut self.read().await?, run, seq).await
    }

    /// Erased runs are left out.
    pub async fn progress(&self, runs: &[RunId]) -> Result<Vec<RunProgress>> {
        let progress = "SELECT id AS run, (SELECT max(seq) FROM events WHERE run = runs.id) AS last_seq,
                            CASE WHEN status = 'running' THEN worker END AS driver, draft
                        FROM runs WHERE id IN ({rows})";
        each(progress, runs.iter().map(|&run| row![run])).all(&mut self.read().await?).await
    }

    pub async fn artifact(&self, owner: &Owner, run: RunId, id: Uuid) -> Result<Option<Artifact>> {
        let find = sql("SELECT media_type, bytes FROM artifacts a JOIN runs r ON r.id = a.run
                        WHERE a.run = $1 AND a.id = $2 AND r.owner = $3");
        let found = find.bind(run).bind(id).bind(owner_key(owner)).optional(&mut self.read().await?).await?;
        Ok(found.map(|(media_type, bytes)| Artifact { media_type, bytes }))
    }
}

pub(super) async fn events_from(db: &mut Session, run: RunId, seq: usize) -> Result<Vec<Event>> {
    let select = sql("SELECT format, body FROM events WHERE run = $1 AND seq >= $2 ORDER BY seq");
    let mut events = Vec::new();
    for (format, body) in select.bind(run).bind(seq).all::<(i64, String)>(db).await? {
        events.append(&mut decode(format, &body)?);
    }
    Ok(events)
}

fn decode(format: i64, body: &str) -> Result<Vec<Event>> {
    match format {
        EVENT_FORMAT => from_json(body),
        newer => Err(StoreError::Unreadable(format!("its events have format {newer}; upgrade Errand"))),
    }
}

/// Folds the logs of `rows`, in that order.
async fn replay(db: &mut Session, rows: &[(RunId, String)]) -> Result<Vec<Run>> {
    let select = "SELECT run, format, body FROM events WHERE run IN ({rows}) ORDER BY run, seq";
    let mut runs = HashMap::new();
    for (run, format, body) in each(select, rows.iter().map(|&(run, _)| row![run])).all::<(_, _, String)>(db).await? {
        let run = runs.entry(run).or_insert_with(|| Run::replay(run, []));
        decode(format, &body)?.iter().for_each(|event| run.apply(event));
    }
    let with_status = |(id, status): &(RunId, String)| {
        let mut run = runs.remove(id)?;
        // The log does not say whether a run is waiting for its turn, or has been woken but not yet claimed.
        run.status = match (run.status, status.as_str()) {
            (RunStatus::Running, "queued") => RunStatus::Queued,
            (RunStatus::AwaitingApproval, "ready" | "running") => RunStatus::Running,
            (status, _) => status,
        };
        Some(run)
    };
    Ok(rows.iter().filter_map(with_status).collect())
}
