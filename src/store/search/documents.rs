//! The index of a collection's passages.

use super::{query::look_up, tokens};
use crate::{
    domain::CollectionKey,
    store::{
        Store,
        db::{Result, Session, each, row},
    },
};

/// Each collection has tokens of its own, so a search never reads another's entries.
fn collection_tokens(collection: CollectionKey, terms: &[String], separator: &str) -> String {
    tokens(&format!("{collection:x}z"), b"", terms, separator)
}

/// Takes each passage's id and terms.
pub(in crate::store) async fn index_document_terms(
    tx: &mut Session,
    collection: CollectionKey,
    passages: &[(i64, &[String])],
) -> Result<()> {
    let insert = tx.dialect(
        "INSERT INTO document_terms (rowid, terms) {rows}",
        "WITH v (id, terms) AS ({rows}) INSERT INTO document_terms SELECT id, CAST(terms AS tsvector) FROM v",
    );
    each(insert, passages.iter().map(|(id, terms)| row![*id, collection_tokens(collection, terms, " ")])).run(tx).await
}

impl Store {
    /// For each query, the ids of up to `depth` passages that hold all its terms, in order. They are about the first
    /// that were stored: to give exactly those, Postgres would have to read every match.
    pub async fn document_matches(
        &self,
        collection: CollectionKey,
        queries: &[&[String]],
        depth: usize,
    ) -> Result<Vec<Vec<i64>>> {
        let db = &mut self.read().await?;
        let (holds, and) =
            db.dialect(("document_terms MATCH q.query", " AND "), ("terms @@ CAST(q.query AS tsquery)", " & "));
        let found = format!("SELECT rowid AS found FROM document_terms WHERE {holds} LIMIT {depth}");
        let rows = queries.iter().enumerate().map(|(at, terms)| row![at, collection_tokens(collection, terms, and)]);
        look_up(db, "query", &found, rows.collect()).await
    }
}
