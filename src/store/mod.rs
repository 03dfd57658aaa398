//! All SQL. Each statement is written once, for SQLite and Postgres alike.
//!
//! Whatever looks something up by a caller's id takes the [`Owner`], so a handler cannot forget it.
//! Transactions lock a conversation before its runs.

mod accept;
mod append;
mod connect;
mod conversations;
mod erase;
mod inbox;
mod leases;
mod memories;
mod messages;
mod runs;
mod search;
mod sql;
mod transcripts;
mod usage;
mod writer;

use std::sync::Arc;

pub use accept::{Accepted, NewRun};
pub use append::{Append, Appended, Ending};
pub use conversations::Conversation;
pub use inbox::{Letter, Mail};
pub use leases::{Claim, Scope, WorkerId};
pub use memories::{Coverage, StoredMemory};
pub use messages::{End, StoredMessage};
pub use runs::{Progress, RunFilter};
pub use search::{Excerpt, Passage, SearchIndex};
use sql::{Pool, Session, sql};
use tokio::sync::mpsc;
pub use transcripts::{Added, Entry, Transcript};

use crate::domain::Owner;

#[derive(Clone)]
pub struct Store {
    readers: Pool,
    /// On SQLite a single connection, so that this process's writers queue fairly instead of fighting for the lock.
    writers: Pool,
    commits: mpsc::UnboundedSender<writer::Job>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Database(Arc<sqlx::Error>),
    #[error("a stored record cannot be read by this version: {0}")]
    Unreadable(String),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(Arc::new(error))
    }
}

impl StoreError {
    pub fn is_duplicate(&self) -> bool {
        matches!(self, Self::Database(error) if error.as_database_error().is_some_and(|e| e.is_unique_violation()))
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Part of a list. `next` continues it.
#[derive(Debug)]
pub struct Page<T, C> {
    pub items: Vec<T>,
    pub next: Option<C>,
}

impl<T, C> Page<T, C> {
    /// From a query that asked for one row more than `limit`.
    fn of(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> C) -> Self {
        let more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| more).map(cursor), items }
    }
}

impl Store {
    async fn read(&self) -> Result<Session> {
        self.readers.acquire().await
    }

    async fn begin(&self) -> Result<Session> {
        self.writers.begin().await
    }

    pub async fn ping(&self) -> Result<()> {
        sql("SELECT 1").run(&mut self.read().await?).await.map(drop)
    }

    /// A random secret that is made once and then shared by every process on this database.
    pub async fn secret(&self, name: &str) -> Result<Vec<u8>> {
        let fresh: [u8; 32] = rand::random();
        let mut tx = self.begin().await?;
        let (secret,) = sql("INSERT INTO secrets (name, value) VALUES ($1, $2)
                             ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING value")
        .bind(name)
        .bind(fresh.as_slice())
        .one(&mut tx)
        .await?;
        tx.commit().await?;
        Ok(secret)
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn timestamp(ms: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(ms).unwrap_or_default()
}

fn to_json(value: &(impl serde::Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let mut json = serde_json::Deserializer::from_str(text);
    // A value that was just within the limit when it arrived is past it inside an event.
    json.disable_recursion_limit();
    T::deserialize(&mut json).map_err(|error| StoreError::Unreadable(error.to_string()))
}

/// As JSON, so that no name or user id can be mistaken for another tuple.
fn owner_key(owner: &Owner) -> String {
    to_json(owner)
}
