//! Lists of runs, of one owner or of all.

use jiff::Timestamp;
use uuid::Uuid;

use super::read::{ROW, RunRow, replay};
use crate::{
    domain::{Owner, Run, RunId, RunStatus},
    store::{
        Store,
        db::{Page, Param, Result, Sql, from_json, owner_key, sql},
    },
};

/// A page of runs ends once their logs have reached this size.
const PAGE_BYTES: i64 = 4 << 20;

#[derive(Default)]
pub struct RunFilter<'a> {
    /// Only together with an owner.
    pub conversation_id: Option<&'a str>,
    pub agent: Option<&'a str>,
    pub status: Option<RunStatus>,
    /// Started at this time or later.
    pub since: Option<Timestamp>,
    /// Started before this time.
    pub until: Option<Timestamp>,
}

#[derive(sqlx::FromRow)]
struct ListedRun {
    #[sqlx(flatten)]
    row: RunRow,
    owner: String,
    /// The size of its log.
    bytes: i64,
}

impl Store {
    /// Newest first, and without `owner` everyone's. A page has at least one run, and fewer than `limit` if they are large.
    pub async fn runs(
        &self,
        owner: Option<&Owner>,
        filter: RunFilter<'_>,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Page<(Owner, Run), RunId>> {
        let db = &mut self.read().await?;
        let found: Vec<ListedRun> = select(owner, filter, before, limit + 1).all(db).await?;
        let mut bytes = 0;
        let fitting = found.iter().take_while(|it| {
            let has_room = bytes < PAGE_BYTES;
            bytes += it.bytes;
            has_room
        });
        let limit = limit.min(fitting.count());
        let Page { items, next } = Page::of(found, limit, |last| last.row.id);
        let (owners, rows): (Vec<_>, Vec<_>) = items.into_iter().map(|it| (it.owner, it.row)).unzip();
        let runs = owners.iter().zip(replay(db, &rows).await?).filter_map(|(owner, run)| Some((owner, run?)));
        Ok(Page { items: runs.map(|(owner, run)| Ok((from_json(owner)?, run))).collect::<Result<_>>()?, next })
    }
}

/// Each case is worded so that it has one obvious index.
fn select<'a>(owner: Option<&Owner>, filter: RunFilter<'a>, before: Option<RunId>, limit: usize) -> Sql<'a> {
    let before = before.into_iter().chain(filter.until.map(first_id_at)).min().unwrap_or(Uuid::max());
    let mut params: Vec<Param> =
        vec![filter.since.map_or(Uuid::nil(), first_id_at).into(), before.into(), limit.into()];
    let mut place_of = |param| {
        params.push(param);
        format!("${}", params.len())
    };
    let owner = owner.map(|owner| place_of(owner_key(owner).into()));
    let within = match (&owner, filter.conversation_id) {
        (Some(owner), Some(name)) => {
            let name = place_of(name.into());
            format!("AND conversation = (SELECT id FROM conversations WHERE owner = {owner} AND name = {name})")
        }
        (Some(owner), None) => format!("AND owner = {owner}"),
        (None, _) => String::new(),
    };
    let status = match filter.status.map(<&str>::from) {
        None => String::new(),
        Some("completed") => "AND status = 'completed'".into(),
        Some("running") => "AND status <> 'completed' AND status IN ('ready', 'running')".into(),
        Some(status @ ("failed" | "cancelled")) if owner.is_none() => {
            format!("AND status IN ('failed', 'cancelled') AND status = '{status}'")
        }
        Some(status) => format!("AND status <> 'completed' AND status = '{status}'"),
    };
    // An owner or an unusual status leaves far fewer runs than an agent does. No index serves an expression.
    let has_better_index = owner.is_some() || filter.status.is_some_and(|status| status != RunStatus::Completed);
    let column = if has_better_index { "agent || ''" } else { "agent" };
    let agent = filter.agent.map(|agent| format!("AND {column} = {}", place_of(agent.into()))).unwrap_or_default();
    let list = sql(format!(
        "SELECT {ROW}, owner, (SELECT coalesce(sum(octet_length(body)), 0) FROM events WHERE run = runs.id) AS bytes
         FROM runs WHERE id IN (
             SELECT id FROM runs WHERE id >= $1 AND id < $2 {within} {status} {agent} ORDER BY id DESC LIMIT $3
         ) ORDER BY id DESC"
    ));
    params.into_iter().fold(list, Sql::bind)
}

/// A version 7 UUID starts with its time in milliseconds, in 48 bits.
fn first_id_at(time: Timestamp) -> RunId {
    Uuid::from_u128((time.as_millisecond().max(0) as u128) << 80)
}
