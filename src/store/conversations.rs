//! Conversations and their messages.

use std::{fmt, num::ParseIntError, str::FromStr, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Claim, Page, Result, Store, now_ms, owner_key,
    sql::{Session, each, row, sql},
    timestamp,
};
use crate::domain::{ConversationKey, Owner, Role, RunId};

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Conversation {
    #[serde(skip)]
    pub key: ConversationKey,
    pub conversation_id: String,
    /// The start of the first message.
    pub title: String,
    pub message_count: i64,
    /// The run that is going, or waiting for an approval.
    #[schema(value_type = Option<String>, format = Uuid)]
    pub active_run_id: Option<RunId>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
}

const CONVERSATIONS: &str = "SELECT id, name, title, messages, active_run, created_at, updated_at FROM conversations";
type ConversationRow = (ConversationKey, String, String, i64, Option<RunId>, i64, i64);

impl From<ConversationRow> for Conversation {
    fn from((key, conversation_id, title, message_count, active_run_id, created, updated): ConversationRow) -> Self {
        let (created_at, updated_at) = (timestamp(created), timestamp(updated));
        Self { key, conversation_id, title, message_count, active_run_id, created_at, updated_at }
    }
}

/// A place in the list of conversations.
pub struct ListPlace {
    updated_at: i64,
    key: ConversationKey,
}

impl fmt::Display for ListPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.updated_at, self.key)
    }
}

impl FromStr for ListPlace {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let (updated_at, key) = text.split_once('.').unwrap_or_default();
        Ok(Self { updated_at: updated_at.parse()?, key: key.parse()? })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[schema(as = Message)]
pub struct StoredMessage {
    pub index: i64,
    pub role: Role,
    pub content: Arc<str>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// The run that it asked for or answered; null if it was appended or imported.
    #[schema(value_type = Option<String>, format = Uuid)]
    pub run_id: Option<RunId>,
    /// Whether it is only what had been written when its run was cancelled.
    pub partial: bool,
}

const MESSAGES: &str = "SELECT idx, role, content, created_at, run, partial FROM messages";
type MessageRow = (i64, String, String, i64, Option<RunId>, i64);

impl From<MessageRow> for StoredMessage {
    fn from((index, role, content, created, run_id, partial): MessageRow) -> Self {
        let role = role.parse().unwrap_or(Role::User);
        Self { index, role, content: content.into(), created_at: timestamp(created), run_id, partial: partial != 0 }
    }
}

impl Store {
    pub async fn conversation(&self, owner: &Owner, conversation_id: &str) -> Result<Option<Conversation>> {
        let find = sql(format!("{CONVERSATIONS} WHERE owner = $1 AND name = $2"));
        let found = find.bind(owner_key(owner)).bind(conversation_id).optional(&mut self.read().await?).await?;
        Ok(found.map(|row: ConversationRow| row.into()))
    }

    /// The most recently used first.
    pub async fn conversations(
        &self,
        owner: &Owner,
        before: Option<ListPlace>,
        limit: usize,
    ) -> Result<Page<Conversation, ListPlace>> {
        let ListPlace { updated_at, key } = before.unwrap_or(ListPlace { updated_at: i64::MAX, key: 0 });
        let list = sql(format!(
            "{CONVERSATIONS} WHERE owner = $1 AND (updated_at, id) < ($2, $3) ORDER BY updated_at DESC, id DESC LIMIT $4"
        ));
        let list = list.bind(owner_key(owner)).bind(updated_at).bind(key).bind(limit + 1);
        let rows: Vec<ConversationRow> = list.all(&mut self.read().await?).await?;
        let items = rows.into_iter().map(Conversation::from).collect();
        Ok(Page::of(items, limit, |last| ListPlace { updated_at: last.updated_at.as_millisecond(), key: last.key }))
    }

    /// The messages whose index is in `range`, oldest first.
    pub async fn messages(
        &self,
        conversation: ConversationKey,
        range: std::ops::Range<i64>,
    ) -> Result<Vec<StoredMessage>> {
        let list = sql(format!("{MESSAGES} WHERE conversation = $1 AND idx >= $2 AND idx < $3 ORDER BY idx"));
        let list = list.bind(conversation).bind(range.start).bind(range.end);
        let rows: Vec<MessageRow> = list.all(&mut self.read().await?).await?;
        Ok(rows.into_iter().map(StoredMessage::from).collect())
    }
}

pub(super) struct NewMessage<'a> {
    pub conversation: ConversationKey,
    pub index: i64,
    pub role: Role,
    pub content: &'a str,
    pub run: Option<RunId>,
    pub partial: bool,
}

impl<'a> NewMessage<'a> {
    pub fn of_run(claim: &Claim, index: i64, role: Role, content: &'a str) -> Self {
        Self { conversation: claim.conversation, index, role, content, run: Some(claim.run), partial: false }
    }
}

/// The caller has locked each conversation and raised its count.
pub(super) async fn insert_messages(tx: &mut Session, messages: &[NewMessage<'_>]) -> Result<()> {
    let now = now_ms();
    let rows = (messages.iter())
        .map(|it| row![it.conversation, it.index, <&str>::from(it.role), it.content, now, it.run, it.partial]);
    each("INSERT INTO messages (conversation, idx, role, content, created_at, run, partial) {rows}", rows).run(tx).await
}
