//! The passages of documents. They are added and removed a few at a time, since on SQLite every other write waits.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::DocumentVersion;
use crate::{
    domain::CollectionKey,
    store::{
        Store,
        db::{Result, each, row, sql, to_json},
        search::{index_document_terms, numbers},
    },
};

#[derive(Debug, Clone, PartialEq, sqlx::FromRow)]
pub struct DocumentPassage {
    pub page: Option<i64>,
    /// The headings that it stands under, the outermost first.
    pub heading: String,
    pub text: String,
}

impl DocumentPassage {
    pub fn digest(&self) -> i64 {
        let hash = Sha256::digest(to_json(&(self.page, &self.heading, &self.text)));
        i64::from_be_bytes(*hash.first_chunk().expect("a hash is longer"))
    }
}

pub struct NewPassage {
    pub passage: DocumentPassage,
    pub terms: Vec<String>,
}

#[derive(sqlx::FromRow)]
pub struct StoredPassage {
    pub id: i64,
    pub source: String,
    #[sqlx(flatten)]
    pub passage: DocumentPassage,
}

const STORED_PASSAGES: &str =
    "SELECT p.id, source, page, heading, text FROM document_passages p JOIN documents d ON d.id = p.document";

/// Whether the passage `p` lacks a vector of the model `$2`. As a join, Postgres would read every vector.
pub(super) const HAS_NO_VECTOR: &str = "(SELECT 1 FROM document_vectors WHERE passage = p.id AND model = $2) IS NULL";

impl Store {
    /// The digest and the id of each of the document's passages.
    pub async fn passage_digests(&self, document: &DocumentVersion) -> Result<Vec<(i64, i64)>> {
        let list = sql("SELECT digest, id FROM document_passages WHERE document = $1");
        list.bind(document.id).all(&mut self.read().await?).await
    }

    /// Returns false if the document has been replaced, and changes nothing then.
    pub async fn change_passages(&self, document: &DocumentVersion, gone: &[i64], new: &[NewPassage]) -> Result<bool> {
        let collection = document.collection;
        let mut tx = self.begin_in_collection(collection).await?;
        if !document.hold(&mut tx).await? {
            return Ok(false);
        }
        let remove = "DELETE FROM document_passages WHERE id IN ({rows}) RETURNING id";
        let removed = each(remove, gone.iter().map(|&id| row![id])).all::<()>(&mut tx).await?.len();

        let insert = "INSERT INTO document_passages (collection, document, digest, page, heading, text) {rows}
                      ON CONFLICT DO NOTHING RETURNING digest, id";
        let digests: Vec<_> = new.iter().map(|it| it.passage.digest()).collect();
        let rows = new.iter().zip(&digests).map(|(NewPassage { passage, .. }, &digest)| {
            row![collection, document.id, digest, passage.page, &*passage.heading, &*passage.text]
        });
        let mut ids: HashMap<i64, i64> = each(insert, rows).all(&mut tx).await?.into_iter().collect();
        let terms = new.iter().zip(&digests).filter_map(|(it, digest)| Some((ids.remove(digest)?, &*it.terms)));
        let added: Vec<_> = terms.collect();
        index_document_terms(&mut tx, collection, &added).await?;

        let count = sql("UPDATE collections SET passages = passages + $2 - $3, removals = removals + $3 WHERE id = $1");
        count.bind(collection).bind(added.len()).bind(removed).run(&mut tx).await?;
        tx.commit().await.map(|()| true)
    }

    /// Those that still exist, in any order.
    pub async fn document_passages(&self, ids: &[i64]) -> Result<Vec<StoredPassage>> {
        let select = format!("{STORED_PASSAGES} WHERE p.id IN ({{rows}})");
        each(&select, ids.iter().map(|&id| row![id])).all(&mut self.read().await?).await
    }

    /// The ids of all the collection's passages, in order.
    pub async fn passage_ids(&self, collection: CollectionKey) -> Result<Vec<i64>> {
        let list = sql("SELECT string_agg(CAST(id AS TEXT), ' ') FROM document_passages WHERE collection = $1");
        let (ids,) = list.bind(collection).one(&mut self.read().await?).await?;
        Ok(numbers(ids))
    }

    /// The next that have no vector of `model`, in the order of their ids.
    pub async fn unembedded_passages(
        &self,
        collection: CollectionKey,
        model: &str,
        after: i64,
        limit: usize,
    ) -> Result<Vec<StoredPassage>> {
        let list = sql(format!(
            "{STORED_PASSAGES} WHERE p.collection = $1 AND p.id > $3 AND {HAS_NO_VECTOR} ORDER BY p.id LIMIT $4"
        ));
        list.bind(collection).bind(model).bind(after).bind(limit).all(&mut self.read().await?).await
    }
}
