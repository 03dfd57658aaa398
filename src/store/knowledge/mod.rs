//! Collections: their documents, the passages of those, and the passages' vectors.
//!
//! A transaction locks a collection before its documents.

mod documents;
mod passages;
mod vectors;

pub use documents::{DocumentFile, DocumentStatus, DocumentVersion, UnreadDocument};
pub use passages::{DocumentPassage, NewPassage, StoredPassage};

use super::{
    Store,
    db::{Result, Session, sql},
    jobs,
};
use crate::domain::{CollectionKey, Job, Owner, WorkerId};

/// What tells a process whether its copy of a collection's vectors is up to date.
#[derive(Clone, Copy, Default, sqlx::FromRow)]
pub struct CollectionCounters {
    pub passages: i64,
    pub removals: i64,
    pub embeddings: i64,
}

impl Store {
    /// Makes the collection if need be.
    pub async fn collection(&self, name: &str) -> Result<CollectionKey> {
        let keep = sql("INSERT INTO collections (name) VALUES ($1)
                        ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id");
        let (collection,) = self.write(keep.bind(name)).await?.remove(0);
        Ok(collection)
    }

    pub async fn collection_counters(&self, collection: CollectionKey) -> Result<CollectionCounters> {
        let find = sql("SELECT passages, removals, embeddings FROM collections WHERE id = $1");
        find.bind(collection).one(&mut self.read().await?).await
    }

    /// Makes jobs due that no commit has caused.
    pub async fn request_jobs(&self, owner: &Owner, worker: Option<WorkerId>, due: &[Job]) -> Result<()> {
        let mut tx = self.begin().await?;
        for job in due {
            jobs::enqueue(&mut tx, owner, worker, job).await?;
        }
        tx.commit().await
    }

    async fn begin_in_collection(&self, collection: CollectionKey) -> Result<Session> {
        let mut tx = self.begin().await?;
        if tx.is_postgres() {
            sql("SELECT id FROM collections WHERE id = $1 FOR NO KEY UPDATE").bind(collection).run(&mut tx).await?;
        }
        Ok(tx)
    }
}
