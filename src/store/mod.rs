//! All SQL. Each statement is written once, for SQLite and Postgres alike.
//!
//! Whatever looks something up by a caller's id takes the owner, so a handler cannot forget it.
//! Transactions lock a conversation before its runs.

mod conversations;
mod db;
mod facts;
mod files;
mod jobs;
mod knowledge;
mod ledger;
mod owners;
mod runs;
mod search;

pub use conversations::*;
use db::{Database, Decoded, Session, Sql, sql};
pub use db::{Page, Result, StoreError, back_up};
pub use facts::NewFact;
pub use files::{FileError, NewFile};
pub use jobs::ClaimedJob;
pub use knowledge::*;
pub use ledger::{LedgerEntry, UsageGroup, UsageTotal};
pub use owners::StoredOwner;
pub use runs::*;
pub use search::{Corpus, Excerpt, IndexPosition, Passage, SearchIndex};

use crate::config::{ConfigError, DatabaseSettings, FileLimits};

#[derive(Clone)]
pub struct Store {
    db: Database,
    writer: GroupCommit,
    file_limits: FileLimits,
}

impl Store {
    /// Connects, and migrates the database if need be.
    pub async fn open(settings: &DatabaseSettings) -> Result<Self, ConfigError> {
        let db = Database::open(settings).await?;
        Ok(Self { writer: GroupCommit::spawn(db.clone()), db, file_limits: settings.files })
    }

    async fn read(&self) -> Result<Session> {
        self.db.read().await
    }

    async fn begin(&self) -> Result<Session> {
        self.db.begin().await
    }

    /// Commits one statement, and returns its rows.
    async fn write<T: Decoded>(&self, statement: Sql<'_>) -> Result<Vec<T>> {
        let mut tx = self.begin().await?;
        let rows = statement.all(&mut tx).await?;
        tx.commit().await.map(|()| rows)
    }

    pub async fn ping(&self) -> Result<()> {
        sql("SELECT 1").run(&mut self.read().await?).await.map(drop)
    }

    /// A random secret that is made once and then shared by every process on this database.
    pub async fn secret(&self, name: &str) -> Result<Vec<u8>> {
        let fresh: [u8; 32] = rand::random();
        let keep = sql("INSERT INTO secrets (name, value) VALUES ($1, $2)
                        ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING value");
        let (secret,) = self.write(keep.bind(name).bind(fresh.as_slice())).await?.remove(0);
        Ok(secret)
    }

    pub async fn close(&self) {
        self.db.close().await;
    }
}
