//! Connections and statements for SQLite and Postgres alike. It knows no table.

mod columns;
mod connect;
mod error;
mod page;
mod sql;

pub use columns::*;
pub use error::{Result, StoreError};
pub use page::Page;
pub(super) use sql::*;

#[derive(Clone)]
pub struct Database {
    readers: Pool,
    /// On SQLite a single connection, so that this process's writers queue fairly instead of fighting for the lock.
    pub(super) writers: Pool,
}

impl Database {
    pub async fn read(&self) -> Result<Session> {
        self.readers.acquire().await
    }

    pub async fn begin(&self) -> Result<Session> {
        self.writers.begin().await
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}
