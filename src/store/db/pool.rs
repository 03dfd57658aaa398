//! Lends connections, and takes back only those that are known to work.
//!
//! sqlx's pool is not used because it waits without limit for a connection that is returned or closed.

use std::{
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

use super::{
    Result,
    connection::{Link, is_transient},
    deadline::{Condition, DatabaseServer, Deadline},
    error::timed_out,
};

/// A Postgres connection that has been idle for longer is tested before it is lent.
const TEST_AFTER: Duration = Duration::from_millis(50);
/// A plan that Postgres cached while a table was small would go on scanning the table.
const REPLAN_AFTER: Duration = Duration::from_secs(5);
const CLOSE_AFTER: Duration = Duration::from_secs(60);
/// How long a caller waits for a Postgres that is restarting.
const RECONNECT_TIME: Duration = Duration::from_secs(3);

struct Connection {
    link: Link,
    tag: String,
    condition: Condition,
    idle_since: Instant,
    planned_at: Instant,
}

impl Connection {
    fn exchange<'a>(&'a mut self, server: &'a Arc<DatabaseServer>) -> (&'a mut Link, Deadline<'a>) {
        (&mut self.link, Deadline::new(server, &self.tag, &mut self.condition))
    }

    async fn test(&mut self) -> sqlx::Result<()> {
        if self.planned_at.elapsed() > REPLAN_AFTER {
            self.planned_at = Instant::now();
            self.link.execute("DISCARD PLANS").await
        } else if self.idle_since.elapsed() > TEST_AFTER {
            self.link.ping().await
        } else {
            Ok(())
        }
    }
}

pub struct Pool {
    server: Arc<DatabaseServer>,
    size: u32,
    slots: Arc<Semaphore>,
    /// The most recently used is last.
    idle: Mutex<Vec<Connection>>,
    has_connected: AtomicBool,
}

impl Pool {
    pub(super) fn new(server: &Arc<DatabaseServer>, size: u32) -> Arc<Self> {
        let slots = Arc::new(Semaphore::new(size as usize));
        Arc::new(Self { server: server.clone(), size, slots, idle: Mutex::default(), has_connected: false.into() })
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<Session> {
        let slot = timeout(self.server.address.connect_timeout(), self.slots.clone().acquire_owned()).await;
        let slot = slot.map_err(|_| timed_out("every connection is busy"))?.map_err(|_| sqlx::Error::PoolClosed)?;
        let connection = match self.reuse().await {
            Some(connection) => connection,
            // Boxed, or every caller's future would keep room for it.
            None => Box::pin(self.connect()).await?,
        };
        Ok(Session { pool: self.clone(), lent: Some(Box::new((connection, slot))), in_transaction: false })
    }

    async fn reuse(&self) -> Option<Connection> {
        let mut connection = self.idle().pop()?;
        if !self.server.address.is_postgres() {
            return Some(connection);
        }
        match timeout(self.server.patience, connection.test()).await {
            Ok(Ok(())) => return Some(connection),
            Ok(Err(_)) => {}
            Err(_) => tracing::warn!("a database connection has gone silent, and is replaced"),
        }
        // The others have been idle for longer, and testing each would take too long.
        self.idle().clear();
        None
    }

    async fn connect(&self) -> sqlx::Result<Connection> {
        let (tag, started) = (format!("{:016x}", rand::random::<u64>()), Instant::now());
        loop {
            let link = self.server.address.connect(&tag).await;
            let may_wait = self.has_connected.fetch_or(link.is_ok(), Relaxed) && started.elapsed() < RECONNECT_TIME;
            if !(may_wait && link.as_ref().is_err_and(is_transient)) {
                let (link, now) = (link?, Instant::now());
                return Ok(Connection { link, tag, condition: Condition::Ready, idle_since: now, planned_at: now });
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    fn put_back(&self, connection: Connection) {
        let (mut idle, now) = (self.idle(), Instant::now());
        // Behind PgBouncer in session mode, a spare connection keeps another process from getting one.
        if idle.first().is_some_and(|oldest| now - oldest.idle_since > CLOSE_AFTER) {
            spawn(idle.remove(0).link.close());
        }
        idle.push(Connection { idle_since: now, ..connection });
    }

    pub async fn close(&self) {
        let _returned = timeout(self.server.address.connect_timeout(), self.slots.acquire_many(self.size)).await;
        self.slots.close();
        let idle = std::mem::take(&mut *self.idle());
        join_all(idle.into_iter().map(|connection| connection.link.close())).await;
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().expect("never poisoned")
    }
}

/// A connection, or a transaction that rolls back unless it is committed.
pub struct Session {
    pool: Arc<Pool>,
    /// Taken when the session is dropped.
    lent: Option<Box<(Connection, OwnedSemaphorePermit)>>,
    in_transaction: bool,
}

impl Session {
    pub fn is_postgres(&self) -> bool {
        self.pool.server.address.is_postgres()
    }

    /// The wording for this database.
    pub fn dialect<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_postgres() { postgres } else { sqlite }
    }

    /// The connection, and the deadline under which it is to be used.
    pub(super) fn exchange(&mut self) -> (&mut Link, Deadline<'_>) {
        self.lent.as_mut().expect("not yet dropped").0.exchange(&self.pool.server)
    }

    pub(super) async fn begin(mut self, statements: &str) -> Result<Self> {
        self.in_transaction = true;
        self.execute(statements).await.map(|()| self)
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.in_transaction {
            self.execute("COMMIT").await?;
            self.in_transaction = false;
        }
        Ok(())
    }

    /// For one of many transactions in a row, which has held its locks since `began`. Other processes poll for SQLite's
    /// one write lock, so it is left free for as long as it was held.
    pub async fn commit_and_give_way(self, began: Instant) -> Result<()> {
        let is_postgres = self.is_postgres();
        self.commit().await?;
        if !is_postgres {
            sleep(began.elapsed()).await;
        }
        Ok(())
    }

    async fn execute(&mut self, statements: &str) -> Result<()> {
        let (link, deadline) = self.exchange();
        Ok(deadline.enforce(link.execute(statements)).await?)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some((mut connection, slot)) = self.lent.take().map(|lent| *lent) else { return };
        if connection.condition == Condition::Ready && !self.in_transaction {
            return self.pool.put_back(connection);
        }
        let (pool, in_transaction) = (self.pool.clone(), self.in_transaction);
        spawn(async move {
            let (link, deadline) = connection.exchange(&pool.server);
            let settle = async { if in_transaction { link.execute("ROLLBACK").await } else { link.ping().await } };
            match deadline.enforce(settle).await {
                Ok(()) => pool.put_back(connection),
                Err(_) if pool.server.address.is_postgres() => pool.idle().clear(),
                Err(_) => {}
            }
            drop(slot);
        });
    }
}

/// Without a runtime the task is dropped, which closes its connection.
fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    Handle::try_current().map(|runtime| runtime.spawn(task)).ok();
}
