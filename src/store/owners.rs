//! Everyone who has something stored, and erasing all that one of them has.

use jiff::Timestamp;

use super::{
    Store,
    db::{Page, Result, from_json, owner_key, sql, timestamp},
};
use crate::domain::{ConversationKey, Owner};

/// The tables in which an owner can have rows without having a conversation. Each has an index that starts with `owner`.
const OWNED_TABLES: [&str; 3] = ["conversations", "facts", "files"];
const ERASED_AT_ONCE: usize = 50;

pub struct StoredOwner {
    pub owner: Owner,
    /// When one of their conversations last had a new message.
    pub last_active_at: Option<Timestamp>,
}

impl Store {
    /// In the order of their stored keys.
    pub async fn owners(&self, after: Option<&Owner>, limit: usize) -> Result<Page<StoredOwner, Owner>> {
        // It leaps from one owner to the next, so its time does not depend on how much they have stored.
        let next_after = |owner: &str| {
            let firsts =
                OWNED_TABLES.map(|table| format!("SELECT min(owner) AS next FROM {table} WHERE owner > {owner}"));
            format!("(SELECT min(next) FROM ({}) firsts)", firsts.join(" UNION ALL "))
        };
        let list = sql(format!(
            "WITH RECURSIVE o (name, place) AS (
                 SELECT {}, 1 UNION ALL SELECT {}, place + 1 FROM o WHERE name IS NOT NULL AND place <= $2
             )
             SELECT o.name, (SELECT max(updated_at) FROM conversations WHERE owner = o.name AND updated_at < $3)
             FROM o WHERE o.name IS NOT NULL ORDER BY place",
            next_after("$1"),
            next_after("o.name"),
        ));
        let list = list.bind(after.map(owner_key).unwrap_or_default()).bind(limit).bind(i64::MAX);
        let stored = |(owner, active_at): (String, Option<i64>)| {
            Ok(StoredOwner { owner: from_json(&owner)?, last_active_at: active_at.map(timestamp) })
        };
        let owners = list.all(&mut self.read().await?).await?.into_iter().map(stored).collect::<Result<_>>()?;
        Ok(Page::of(owners, limit, |last| last.owner.clone()))
    }

    /// The owner's conversations in which a run or a job is unfinished.
    pub async fn busy_conversations(&self, owner: &Owner) -> Result<Vec<ConversationKey>> {
        let busy = sql("SELECT id FROM conversations c WHERE owner = $1
                        AND (active_run IS NOT NULL OR EXISTS (SELECT 1 FROM jobs WHERE conversation = c.id))");
        busy.bind(owner_key(owner)).column(&mut self.read().await?).await
    }

    /// In short transactions, so that other owners' runs go on meanwhile.
    pub async fn erase_owner(&self, owner: &Owner) -> Result<()> {
        let erase = "DELETE FROM conversations WHERE id IN (SELECT id FROM conversations WHERE owner = $1 LIMIT $2) RETURNING id";
        while !self
            .write::<(ConversationKey,)>(sql(erase).bind(owner_key(owner)).bind(ERASED_AT_ONCE))
            .await?
            .is_empty()
        {}
        self.erase_files_of(owner).await?;
        self.write::<()>(sql("DELETE FROM facts WHERE owner = $1").bind(owner_key(owner))).await?;
        self.write::<()>(sql("DELETE FROM jobs WHERE owner = $1").bind(owner_key(owner))).await?;
        self.anonymize_usage(owner).await?;
        self.empty_write_ahead_log().await
    }
}
