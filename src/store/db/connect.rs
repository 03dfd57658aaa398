//! Opening the database that `DATABASE_URL` names, and migrating it.

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use anyhow::{Context, bail};
use secrecy::ExposeSecret;
use sqlx::{
    AssertSqlSafe, ConnectOptions,
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{Database, Pool};
use crate::config::{ConfigError, DatabaseSettings};

const STATEMENT_CACHE: usize = 256;

impl Database {
    pub async fn open(settings: &DatabaseSettings) -> Result<Self, ConfigError> {
        let url = settings.url.expose_secret();
        let pools = match url.split_once(':') {
            Some(("sqlite", _)) => sqlite(url).await,
            Some(("postgres" | "postgresql", _)) => postgres(url, settings.lease).await,
            _ => Err(anyhow::anyhow!("expected sqlite://FILE or postgres://USER:PASSWORD@HOST/DATABASE")),
        };
        let (readers, writers) = pools.map_err(|error| ConfigError::setting("DATABASE_URL", format!("{error:#}")))?;
        Ok(Self { readers, writers })
    }
}

async fn sqlite(url: &str) -> anyhow::Result<(Pool, Pool)> {
    if url.contains(":memory:") || url.contains("mode=memory") {
        bail!("runs are kept durably, so SQLite needs a file, such as sqlite://data/errand.db");
    }
    let options = url
        .parse::<SqliteConnectOptions>()?
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_secs(10))
        .statement_cache_capacity(STATEMENT_CACHE)
        // An erased conversation leaves no text behind in the file's free pages.
        .pragma("secure_delete", "on")
        .disable_statement_logging();
    let path = options.get_filename();
    let _alone = create_and_lock(path).with_context(|| format!("cannot create {}", path.display()))?;
    let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None);
    let writers = pool(1).idle_timeout(None).connect_with(options.clone()).await?;
    sqlx::migrate!("migrations/sqlite").run(&writers).await?;
    Ok((Pool::Sqlite(pool(4).connect_lazy_with(options)), Pool::Sqlite(writers)))
}

/// Creates the file for this user alone, and locks its folder so that two processes do not migrate it at once.
fn create_and_lock(path: &Path) -> io::Result<File> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = File::open(folder)?;
    lock.lock()?;
    // Closing a handle on a database that this process has open would drop SQLite's own locks.
    if !path.exists() {
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    }
    Ok(lock)
}

async fn postgres(url: &str, lease: Duration) -> anyhow::Result<(Pool, Pool)> {
    let options =
        url.parse::<PgConnectOptions>()?.statement_cache_capacity(STATEMENT_CACHE).disable_statement_logging();
    // On a connection of its own: a pool would hide why it cannot connect behind a timeout.
    let connecting = tokio::time::timeout(Duration::from_secs(10), options.connect());
    let mut first = connecting.await.context("Postgres did not answer within 10 s")??;
    sqlx::migrate!("migrations/postgres").run_direct(None, &mut first, false).await?;
    sqlx::Connection::close(first).await?;

    // A frozen replica must not keep its locks past its lease. Every query has an index, and a plan that was
    // cached while a table was small would go on scanning it.
    let settings = format!(
        "SET idle_in_transaction_session_timeout = {}; SET enable_seqscan = off; SET jit = off",
        lease.as_millis().min(60_000)
    );
    let pool = |size| {
        let settings = settings.clone();
        let pool = PgPoolOptions::new().max_connections(size).acquire_timeout(Duration::from_secs(3));
        pool.test_before_acquire(false)
            // After a restart of Postgres the idle connections are dead; a busy one finds out by itself.
            .before_acquire(|db, age| {
                Box::pin(async move { Ok(age.idle_for.as_millis() < 50 || sqlx::Connection::ping(db).await.is_ok()) })
            })
            .after_connect(move |db, _| {
                let settings = AssertSqlSafe(settings.clone());
                Box::pin(async move { sqlx::raw_sql(settings).execute(db).await.map(drop) })
            })
            .connect_lazy_with(options.clone())
    };
    Ok((Pool::Postgres(pool(8)), Pool::Postgres(pool(4))))
}
