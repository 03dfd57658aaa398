//! Connections and statements for SQLite and Postgres alike. Every wait on the database is limited here, so callers
//! need no timeouts. Nothing is set for a whole Postgres session, which a pooler may share with other clients.

mod backup;
mod columns;
mod connection;
mod deadline;
mod error;
mod migrate;
mod page;
mod pool;
mod sql;

use std::sync::Arc;

pub use backup::back_up;
pub use columns::*;
use connection::Address;
use deadline::DatabaseServer;
pub use error::{Result, StoreError};
pub use page::Page;
use pool::Pool;
pub(super) use pool::Session;
use secrecy::ExposeSecret;
pub(super) use sql::*;

use crate::config::{ConfigError, DatabaseSettings};

const UNSUITABLE_POOLER: &str = "this is a pooler in transaction mode that does not keep prepared statements. Use \
    PgBouncer 1.21 or later with max_prepared_statements = 200, or pool_mode = session";

#[derive(Clone)]
pub struct Database {
    server: Arc<DatabaseServer>,
    readers: Arc<Pool>,
    /// On SQLite a single connection, so that this process's writers queue fairly instead of fighting for the lock.
    pub(super) writers: Arc<Pool>,
    reserved: Arc<Pool>,
    begin: Arc<str>,
}

impl Database {
    /// Connects to the database that `DATABASE_URL` names, and migrates it.
    pub async fn open(settings: &DatabaseSettings) -> Result<Self, ConfigError> {
        let opening = async {
            let db = Self::new(Address::parse(settings.url.expose_secret())?, settings);
            if db.server.address.is_postgres() {
                db.check_pooler().await?;
            }
            db.migrate().await.map(|()| db)
        };
        opening.await.map_err(|error| {
            let is_pooler = error.downcast_ref().is_some_and(StoreError::is_misplaced_statement);
            let problem = if is_pooler { UNSUITABLE_POOLER.into() } else { format!("{error:#}") };
            ConfigError::setting("DATABASE_URL", problem)
        })
    }

    fn new(address: Address, settings: &DatabaseSettings) -> Self {
        let server = Arc::new(DatabaseServer::new(address, settings.lease));
        let pool = |size| Pool::new(&server, size);
        if !server.address.is_postgres() {
            // A deferred transaction that reads first cannot wait for the write lock: it fails.
            let (writers, begin) = (pool(1), "BEGIN IMMEDIATE".into());
            return Self { readers: pool(4), reserved: writers.clone(), writers, begin, server };
        }
        // A frozen replica must not keep its locks past its lease. Every write has an index to use, and its plan is
        // cached, perhaps while the table is still small.
        let begin = format!(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = {}; SET LOCAL enable_seqscan = off; \
             SET LOCAL jit = off",
            settings.lease.as_millis().min(60_000)
        );
        // Two replicas fit in PgBouncer's default pool of 20.
        Self { readers: pool(5), writers: pool(3), reserved: pool(1), begin: begin.into(), server }
    }

    /// Prepares a statement, and runs it again while another client occupies the pooler's server connection.
    async fn check_pooler(&self) -> Result<()> {
        let mut first = self.read().await?;
        sql("SELECT 1").run(&mut first).await?;
        let mut second = self.begin().await?;
        sql("SELECT 1").run(&mut second).await?;
        sql("SELECT 1").run(&mut first).await?;
        second.commit().await
    }

    pub async fn read(&self) -> Result<Session> {
        self.readers.acquire().await
    }

    pub async fn begin(&self) -> Result<Session> {
        self.writers.acquire().await?.begin(&self.begin).await
    }

    /// For a write that must not queue behind long ones. On Postgres it has a connection to itself.
    pub async fn begin_reserved(&self) -> Result<Session> {
        self.reserved.acquire().await?.begin(&self.begin).await
    }

    pub async fn close(&self) {
        tokio::join!(self.readers.close(), self.reserved.close());
        self.writers.close().await;
    }
}
