//! Making and closing one connection. Waits that can take long are timed in `deadline`.

use std::{io, time::Duration};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, SqliteConnection,
    postgres::PgConnectOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use tokio::time::timeout;

use super::error::timed_out;

const STATEMENT_CACHE: usize = 256;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub enum Address {
    Sqlite(Box<SqliteConnectOptions>),
    Postgres(Box<PgConnectOptions>),
}

impl Address {
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        match url.split_once(':') {
            Some(("sqlite", _)) if url.contains(":memory:") || url.contains("mode=memory") => {
                anyhow::bail!("runs are kept durably, so SQLite needs a file, such as sqlite://data/errand.db")
            }
            Some(("sqlite", _)) => {
                let options = url
                    .parse::<SqliteConnectOptions>()?
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Full)
                    .busy_timeout(BUSY_TIMEOUT)
                    .statement_cache_capacity(STATEMENT_CACHE)
                    // An erased conversation leaves no text behind in the file's free pages.
                    .pragma("secure_delete", "on");
                Ok(Self::Sqlite(options.disable_statement_logging().into()))
            }
            Some(("postgres" | "postgresql", _)) => {
                // PgBouncer refuses a client that sends `extra_float_digits`.
                let options = url.parse::<PgConnectOptions>()?.extra_float_digits(None);
                Ok(Self::Postgres(options.statement_cache_capacity(STATEMENT_CACHE).disable_statement_logging().into()))
            }
            _ => anyhow::bail!("expected sqlite://FILE or postgres://USER:PASSWORD@HOST/DATABASE"),
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// How long it may take to connect, or to get a turn in a full pool. SQLite's writers share one connection, and
    /// wait for other processes too.
    pub fn connect_timeout(&self) -> Duration {
        if self.is_postgres() { Duration::from_secs(5) } else { 3 * BUSY_TIMEOUT }
    }

    /// `tag` ends the connection's `application_name`. Unlike a process id, that name follows it through a pooler.
    pub async fn connect(&self, tag: &str) -> sqlx::Result<Link> {
        let connecting = async {
            match self {
                Self::Sqlite(options) => options.connect().await.map(Link::Sqlite),
                Self::Postgres(options) => {
                    // Postgres keeps 63 bytes of the name.
                    let name = options.get_application_name().unwrap_or("errand");
                    let name = format!("{} {tag}", &name[..name.floor_char_boundary(40)]);
                    options.clone().application_name(&name).connect().await.map(Link::Postgres)
                }
            }
        };
        timeout(self.connect_timeout(), connecting).await.unwrap_or_else(|_| Err(timed_out("no answer on connecting")))
    }
}

/// sqlx's connection to either database.
pub enum Link {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Link {
    /// Runs statements without parameters, in one round trip.
    pub async fn execute(&mut self, statements: &str) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(db) => db.execute(AssertSqlSafe(statements)).await.map(drop),
            Self::Postgres(db) => db.execute(AssertSqlSafe(statements)).await.map(drop),
        }
    }

    /// Also waits for the end of a statement whose caller has gone.
    pub async fn ping(&mut self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(db) => db.ping().await,
            Self::Postgres(db) => db.ping().await,
        }
    }

    pub async fn close(self) {
        match self {
            Self::Sqlite(db) => timeout(BUSY_TIMEOUT, db.close()).await.ok(),
            Self::Postgres(db) => timeout(CLOSE_TIMEOUT, db.close()).await.ok(),
        };
    }
}

/// Whether connecting failed in a way that passes, as it does while Postgres restarts.
pub fn is_transient(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(error) => error.kind() == io::ErrorKind::ConnectionRefused,
        sqlx::Error::Database(error) => error.is_transient_in_connect_phase(),
        _ => false,
    }
}
