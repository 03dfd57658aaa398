//! Erasing conversations. Everything else that belongs to one goes with its row.

use std::time::Duration;

use crate::{
    domain::ConversationKey,
    store::{
        Store,
        db::{Result, now_ms, sql},
    },
};

const EXPIRED_AT_ONCE: usize = 50;

impl Store {
    pub async fn erase(&self, conversation: ConversationKey) -> Result<()> {
        self.write::<()>(sql("DELETE FROM conversations WHERE id = $1").bind(conversation)).await?;
        self.purge_files().await?;
        self.empty_write_ahead_log().await
    }

    /// Erases the conversations that have had no new message for `retention`, except those at work on a run.
    pub async fn erase_expired(&self, retention: Duration) -> Result<usize> {
        let cutoff = now_ms() - retention.as_millis() as i64;
        let expired = "updated_at < $1 AND NOT EXISTS (
            SELECT 1 FROM runs WHERE runs.id = conversations.active_run AND status IN ('ready', 'running'))";
        let (mut after, mut erased) = (0, 0);
        loop {
            // Looking first keeps the scan away from the write lock.
            let find = sql(format!("SELECT id FROM conversations WHERE {expired} AND id > $2 ORDER BY id LIMIT $3"));
            let find = find.bind(cutoff).bind(after).bind(EXPIRED_AT_ONCE);
            let found: Vec<ConversationKey> = find.column(&mut self.read().await?).await?;
            let Some(&last) = found.last() else { break };
            let mut tx = self.begin().await?;
            for key in found {
                let erase = sql(format!("DELETE FROM conversations WHERE {expired} AND id = $2"));
                erased += erase.bind(cutoff).bind(key).run(&mut tx).await? as usize;
            }
            tx.commit().await?;
            after = last;
        }
        if erased > 0 {
            self.purge_files().await?;
            self.empty_write_ahead_log().await?;
        }
        Ok(erased)
    }

    /// SQLite's log still holds the pages as they were. Waiting for a long reader, such as a backup, would hold up
    /// every run, so in that case the log is left to be overwritten.
    pub(in crate::store) async fn empty_write_ahead_log(&self) -> Result<()> {
        let db = &mut self.db.writers.acquire().await?;
        if db.is_postgres() {
            return Ok(());
        }
        let (usual,): (i64,) = sql("PRAGMA busy_timeout").one(db).await?;
        let empty =
            format!("PRAGMA busy_timeout = 200; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = {usual}");
        sql(empty).run(db).await.map(drop)
    }
}
