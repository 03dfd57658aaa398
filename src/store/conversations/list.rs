//! Finding and listing conversations.

use std::{fmt, num::ParseIntError, str::FromStr};

use jiff::Timestamp;

use super::usage::{self, UsageRow};
use crate::{
    domain::{ConversationKey, Owner, RunId, Usage, headline},
    store::{
        Store,
        db::{Page, Result, Sql, from_json, owner_key, sql, timestamp},
    },
};

/// The `updated_at` of a new conversation whose import has not finished. No list shows it, and it does not expire.
pub(super) const UNLISTED: i64 = i64::MAX;

#[derive(Debug, Clone)]
pub struct Conversation {
    pub key: ConversationKey,
    pub conversation_id: String,
    /// The start of the first message.
    pub title: String,
    pub message_count: i64,
    /// The run that is going, or waiting for an approval.
    pub active_run_id: Option<RunId>,
    /// Of its finished runs and its summaries.
    pub usage: Usage,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(sqlx::FromRow)]
struct ConversationRow {
    id: ConversationKey,
    name: String,
    title: String,
    messages: i64,
    active_run: Option<RunId>,
    created_at: i64,
    updated_at: i64,
    #[sqlx(flatten)]
    usage: UsageRow,
}

impl From<ConversationRow> for Conversation {
    fn from(row: ConversationRow) -> Self {
        Self {
            key: row.id,
            conversation_id: row.name,
            title: row.title,
            message_count: row.messages,
            active_run_id: row.active_run,
            usage: row.usage.into(),
            created_at: timestamp(row.created_at),
            updated_at: timestamp(row.updated_at),
        }
    }
}

fn select(rest: &str) -> Sql<'static> {
    let columns = "id, name, title, messages, active_run, created_at, updated_at";
    sql(format!("SELECT {columns}, {} FROM conversations WHERE updated_at < {UNLISTED} AND {rest}", usage::COLUMNS))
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
        let found = find.bind(owner_key(owner)).bind(conversation_id).optional(&mut self.read().await?).await?;
        Ok(found.map(|row: ConversationRow| row.into()))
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
        let rows: Vec<ConversationRow> = list.all(&mut self.read().await?).await?;
        let items = rows.into_iter().map(Conversation::from).collect();
        Ok(Page::of(items, limit, |last| ConversationCursor {
            updated_at: last.updated_at.as_millisecond(),
            key: last.key,
        }))
    }

    /// Everyone who has conversations, with how many.
    pub async fn conversation_owners(&self) -> Result<Vec<(Owner, i64)>> {
        let count = format!("SELECT owner, count(*) FROM conversations WHERE updated_at < {UNLISTED} GROUP BY owner");
        let rows: Vec<(String, i64)> = sql(count).all(&mut self.read().await?).await?;
        rows.into_iter().map(|(owner, conversations)| Ok((from_json(&owner)?, conversations))).collect()
    }
}

/// The title of a conversation that opens with `first_message`.
pub(in crate::store) fn title(first_message: &str) -> String {
    headline(first_message, 80)
}
