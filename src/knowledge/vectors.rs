//! This process's copy of a collection's vectors. A search compares the query with every one, which is exact and
//! needs no extension of the database.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use super::Collection;
use crate::{
    domain::Vector,
    store::{CollectionCounters, Result},
};

pub(super) type VectorCache = Arc<RwLock<Vectors>>;

#[derive(Default)]
pub(super) struct Vectors {
    pub by_passage: BTreeMap<i64, Vector>,
    /// The collection's counters, as far as this copy has followed them.
    embeddings: i64,
    removals: i64,
}

impl Vectors {
    /// The ids of the `count` passages that are most like `query`.
    pub fn nearest(&self, query: &Vector, count: usize) -> Vec<i64> {
        let similar = self.by_passage.iter().filter_map(|(id, vector)| Some((vector.similarity(query)?, *id)));
        let mut similar: Vec<_> = similar.collect();
        if similar.len() > count {
            similar.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0));
        }
        similar.iter().take(count).map(|(_, id)| *id).collect()
    }

    fn has_followed(&self, counters: CollectionCounters) -> bool {
        self.embeddings >= counters.embeddings && self.removals >= counters.removals
    }
}

impl Collection {
    /// So that the next search need not.
    pub async fn load_vectors(&self) -> Result<()> {
        let Some(model) = self.model() else { return Ok(()) };
        self.vectors_as_of(self.store.collection_counters(self.key).await?, model).await.map(drop)
    }

    /// Loads only what has changed since the last time.
    pub(super) async fn vectors_as_of(
        &self,
        counters: CollectionCounters,
        model: &str,
    ) -> Result<OwnedRwLockReadGuard<Vectors>> {
        if let vectors = self.vectors.clone().read_owned().await
            && vectors.has_followed(counters)
        {
            return Ok(vectors);
        }
        let mut vectors = self.vectors.clone().write_owned().await;
        if vectors.removals < counters.removals {
            let ids = self.store.passage_ids(self.key).await?;
            vectors.by_passage.retain(|id, _| ids.binary_search(id).is_ok());
            vectors.removals = counters.removals;
        }
        while vectors.embeddings < counters.embeddings {
            let page = self.store.vectors(self.key, model, vectors.embeddings).await?;
            vectors.embeddings = page.last().map_or(counters.embeddings, |(number, ..)| *number);
            vectors.by_passage.extend(page.into_iter().map(|(_, passage, vector)| (passage, vector)));
        }
        Ok(vectors.downgrade())
    }
}
