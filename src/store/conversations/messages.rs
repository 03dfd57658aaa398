//! What the user and the assistant said. A message never changes its text or its index.

use std::ops::Range;

use jiff::Timestamp;

use crate::{
    domain::{Content, ConversationKey, Finding, Role, RunId},
    store::{
        Store,
        db::{Param, Result, Session, each, from_json, now_ms, row, sql, timestamp, to_json},
    },
};

#[derive(Debug, Clone, PartialEq)]
pub struct StoredMessage {
    pub index: i64,
    pub role: Role,
    pub content: Content,

    pub created_at: Timestamp,
    /// The run that it asked for or answered; none if it was appended or imported.
    pub run_id: Option<RunId>,
    /// Whether it is only what had been written when its run was cancelled.
    pub partial: bool,
    /// Only a run's last message has any.
    pub findings: Vec<Finding>,
}

const MESSAGES: &str = "SELECT idx, role, content, created_at, run, partial, findings, parts FROM messages";
const IN_RANGE: &str = "conversation = $1 AND idx >= $2 AND idx < $3";
type MessageRow = (i64, String, String, i64, Option<RunId>, i64, Option<String>, Option<String>);

fn decode(rows: Vec<MessageRow>) -> Result<Vec<StoredMessage>> {
    let message = |(index, role, content, created, run_id, partial, findings, parts): MessageRow| {
        Ok(StoredMessage {
            index,
            role: role.parse().unwrap_or(Role::User),
            content: parts.as_deref().map_or_else(|| Ok(content.into()), from_json)?,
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

pub(in crate::store) struct NewMessage<'a> {
    pub conversation: ConversationKey,
    pub index: i64,
    pub role: Role,
    pub content: &'a Content,
    pub created_at: i64,
    pub run: Option<RunId>,
    pub partial: bool,
    pub findings: &'a [Finding],
}

impl<'a> NewMessage<'a> {
    pub fn of_run(conversation: ConversationKey, run: RunId, index: i64, role: Role, content: &'a Content) -> Self {
        Self { conversation, index, role, content, created_at: now_ms(), run: Some(run), partial: false, findings: &[] }
    }
}

/// The caller has locked each conversation and raised its count.
pub(in crate::store) async fn insert_messages(tx: &mut Session, messages: &[NewMessage<'_>]) -> Result<()> {
    let rows = messages.iter().map(|it| {
        let findings = Param::Text((!it.findings.is_empty()).then(|| to_json(it.findings).into()));
        let (role, text) = (<&str>::from(it.role), &**it.content.text());
        let parts = Param::Text(it.content.has_files().then(|| to_json(it.content).into()));
        row![it.conversation, it.index, role, text, it.created_at, it.run, it.partial, findings, parts]
    });
    let insert =
        "INSERT INTO messages (conversation, idx, role, content, created_at, run, partial, findings, parts) {rows}";
    each(insert, rows).run(tx).await
}
