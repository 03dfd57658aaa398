//! What the user and the assistant said. A message never changes its text or its index.

use std::{ops::Range, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Claim, Result, Store, from_json, now_ms,
    sql::{Param, Session, each, row, sql},
    timestamp, to_json,
};
use crate::domain::{ConversationKey, Finding, Role, RunId};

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
    /// Only a run's last message has any.
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

const MESSAGES: &str = "SELECT idx, role, content, created_at, run, partial, findings FROM messages";
const IN_RANGE: &str = "conversation = $1 AND idx >= $2 AND idx < $3";
type MessageRow = (i64, String, String, i64, Option<RunId>, i64, Option<String>);

fn decode(rows: Vec<MessageRow>) -> Result<Vec<StoredMessage>> {
    let message = |(index, role, content, created, run_id, partial, findings): MessageRow| {
        Ok(StoredMessage {
            index,
            role: role.parse().unwrap_or(Role::User),
            content: content.into(),
            created_at: timestamp(created),
            run_id,
            partial: partial != 0,
            findings: findings.as_deref().map(from_json).transpose()?.unwrap_or_default(),
        })
    };
    rows.into_iter().map(message).collect()
}

/// The end of a range that reading starts from.
#[derive(Clone, Copy)]
pub enum End {
    Oldest,
    Newest,
}

impl Store {
    /// The messages whose index is in `range`, oldest first.
    pub async fn messages(&self, conversation: ConversationKey, range: Range<i64>) -> Result<Vec<StoredMessage>> {
        let list = sql(format!("{MESSAGES} WHERE {IN_RANGE} ORDER BY idx"));
        decode(list.bind(conversation).bind(range.start).bind(range.end).all(&mut self.read().await?).await?)
    }

    /// As [`messages`](Self::messages), but only as many from one end as it takes to reach `bytes`. None counts for
    /// more than half of that, so a huge one does not hide those beyond it.
    pub async fn messages_within(
        &self,
        conversation: ConversationKey,
        range: Range<i64>,
        from: End,
        bytes: usize,
    ) -> Result<Vec<StoredMessage>> {
        let db = &mut self.read().await?;
        let size = format!("{}(octet_length(content), $4 / 2)", db.dialect("min", "least"));
        let order = match from {
            End::Oldest => "ASC",
            End::Newest => "DESC",
        };
        let list = sql(format!(
            "{MESSAGES} WHERE conversation = $1 AND idx IN (
                 SELECT idx FROM (
                     SELECT idx, sum({size}) OVER (ORDER BY idx {order}) - {size} AS passed
                     FROM messages WHERE {IN_RANGE}
                 ) AS sizes WHERE passed < $4
             ) ORDER BY idx"
        ));
        decode(list.bind(conversation).bind(range.start).bind(range.end).bind(bytes).all(db).await?)
    }

    /// The messages with these indexes, oldest first.
    pub async fn messages_at(&self, conversation: ConversationKey, indexes: &[i64]) -> Result<Vec<StoredMessage>> {
        let list =
            format!("WITH v (key, place) AS ({{rows}}) {MESSAGES} JOIN v ON conversation = v.key AND idx = v.place");
        let rows = indexes.iter().map(|&index| row![conversation, index]);
        let mut messages = decode(each(&list, rows).all(&mut self.read().await?).await?)?;
        messages.sort_unstable_by_key(|message| message.index);
        Ok(messages)
    }
}

pub(super) struct NewMessage<'a> {
    pub conversation: ConversationKey,
    pub index: i64,
    pub role: Role,
    pub content: &'a str,
    pub created_at: i64,
    pub run: Option<RunId>,
    pub partial: bool,
    pub findings: &'a [Finding],
}

impl<'a> NewMessage<'a> {
    pub fn of_run(claim: &Claim, index: i64, role: Role, content: &'a str) -> Self {
        let (conversation, run) = (claim.conversation, Some(claim.run));
        Self { conversation, index, role, content, created_at: now_ms(), run, partial: false, findings: &[] }
    }
}

/// The caller has locked each conversation and raised its count.
pub(super) async fn insert_messages(tx: &mut Session, messages: &[NewMessage<'_>]) -> Result<()> {
    let rows = messages.iter().map(|it| {
        let findings = Param::Text((!it.findings.is_empty()).then(|| to_json(it.findings).into()));
        row![it.conversation, it.index, <&str>::from(it.role), it.content, it.created_at, it.run, it.partial, findings]
    });
    let insert = "INSERT INTO messages (conversation, idx, role, content, created_at, run, partial, findings) {rows}";
    each(insert, rows).run(tx).await
}
