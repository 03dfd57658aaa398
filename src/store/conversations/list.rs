//! Finding and listing conversations.

use std::{fmt, num::ParseIntError, str::FromStr};

use jiff::Timestamp;

use super::usage::{self, UsageRow};
use crate::{
    domain::{Content, ConversationKey, Owner, RunId, Usage, headline},
    store::{
        Store,
        db::{Millis, Page, Result, Sql, from_json, owner_key, sql},
    },
};

/// The `updated_at` of a new conversation whose import has not finished. No list shows it, and it does not expire.
pub(super) const UNLISTED: i64 = i64::MAX;

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Conversation {
    pub key: ConversationKey,
    pub conversation_id: String,
    /// The start of the first message.
    pub title: String,
    pub message_count: i64,
    /// The run that is going, or waiting for an approval.
    pub active_run_id: Option<RunId>,
    /// Of its finished runs and its summaries.
    #[sqlx(flatten, try_from = "UsageRow")]
    pub usage: Usage,
    #[sqlx(try_from = "Millis")]
    pub created_at: Timestamp,
    #[sqlx(try_from = "Millis")]
    pub updated_at: Timestamp,
}

fn select(rest: &str) -> Sql<'static> {
    sql(format!(
        "SELECT id AS key, name AS conversation_id, title, messages AS message_count, active_run AS active_run_id,
             created_at, updated_at, {} FROM conversations WHERE updated_at < {UNLISTED} AND {rest}",
        usage::COLUMNS
    ))
}

/// Where the list of conversations goes on.
pub struct ConversationCursor {
    updated_at: i64,
    key: ConversationKey,
}

impl fmt::Display for ConversationCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.updated_at, self.key)
    }
}

impl FromStr for ConversationCursor {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let (updated_at, key) = text.split_once('.').unwrap_or_default();
        Ok(Self { updated_at: updated_at.parse()?, key: key.parse()? })
    }
}

impl Store {
    pub async fn conversation(&self, owner: &Owner, conversation_id: &str) -> Result<Option<Conversation>> {
        let find = select("owner = $1 AND name = $2");
        find.bind(owner_key(owner)).bind(conversation_id).optional(&mut self.read().await?).await
    }

    /// The most recently used first.
    pub async fn conversations(
        &self,
        owner: &Owner,
        before: Option<ConversationCursor>,
        limit: usize,
    ) -> Result<Page<Conversation, ConversationCursor>> {
        let ConversationCursor { updated_at, key } =
            before.unwrap_or(ConversationCursor { updated_at: UNLISTED, key: 0 });
        let list = select("owner = $1 AND (updated_at, id) < ($2, $3) ORDER BY updated_at DESC, id DESC LIMIT $4");
        let list = list.bind(owner_key(owner)).bind(updated_at).bind(key).bind(limit + 1);
        let cursor = |it: &Conversation| ConversationCursor { updated_at: it.updated_at.as_millisecond(), key: it.key };
        Ok(Page::of(list.all(&mut self.read().await?).await?, limit, cursor))
    }

    /// Everyone who has conversations, with how many.
    pub async fn conversation_owners(&self) -> Result<Vec<(Owner, i64)>> {
        let count = format!("SELECT owner, count(*) FROM conversations WHERE updated_at < {UNLISTED} GROUP BY owner");
        let rows: Vec<(String, i64)> = sql(count).all(&mut self.read().await?).await?;
        rows.into_iter().map(|(owner, conversations)| Ok((from_json(&owner)?, conversations))).collect()
    }
}

/// The title of a conversation that opens with `first_message`.
pub(in crate::store) fn title(first_message: &Content) -> String {
    let file = first_message.files().next().filter(|_| first_message.text().trim().is_empty());
    headline(file.map_or(first_message.text(), |file| &file.name), 80)
}
