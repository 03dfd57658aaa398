//! Erasing files. One commit makes a file unreachable, and its pieces are then purged a few at a time.

use tokio::time::Instant;

use super::EXISTS;
use crate::{
    domain::{FileId, Owner},
    store::{
        Store,
        db::{Result, now_ms, owner_key, sql},
    },
};

const PIECES_AT_ONCE: u64 = 4;

impl Store {
    /// Erases it from every conversation that has it. Returns whether there was such a file.
    pub async fn erase_file(&self, owner: &Owner, id: FileId) -> Result<bool> {
        let mut tx = self.begin().await?;
        let expire = sql(format!("UPDATE files AS f SET expires_at = 0 WHERE id = $1 AND owner = $2 AND {EXISTS}"));
        if expire.bind(id).bind(owner_key(owner)).run(&mut tx).await? == 0 {
            return Ok(false);
        }
        sql("DELETE FROM conversation_files WHERE file = $1").bind(id).run(&mut tx).await?;
        tx.commit().await?;
        self.purge_files().await.map(|()| true)
    }

    /// Erases those of the owner's files that no conversation has.
    pub async fn erase_files_of(&self, owner: &Owner) -> Result<()> {
        self.write::<()>(sql("UPDATE files SET expires_at = 0 WHERE owner = $1").bind(owner_key(owner))).await?;
        self.purge_files().await
    }

    /// For a file that was not written to its end.
    pub(super) async fn discard_file(&self, id: FileId) -> Result<()> {
        self.purge_file(id, i64::MAX).await
    }

    /// Deletes the bytes of the files that were erased, lost their last conversation, or have expired unused.
    pub async fn purge_files(&self) -> Result<()> {
        let now = now_ms();
        // Looking first keeps an idle process away from the write lock.
        let due = sql("SELECT id FROM files WHERE uses = 0 AND expires_at <= $1").bind(now);
        let due: Vec<FileId> = due.column(&mut self.read().await?).await?;
        if due.is_empty() {
            return Ok(());
        }
        for id in due {
            self.purge_file(id, now).await?;
        }
        self.empty_write_ahead_log().await
    }

    /// Does nothing to a file that a run has taken up since it was found to have `expired_by` that time.
    async fn purge_file(&self, id: FileId, expired_by: i64) -> Result<()> {
        loop {
            let (mut tx, began) = (self.begin().await?, Instant::now());
            let hold = sql("UPDATE files SET expires_at = 0 WHERE id = $1 AND uses = 0 AND expires_at <= $2");
            if hold.bind(id).bind(expired_by).run(&mut tx).await? == 0 {
                return Ok(());
            }
            let delete = sql(format!(
                "DELETE FROM file_pieces WHERE file = $1
                 AND start IN (SELECT start FROM file_pieces WHERE file = $1 LIMIT {PIECES_AT_ONCE})"
            ));
            if delete.bind(id).run(&mut tx).await? < PIECES_AT_ONCE {
                sql("DELETE FROM files WHERE id = $1").bind(id).run(&mut tx).await?;
                return tx.commit().await;
            }
            tx.commit_and_give_way(began).await?;
        }
    }
}
