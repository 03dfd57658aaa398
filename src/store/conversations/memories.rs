//! Each conversation's notes.

use super::usage;
use crate::{
    domain::{ConversationKey, Notes, Usage},
    store::{
        Store,
        db::{Result, Session, Sql, from_json, sql, to_json},
    },
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct StoredMemory {
    pub notes: Notes,
    pub covers: Coverage,
}

/// How far into a conversation its notes reach.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Coverage {
    pub messages: i64,
    /// Of the next message, if that is too long to be summarized at once.
    pub bytes: usize,
}

impl Coverage {
    pub fn last_index(self) -> Option<i64> {
        (self.messages > 0).then(|| self.messages - 1)
    }
}

impl Store {
    /// The conversation's memory, and how many messages it has. Both are empty once it is erased.
    pub async fn memory(&self, conversation: ConversationKey) -> Result<(StoredMemory, i64)> {
        let find = sql("SELECT coalesce(m.notes, '{}'), coalesce(m.messages, 0), coalesce(m.bytes, 0), c.messages
                        FROM conversations c LEFT JOIN memories m ON m.conversation = c.id WHERE c.id = $1");
        let found: Option<(String, i64, i64, i64)> = find.bind(conversation).optional(&mut self.read().await?).await?;
        let Some((notes, messages, bytes, count)) = found else { return Ok(Default::default()) };
        Ok((StoredMemory { notes: from_json(&notes)?, covers: Coverage { messages, bytes: bytes as usize } }, count))
    }

    /// Counts what a summary used. `change` is stored only if the notes still reach as far as they did when it was
    /// begun, so a summarizer whose lease has lapsed cannot undo a later one's work.
    pub async fn save_summary(
        &self,
        conversation: ConversationKey,
        change: Option<(Coverage, &StoredMemory)>,
        used: &Usage,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        let charge = sql(format!(
            "WITH v ({}) AS (VALUES ($1, $2, $3, $4, $5)) UPDATE conversations AS c SET {} FROM v WHERE id = $6",
            usage::COLUMNS,
            usage::ADD
        ));
        usage::params(used).into_iter().fold(charge, Sql::bind).bind(conversation).run(&mut tx).await?;
        if let Some((before, after)) = change {
            let replace = sql("INSERT INTO memories AS m (conversation, notes, messages, bytes)
                               SELECT id, $2, $3, $4 FROM conversations WHERE id = $1
                               ON CONFLICT (conversation) DO UPDATE SET notes = $2, messages = $3, bytes = $4
                               WHERE m.messages = $5 AND m.bytes = $6");
            bind(replace, conversation, after).bind(before.messages).bind(before.bytes).run(&mut tx).await?;
        }
        tx.commit().await
    }
}

/// Stores `memory` if it covers more than the conversation's own.
pub(super) async fn adopt(tx: &mut Session, conversation: ConversationKey, memory: &StoredMemory) -> Result<()> {
    let adopt = sql("INSERT INTO memories AS m (conversation, notes, messages, bytes) VALUES ($1, $2, $3, $4)
                     ON CONFLICT (conversation) DO UPDATE SET notes = $2, messages = $3, bytes = $4
                     WHERE m.messages < $3 OR m.notes = '{}'");
    bind(adopt, conversation, memory).run(tx).await.map(drop)
}

fn bind<'a>(statement: Sql<'a>, conversation: ConversationKey, memory: &StoredMemory) -> Sql<'a> {
    statement.bind(conversation).bind(to_json(&memory.notes)).bind(memory.covers.messages).bind(memory.covers.bytes)
}
