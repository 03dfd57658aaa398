//! Brings a database up to this version's schema, one process at a time.

use std::{
    fs::{DirBuilder, File, OpenOptions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use anyhow::Context;
use sqlx::migrate::Migrator;

use super::{Address, Database, Result, Session, connection::Link, database_now, sql};

/// The migration to event format 2, which a process of version 0.1 cannot read.
const FORMAT_2: i64 = 3;
/// "errand" in ASCII.
const ADVISORY_LOCK: i64 = 0x6572_7261_6e64;
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// Held for its drop, which lets other processes migrate: a locked folder, or a transaction with an advisory lock.
type MigrationLock = Box<dyn Send>;

impl Database {
    pub(super) async fn migrate(&self) -> anyhow::Result<()> {
        let mut has_said_why = false;
        loop {
            if let Some(_lock) = self.try_lock().await? {
                let db = &mut self.writers.acquire().await?;
                apply(db, Some(FORMAT_2 - 1)).await?;
                let old_processes = old_processes(db).await?;
                if old_processes == 0 {
                    return Ok(apply(db, None).await?);
                }
                if !std::mem::replace(&mut has_said_why, true) {
                    // An error, because commands show no lower level and would seem to hang.
                    tracing::error!(
                        old_processes,
                        "waiting to upgrade the database: an older Errand is using it, and could not read the new \
                         format. Stop every older process; this one then goes on by itself"
                    );
                }
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    async fn try_lock(&self) -> anyhow::Result<Option<MigrationLock>> {
        if let Address::Sqlite(options) = &self.server.address {
            let path = options.get_filename();
            return create_and_lock(path).with_context(|| format!("cannot create {}", path.display()));
        }
        // sqlx's own lock belongs to a session, which a pooler in transaction mode gives to other clients.
        // A reader holds it, so that starting up takes only two of a pooler's connections.
        let mut tx = self.read().await?.begin(&self.begin).await?;
        let lock =
            sql("SELECT pg_try_advisory_xact_lock($1), set_config('idle_in_transaction_session_timeout', '0', true)");
        let (is_locked, _): (bool, String) = lock.bind(ADVISORY_LOCK).one(&mut tx).await?;
        Ok(is_locked.then_some(Box::new(tx)))
    }
}

/// How many processes hold a lease that was taken before the migration to format 2.
async fn old_processes(db: &mut Session) -> Result<usize> {
    let migrated = sql("SELECT version FROM _sqlx_migrations WHERE version = $1").bind(FORMAT_2);
    if migrated.optional::<()>(db).await?.is_some() {
        return Ok(0);
    }
    Ok(sql(format!("SELECT id FROM workers WHERE expires_at > {}", database_now(db))).all::<()>(db).await?.len())
}

async fn apply(db: &mut Session, up_to: Option<i64>) -> Result<()> {
    let mut migrator: Migrator = db.dialect(sqlx::migrate!("migrations/sqlite"), sqlx::migrate!("migrations/postgres"));
    migrator.set_locking(false);
    let (link, deadline) = db.exchange();
    let migrating = async {
        match link {
            Link::Sqlite(db) => Ok(migrator.run_direct(up_to, db, false).await?),
            Link::Postgres(db) => Ok(migrator.run_direct(up_to, db, false).await?),
        }
    };
    Ok(deadline.for_migration().enforce(migrating).await?)
}

/// Locks the file's folder, unless another process has, and creates the file for this user alone.
fn create_and_lock(path: &Path) -> io::Result<Option<MigrationLock>> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = File::open(folder)?;
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }
    // Closing a handle on a database that this process has open would drop SQLite's own locks.
    if !path.exists() {
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    }
    Ok(Some(Box::new(folder)))
}
