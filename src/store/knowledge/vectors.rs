//! The vectors of passages. Each is stored with its model, so replicas with different models do not undo each other's work.

use crate::{
    domain::{CollectionKey, Vector},
    store::{
        Store,
        db::{Result, each, row, sql},
    },
};

const VECTORS_AT_ONCE: usize = 1000;

impl Store {
    /// Leaves out those whose passage has been removed.
    pub async fn save_vectors(&self, collection: CollectionKey, model: &str, vectors: &[(i64, Vector)]) -> Result<()> {
        let mut tx = self.begin().await?;
        let count = sql("UPDATE collections SET embeddings = embeddings + $2 WHERE id = $1 RETURNING embeddings");
        let (last,): (i64,) = count.bind(collection).bind(vectors.len()).one(&mut tx).await?;
        let insert = "WITH v (passage, model, number, vector) AS ({rows})
            INSERT INTO document_vectors (passage, model, collection, number, vector)
            SELECT passage, model, collection, number, vector FROM v CROSS JOIN document_passages WHERE id = passage
            ON CONFLICT DO NOTHING";
        let bytes: Vec<_> = vectors.iter().map(|(passage, vector)| (*passage, vector.to_bytes())).collect();
        let numbered = bytes.iter().zip(last - vectors.len() as i64 + 1..);
        each(insert, numbered.map(|((passage, bytes), number)| row![*passage, model, number, &bytes[..]]))
            .run(&mut tx)
            .await?;
        tx.commit().await
    }

    /// Some of the vectors whose number is above `after`, the lowest first: each with its number and its passage.
    pub async fn vectors(&self, collection: CollectionKey, model: &str, after: i64) -> Result<Vec<(i64, i64, Vector)>> {
        let list = sql(format!(
            "SELECT number, passage, vector FROM document_vectors
             WHERE collection = $1 AND model = $2 AND number > $3 ORDER BY number LIMIT {VECTORS_AT_ONCE}"
        ));
        let rows: Vec<(_, _, Vec<u8>)> =
            list.bind(collection).bind(model).bind(after).all(&mut self.read().await?).await?;
        Ok(rows.into_iter().map(|(number, passage, bytes)| (number, passage, Vector::from_bytes(&bytes))).collect())
    }

    /// Removes the vectors that other models have made so far.
    pub async fn keep_only_vectors_of(&self, collection: CollectionKey, model: &str) -> Result<()> {
        let others = sql("SELECT model, min(number), max(number) FROM document_vectors
                          WHERE collection = $1 AND model <> $2 GROUP BY model");
        let others: Vec<(String, i64, i64)> = others.bind(collection).bind(model).all(&mut self.read().await?).await?;
        for (other, first, last) in others {
            for start in (first..=last).step_by(VECTORS_AT_ONCE) {
                let remove = sql("DELETE FROM document_vectors WHERE collection = $1 AND model = $2 AND number < $3");
                self.write::<()>(remove.bind(collection).bind(&*other).bind(start + VECTORS_AT_ONCE as i64)).await?;
            }
        }
        Ok(())
    }
}
