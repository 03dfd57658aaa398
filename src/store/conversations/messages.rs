//! The messages of the user and the assistant. A message never changes its text or its index.

use std::ops::Range;

use jiff::Timestamp;

use crate::{
    domain::{Content, ConversationKey, Finding, Role, RunId},
    store::{
        Store,
        db::{Page, Param, Result, Session, each, from_json, now_ms, row, sql, timestamp, to_json},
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
    /// What its run's tools returned. Only a run's last message has any.
    pub findings: Vec<Finding>,
}

/// The most text in a page, unless its one message has more.
const PAGE_BYTES: usize = 4 << 20;

const SIZE: &str = "octet_length(content)";
pub(super) const SIZE_WITH_FINDINGS: &str = "octet_length(content) + coalesce(octet_length(findings), 0)";
/// Rows past the conversation's count belong to an import that has not finished.
const VISIBLE: &str = "conversation = $1 AND idx < (SELECT messages FROM conversations WHERE id = $1)";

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
#[derive(Clone, Copy, PartialEq)]
pub enum ReadFrom {
    Oldest,
    Newest,
}

/// What is read of each message.
#[derive(Clone, Copy)]
pub enum MessageDetail {
    TextOnly,
    WithFindings,
}

impl Store {
    /// The last `count` messages that preceded a run's own. One that has not had its turn yet has none.
    pub async fn messages_before_run(&self, run: RunId, count: usize) -> Result<Vec<StoredMessage>> {
        let find = sql("SELECT conversation, idx FROM messages
                        WHERE conversation = (SELECT conversation FROM runs WHERE id = $1) AND run = $1 ORDER BY idx LIMIT 1");
        let found: Option<(ConversationKey, i64)> = find.bind(run).optional(&mut self.read().await?).await?;
        let (conversation, own) = found.unwrap_or_default();
        self.messages_at(conversation, &Vec::from_iter((own - count as i64).max(0)..own), MessageDetail::TextOnly).await
    }

    /// As many of the messages with these ascending indexes as fit in a page, and at least one. `next` is the first
    /// index that was left out.
    pub async fn message_page(
        &self,
        conversation: ConversationKey,
        indexes: impl IntoIterator<Item = i64>,
        detail: MessageDetail,
    ) -> Result<Page<StoredMessage, i64>> {
        let indexes: Vec<_> = indexes.into_iter().collect();
        let db = &mut self.read().await?;
        let wanted = db.dialect(
            "idx IN (SELECT value FROM json_each($2))",
            "idx = ANY (CAST(translate($2, '[]', '{}') AS BIGINT[]))",
        );
        let (size, findings) = match detail {
            MessageDetail::TextOnly => (SIZE, "CAST(NULL AS TEXT)"),
            MessageDetail::WithFindings => (SIZE_WITH_FINDINGS, "findings"),
        };
        let list = sql(format!(
            "SELECT idx, role, content, created_at, run, partial, {findings}, parts FROM messages
             WHERE conversation = $1 AND {wanted} AND idx <= (
                 SELECT max(idx) FROM (
                     SELECT idx, {size} AS size, sum({size}) OVER (ORDER BY idx) AS total
                     FROM messages WHERE {VISIBLE} AND {wanted}
                 ) AS sizes WHERE total = size OR total <= {PAGE_BYTES}
             ) ORDER BY idx"
        ));
        let items = decode(list.bind(conversation).bind(to_json(&indexes)).all(db).await?)?;
        let next = items.last().and_then(|last| indexes.into_iter().find(|index| *index > last.index));
        Ok(Page { items, next })
    }

    /// All the messages with these ascending indexes, however many pages they take.
    pub async fn messages_at(
        &self,
        conversation: ConversationKey,
        indexes: &[i64],
        detail: MessageDetail,
    ) -> Result<Vec<StoredMessage>> {
        let (mut messages, mut rest) = (Vec::new(), indexes);
        while !rest.is_empty() {
            let Page { items, next } = self.message_page(conversation, rest.iter().copied(), detail).await?;
            messages.extend(items);
            rest = &rest[rest.partition_point(|index| next.is_none_or(|next| *index < next))..];
        }
        Ok(messages)
    }

    /// As many messages from one end of `range` as it takes to reach `bytes`, oldest first. None counts for more than
    /// half of that, so a huge one does not hide those beyond it. Findings are read until they fill a page.
    pub async fn messages_within(
        &self,
        conversation: ConversationKey,
        range: Range<i64>,
        from: ReadFrom,
        bytes: usize,
    ) -> Result<Vec<StoredMessage>> {
        let db = &mut self.read().await?;
        let size = format!("{}({SIZE}, $4 / 2)", db.dialect("min", "least"));
        let order = if from == ReadFrom::Oldest { "ASC" } else { "DESC" };
        let list = sql(format!(
            "SELECT idx, role, content, created_at, run, partial,
                 CASE WHEN findings_before < {PAGE_BYTES} THEN findings END, parts
             FROM (
                 SELECT idx AS place, sum({size}) OVER w - {size} AS bytes_before,
                     sum(octet_length(findings)) OVER w - octet_length(findings) AS findings_before
                 FROM messages WHERE {VISIBLE} AND idx >= $2 AND idx < $3 WINDOW w AS (ORDER BY idx {order})
             ) AS sizes CROSS JOIN messages
             WHERE conversation = $1 AND idx >= $2 AND idx < $3 AND idx = place AND bytes_before < $4 ORDER BY place"
        ));
        decode(list.bind(conversation).bind(range.start).bind(range.end).bind(bytes).all(db).await?)
    }
}

pub(in crate::store) struct MessageInsert<'a> {
    pub conversation: ConversationKey,
    pub index: i64,
    pub role: Role,
    pub content: &'a Content,
    pub created_at: i64,
    pub run: Option<RunId>,
    pub partial: bool,
    pub findings: &'a [Finding],
}

impl<'a> MessageInsert<'a> {
    pub fn new(conversation: ConversationKey, index: i64, role: Role, content: &'a Content) -> Self {
        Self { conversation, index, role, content, created_at: now_ms(), run: None, partial: false, findings: &[] }
    }

    pub fn of_run(conversation: ConversationKey, run: RunId, index: i64, role: Role, content: &'a Content) -> Self {
        Self { run: Some(run), ..Self::new(conversation, index, role, content) }
    }
}

/// The caller has locked each conversation. A row that is in the way was left by an import that has not finished.
pub(in crate::store) async fn insert_messages(tx: &mut Session, messages: &[MessageInsert<'_>]) -> Result<()> {
    let rows = messages.iter().map(|it| {
        let findings = Param::Text((!it.findings.is_empty()).then(|| to_json(it.findings).into()));
        let (role, text) = (<&str>::from(it.role), &**it.content.text());
        let parts = Param::Text(it.content.has_files().then(|| to_json(it.content).into()));
        row![it.conversation, it.index, role, text, it.created_at, it.run, it.partial, findings, parts]
    });
    let insert = "INSERT INTO messages (conversation, idx, role, content, created_at, run, partial, findings, parts)
                  {rows} ON CONFLICT (conversation, idx) DO UPDATE SET
                      role = excluded.role, content = excluded.content, created_at = excluded.created_at,
                      run = excluded.run, partial = excluded.partial, findings = excluded.findings, parts = excluded.parts";
    each(insert, rows).run(tx).await
}
