//! Adding messages that no run wrote: those that are appended or imported.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    StoredMemory, StoredMessage,
    list::title,
    memories,
    messages::{NewMessage, insert_messages},
    usage,
};
use crate::{
    domain::{ChatMessage, Content, ConversationKey, Finding, Owner, Role, RunId, Usage},
    store::{
        Store,
        db::{Result, Sql, now_ms, owner_key, sql, without_nul},
    },
};

/// A message apart from any conversation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub role: Role,
    pub content: Content,
    pub created_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl Entry {
    pub fn is_stored_as(&self, stored: &StoredMessage) -> bool {
        self.role == stored.role && without_nul((**self.content.text()).into()) == **stored.content.text()
    }
}

impl From<ChatMessage> for Entry {
    fn from(ChatMessage { role, content }: ChatMessage) -> Self {
        Self { role, content, created_at: None, partial: false, findings: Vec::new() }
    }
}

impl From<StoredMessage> for Entry {
    fn from(StoredMessage { role, content, created_at, partial, findings, .. }: StoredMessage) -> Self {
        Self { role, content, created_at: Some(created_at), partial, findings }
    }
}

#[derive(Default)]
pub struct Transcript<'a> {
    pub entries: &'a [Entry],
    /// How many messages the conversation must have so far, if that matters.
    pub follows: Option<i64>,
    /// Replaces the conversation's memory, if it covers more.
    pub memory: Option<&'a StoredMemory>,
    /// The usage and the times that a conversation starts with, if it is new.
    pub usage: Usage,
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
pub enum Added {
    Stored(ConversationKey),
    /// Nothing was stored: a run is going, or the conversation has grown.
    Busy,
}

impl Store {
    /// Stores all of `transcript` or none of it, in a conversation that is made if need be.
    pub async fn add(&self, owner: &Owner, conversation_id: &str, transcript: Transcript<'_>) -> Result<Added> {
        let Transcript { entries, follows, memory, usage, created_at, updated_at } = transcript;
        let now = now_ms();
        let or_now = |time: Option<Timestamp>| time.map_or(now, |time| time.as_millisecond());
        let grow = sql(format!(
            "INSERT INTO conversations AS c (owner, name, title, created_at, updated_at, messages, turns, {})
             VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $8, $9, $10, $11)
             ON CONFLICT (owner, name) DO UPDATE SET
                 title = CASE WHEN c.messages = 0 THEN excluded.title ELSE c.title END,
                 updated_at = CASE WHEN excluded.messages > 0 THEN $12 ELSE c.updated_at END,
                 messages = c.messages + excluded.messages
             RETURNING id, messages, active_run",
            usage::COLUMNS
        ));
        let grow = (grow.bind(owner_key(owner)).bind(conversation_id))
            .bind(title(entries.first().map_or("", |first| first.content.text())))
            .bind(or_now(created_at))
            .bind(or_now(updated_at))
            .bind(entries.len());
        let grow = usage::params(&usage).into_iter().fold(grow, Sql::bind).bind(now);

        let mut tx = self.begin().await?;
        let (conversation, count, active_run): (ConversationKey, i64, Option<RunId>) = grow.one(&mut tx).await?;
        let first = count - entries.len() as i64;
        if (active_run.is_some() && !entries.is_empty()) || follows.is_some_and(|expected| expected != first) {
            return Ok(Added::Busy);
        }
        let messages = entries.iter().zip(first..).map(|(entry, index)| NewMessage {
            conversation,
            index,
            role: entry.role,
            content: &entry.content,
            created_at: or_now(entry.created_at),
            run: None,
            partial: entry.partial,
            findings: &entry.findings,
        });
        insert_messages(&mut tx, &messages.collect::<Vec<_>>()).await?;
        if let Some(memory) = memory {
            memories::adopt(&mut tx, conversation, memory).await?;
        }
        tx.commit().await?;
        Ok(Added::Stored(conversation))
    }
}
