//! Facts about an owner, and what shows whether a conversation's text may be trusted to change them.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use super::{
    Store,
    db::{Result, each, from_json, now_ms, owner_key, row, sql, timestamp, to_json},
    jobs,
};
use crate::domain::{ConversationKey, Fact, Job, Owner, Vector};

pub struct NewFact<'a> {
    pub text: &'a str,
    /// The fact is erased with it.
    pub conversation: Option<ConversationKey>,
    /// The id of a fact that is removed in the same commit.
    pub replaces: Option<&'a str>,
}

type FactRow = (String, String, i64, Option<Vec<u8>>);

impl Store {
    /// The newest first, each with its vector if it has one of `model`.
    pub async fn facts(&self, owner: &Owner, model: Option<&str>) -> Result<Vec<(Fact, Option<Vector>)>> {
        let list = sql("SELECT id, fact, created_at, CASE WHEN model = $2 THEN vector END FROM facts
                        WHERE owner = $1 ORDER BY created_at DESC, id");
        let fact = |(memory_id, fact, created, vector): FactRow| {
            (Fact { memory_id, fact, created_at: timestamp(created) }, vector.as_deref().map(Vector::from_bytes))
        };
        Ok(list.bind(owner_key(owner)).bind(model).all(&mut self.read().await?).await?.into_iter().map(fact).collect())
    }

    /// Gives the fact, and whether it replaced one; or None if the owner would have more than `most`. Its id comes
    /// from its text, so saving it again only moves it to the new conversation. One that belongs to none stays so.
    pub async fn save_fact(
        &self,
        owner: &Owner,
        new: NewFact<'_>,
        most: i64,
        then: Option<Job>,
    ) -> Result<Option<(Fact, bool)>> {
        let (key, memory_id) = (owner_key(owner), digest(owner, new.text)[..10].to_owned());
        let mut tx = self.begin().await?;
        let replace = sql("DELETE FROM facts WHERE owner = $1 AND id = $2").bind(&*key).bind(new.replaces);
        let has_replaced = replace.run(&mut tx).await? > 0;
        let insert =
            sql("INSERT INTO facts AS f (owner, id, conversation, fact, created_at) VALUES ($1, $2, $3, $4, $5)
                          ON CONFLICT (owner, id) DO UPDATE SET
                              conversation = CASE WHEN f.conversation IS NOT NULL THEN excluded.conversation END
                          RETURNING fact, created_at");
        let insert = insert.bind(&*key).bind(&*memory_id).bind(new.conversation).bind(new.text).bind(now_ms());
        let (fact, created) = insert.one(&mut tx).await?;
        let (count,): (i64,) = sql("SELECT count(*) FROM facts WHERE owner = $1").bind(&*key).one(&mut tx).await?;
        if count > most {
            return Ok(None);
        }
        if let Some(job) = then {
            jobs::enqueue(&mut tx, owner, None, &job).await?;
        }
        tx.commit().await?;
        Ok(Some((Fact { memory_id, fact, created_at: timestamp(created) }, has_replaced)))
    }

    /// Returns whether the owner had it.
    pub async fn erase_fact(&self, owner: &Owner, memory_id: &str) -> Result<bool> {
        let erase = sql("DELETE FROM facts WHERE owner = $1 AND id = $2 RETURNING id");
        let erased = self.write::<()>(erase.bind(owner_key(owner)).bind(memory_id)).await?;
        self.empty_write_ahead_log().await.map(|()| !erased.is_empty())
    }

    /// Takes each fact's id and vector.
    pub async fn save_fact_vectors(&self, owner: &Owner, model: &str, vectors: &[(&str, Vector)]) -> Result<()> {
        let update = "WITH v (whose, which, made_by, bytes) AS ({rows})
                      UPDATE facts SET model = made_by, vector = bytes FROM v WHERE owner = whose AND id = which";
        let bytes: Vec<_> = vectors.iter().map(|(id, vector)| (*id, vector.to_bytes())).collect();
        let mut tx = self.begin().await?;
        each(update, bytes.iter().map(|(id, bytes)| row![owner_key(owner), *id, model, &bytes[..]]))
            .run(&mut tx)
            .await?;
        tx.commit().await
    }

    /// Those who have a fact without a vector of `model`.
    pub async fn owners_with_unembedded_facts(&self, model: &str) -> Result<Vec<Owner>> {
        let list = sql("SELECT DISTINCT owner FROM facts WHERE model IS NULL OR model <> $1").bind(model);
        list.column::<String>(&mut self.read().await?).await?.iter().map(|owner| from_json(owner)).collect()
    }

    /// Whether an earlier turn had a tool's result, a file or other outside text, or came from a parent run or with a
    /// client's history.
    pub async fn has_outside_text(&self, conversation: ConversationKey, end: i64) -> Result<bool> {
        // Quotes inside a JSON string are escaped, so the patterns can match only keys.
        let find =
            sql(r#"SELECT idx FROM messages m LEFT JOIN events e ON e.run = m.run AND e.seq = 0 AND role = 'user'
                          WHERE conversation = $1 AND idx < $2 AND (
                              findings IS NOT NULL OR parts IS NOT NULL
                              OR body LIKE '%"parent":{%' OR body LIKE '%"history":[{%'
                              OR body LIKE '%"has_outside_text":true%'
                          ) LIMIT 1"#);
        Ok(find.bind(conversation).bind(end).optional::<()>(&mut self.read().await?).await?.is_some())
    }

    pub async fn trust_answers(&self, owner: &Owner, conversation: ConversationKey, texts: &[&str]) -> Result<()> {
        let insert = "WITH v (key, digest) AS ({rows}) INSERT INTO trusted_answers (conversation, digest)
                      SELECT id, digest FROM v CROSS JOIN conversations WHERE id = v.key ON CONFLICT DO NOTHING";
        let mut tx = self.begin().await?;
        each(insert, texts.iter().map(|text| row![conversation, answer_digest(owner, text)])).run(&mut tx).await?;
        tx.commit().await
    }

    pub async fn are_trusted_answers(&self, owner: &Owner, texts: &[&str]) -> Result<bool> {
        let wanted: HashSet<_> = texts.iter().map(|text| answer_digest(owner, text)).collect();
        let find = "SELECT DISTINCT digest FROM trusted_answers WHERE digest IN ({rows})";
        let found = each(find, wanted.iter().map(|digest| row![&**digest])).all::<()>(&mut self.read().await?).await?;
        Ok(found.len() == wanted.len())
    }
}

fn digest(owner: &Owner, text: &str) -> String {
    hex::encode(Sha256::digest(to_json(&(owner, text))))
}

/// White space is left out, since clients trim and join an answer's parts in their own ways.
fn answer_digest(owner: &Owner, text: &str) -> String {
    digest(owner, &text.split_whitespace().collect::<String>())
}
