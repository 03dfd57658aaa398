//! How long to wait for the answer to a statement.
//!
//! No fixed time suits both a lease renewal on a connection that has gone silent and the erasure of a large
//! conversation. So when an answer is late, Postgres is asked on a new connection what the first one is doing, and the
//! wait goes on only while it is at work.

use std::{pin::pin, sync::Arc, time::Duration};

use sqlx::{AssertSqlSafe, Executor, FromRow, postgres::PgRow};
use tokio::time::{Instant, sleep, timeout};

use super::{
    connection::{Address, Link},
    error::timed_out,
};

const STATEMENT_LIMIT: Duration = Duration::from_secs(15 * 60);
const MIGRATION_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);
/// For a statement that waits for a lock or for the network, or about which Postgres cannot be asked.
const STALL_LIMIT: Duration = Duration::from_secs(30);
/// Postgres shows a connection as idle while parameters are on their way. This allows for 1 MB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(1);

/// What the connections to one database share.
pub struct DatabaseServer {
    pub address: Address,
    /// After this long an answer is late. It is a small part of the lease, so that a renewal that meets a silent
    /// connection can be repeated in time.
    pub patience: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Ready,
    /// The last statement failed or its caller has gone, so the connection must be tested before it is used again.
    Unsettled,
    TimedOut,
}

/// Times one exchange on a connection, and records the condition in which it leaves the connection.
pub struct Deadline<'a> {
    server: &'a Arc<DatabaseServer>,
    tag: &'a str,
    condition: &'a mut Condition,
    late_after: Duration,
    limit: Duration,
}

impl<'a> Deadline<'a> {
    pub fn new(server: &'a Arc<DatabaseServer>, tag: &'a str, condition: &'a mut Condition) -> Self {
        Self { server, tag, condition, late_after: server.patience, limit: STATEMENT_LIMIT }
    }

    pub fn sending(self, bytes: usize) -> Self {
        Self { late_after: self.late_after + TIME_PER_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX), ..self }
    }

    pub fn for_migration(self) -> Self {
        Self { limit: MIGRATION_LIMIT, ..self }
    }

    pub async fn enforce<T>(self, exchange: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        let silent = || timed_out("no answer in time, so the connection was given up");
        if *self.condition == Condition::TimedOut {
            return Err(silent());
        }
        *self.condition = Condition::Unsettled;
        let mut exchange = pin!(exchange);
        let answer = match timeout(self.late_after, &mut exchange).await {
            Ok(answer) => answer,
            Err(_) => tokio::select! {
                biased;
                answer = exchange => answer,
                // Boxed, or every statement's future would keep room for it.
                _ = Box::pin(timeout(self.limit, self.server.until_stalled(self.tag))) => {
                    *self.condition = Condition::TimedOut;
                    tokio::spawn(self.server.clone().end_transaction(self.tag.to_owned()));
                    return Err(silent());
                }
            },
        };
        answer.inspect(|_| *self.condition = Condition::Ready)
    }
}

#[derive(Default, PartialEq, FromRow)]
struct Activity {
    /// When Postgres last finished a statement, if it is idle. Empty if it does not know the connection.
    idle_since: Option<String>,
    is_working: bool,
}

impl DatabaseServer {
    pub fn new(address: Address, lease: Duration) -> Self {
        Self { address, patience: (lease / 10).clamp(Duration::from_millis(100), Duration::from_secs(1)) }
    }

    /// Resolves once no answer can be expected on the connection.
    async fn until_stalled(&self, tag: &str) {
        if !self.address.is_postgres() {
            // SQLite has no network to lose, and limits its own waits for locks.
            return std::future::pending().await;
        }
        let (started, mut worked_at, mut previous) = (Instant::now(), Instant::now(), Activity::default());
        while worked_at.elapsed() < STALL_LIMIT {
            let activity = self.activity(tag).await.unwrap_or_default();
            // One sighting is not enough: the statement or its answer may be on its way.
            if activity.idle_since.is_some() && activity == previous {
                return;
            }
            let mut pause = self.patience;
            if activity.is_working {
                worked_at = Instant::now();
                // Each question costs a connection, so a long statement is asked about less and less often.
                pause = (started.elapsed() / 4).clamp(pause, STALL_LIMIT / 3);
            }
            previous = activity;
            sleep(pause).await;
        }
    }

    async fn activity(&self, tag: &str) -> Option<Activity> {
        let columns = "CASE WHEN state LIKE 'idle%' THEN state_change::text END AS idle_since,
                       coalesce(wait_event_type, '') NOT IN ('Client', 'Lock') AS is_working";
        // Behind a pooler the name stays on the server connections that it has used, so the latest one counts.
        match self.select_backend(columns, tag, "ORDER BY state = 'active' DESC, state_change DESC").await?.first() {
            Some(row) => Activity::from_row(row).ok(),
            None => Some(Activity { idle_since: Some(String::new()), is_working: false }),
        }
    }

    /// Postgres does not notice that a silent connection was closed, and would keep its locks.
    async fn end_transaction(self: Arc<Self>, tag: String) {
        if self.address.is_postgres() {
            self.select_backend("pg_terminate_backend(pid)", &tag, "AND state <> 'idle'").await;
        }
    }

    /// Queries `pg_stat_activity` on a new connection, since those in the pools may all be silent.
    async fn select_backend(&self, columns: &str, tag: &str, rest: &str) -> Option<Vec<PgRow>> {
        let Link::Postgres(mut db) = self.address.connect("probe").await.ok()? else { return None };
        let query =
            format!("SELECT {columns} FROM pg_stat_activity WHERE strpos(application_name, '{tag}') > 0 {rest}");
        let rows = timeout(self.address.connect_timeout(), db.fetch_all(AssertSqlSafe(query))).await.ok()?.ok();
        Link::Postgres(db).close().await;
        rows
    }
}
