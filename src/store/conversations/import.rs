//! Storing an imported conversation in many short transactions, so that it still appears all at once.
//!
//! The messages are written past the conversation's count, where nothing reads them, and the last transaction raises
//! the count. Until then a new conversation is unlisted, under a name that no caller can give. An import locks
//! nothing: if a run or an append adds a message meanwhile, it is the import that fails.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Conversation, MessageInsert, StoredMemory, StoredMessage, insert_messages, list::UNLISTED, memories,
    messages::SIZE_WITH_FINDINGS, title, usage,
};
use crate::{
    domain::{Content, ConversationKey, FileRef, Finding, Owner, Role, Usage},
    store::{
        Store,
        db::{Result, Session, Sql, now_ms, owner_key, sql, without_nul},
        files::{Attachment, attach},
    },
};

/// An import that has written nothing for this long was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
/// Takes the place of an import's id while its messages are deleted, so that any process can finish that.
const DISCARDING: Uuid = Uuid::nil();
const DISCARDED_BYTES_AT_ONCE: usize = 1 << 20;
/// A file that is attached at this turn takes no other's place.
const BEFORE_ALL_TURNS: i64 = -1;

pub struct ImportedMessage {
    pub role: Role,
    pub content: Content,
    pub created_at: Option<Timestamp>,
    pub partial: bool,
    pub findings: Vec<Finding>,
}

impl ImportedMessage {
    pub fn is_stored_as(&self, stored: &StoredMessage) -> bool {
        self.role == stored.role && without_nul((**self.content.text()).into()) == **stored.content.text()
    }
}

/// All of an imported conversation but its messages.
pub struct ConversationInfo {
    pub conversation_id: String,
    pub message_count: i64,
    /// Stored already, oldest first. Those that the conversation lacks are added to it.
    pub files: Vec<FileRef>,
    /// Replaces the conversation's memory, if it covers more.
    pub memory: Option<StoredMemory>,
    /// The usage and the times count only for a conversation that is new.
    pub usage: Usage,
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
}

/// One conversation's import, while it is under way.
pub struct Import<'a> {
    id: Uuid,
    owner: &'a Owner,
    info: &'a ConversationInfo,
    is_new: bool,
    /// None until the first write, if the conversation is new.
    conversation: Option<ConversationKey>,
    /// How many messages the conversation had before.
    stored: i64,
    written: i64,
}

impl<'a> Import<'a> {
    pub fn new(owner: &'a Owner, info: &'a ConversationInfo, existing: Option<&Conversation>) -> Self {
        let (conversation, stored) = existing.map_or((None, 0), |it| (Some(it.key), it.message_count));
        Self { id: Uuid::new_v4(), owner, info, is_new: existing.is_none(), conversation, stored, written: 0 }
    }

    /// Returns the conversation, unless it has changed or another import has it.
    async fn write(&self, tx: &mut Session, messages: &[ImportedMessage]) -> Result<Option<ConversationKey>> {
        let conversation = match self.conversation {
            Some(conversation) => conversation,
            None => self.create_unlisted(tx).await?,
        };
        let hold = sql("UPDATE conversations SET import_id = $2, import_at = $3, title = coalesce($6, title)
                        WHERE id = $1 AND messages = $4 AND active_run IS NULL
                            AND (import_id = $2 OR (import_id IS NULL AND $5 = 0))");
        let first = messages.first().filter(|_| self.stored + self.written == 0);
        let title = first.map(|first| title(&first.content));
        let hold = hold.bind(conversation).bind(self.id).bind(now_ms()).bind(self.stored).bind(self.written);
        if hold.bind(title.as_deref()).run(tx).await? == 0 {
            return Ok(None);
        }
        let rows = messages.iter().zip(self.stored + self.written..).map(|(message, index)| MessageInsert {
            created_at: or_now(message.created_at),
            partial: message.partial,
            findings: &message.findings,
            ..MessageInsert::new(conversation, index, message.role, &message.content)
        });
        insert_messages(tx, &rows.collect::<Vec<_>>()).await?;
        Ok(Some(conversation))
    }

    /// Only an archive that `is_ahead` of the conversation, with messages that it lacked, decides which file has a name.
    async fn attach_files(&self, tx: &mut Session, conversation: ConversationKey, is_ahead: bool) -> Result<()> {
        let newest: HashMap<_, _> = self.info.files.iter().map(|file| (&file.name, file.file_id)).collect();
        for file in &self.info.files {
            let find = sql("SELECT turns, EXISTS (SELECT 1 FROM conversation_files
                                                  WHERE conversation = $1 AND file = $2 AND name = $3)
                            FROM conversations WHERE id = $1");
            let found: Option<(i64, bool)> =
                find.bind(conversation).bind(file.file_id).bind(&*file.name).optional(tx).await?;
            let turn = match found {
                Some((last_turn, _)) if is_ahead && newest[&file.name] == file.file_id => last_turn,
                Some((_, false)) => BEFORE_ALL_TURNS,
                _ => continue,
            };
            attach(tx, Attachment { owner: self.owner, conversation, turn, run: None }, file).await?;
        }
        Ok(())
    }

    async fn create_unlisted(&self, tx: &mut Session) -> Result<ConversationKey> {
        let create = sql(format!(
            "INSERT INTO conversations AS c (owner, name, title, created_at, updated_at, messages, turns, {})
             VALUES ($1, $2, '', $3, {UNLISTED}, 0, 0, $4, $5, $6, $7, $8)
             ON CONFLICT (owner, name) DO UPDATE SET name = c.name RETURNING id",
            usage::COLUMNS
        ));
        let name = unlisted_name(&self.info.conversation_id);
        let create = create.bind(owner_key(self.owner)).bind(name).bind(or_now(self.info.created_at));
        let (conversation,) = usage::params(&self.info.usage).into_iter().fold(create, Sql::bind).one(tx).await?;
        Ok(conversation)
    }
}

impl Store {
    /// Stores the next messages out of sight. Returns false if the conversation is in use.
    pub async fn continue_import(&self, import: &mut Import<'_>, messages: &[ImportedMessage]) -> Result<bool> {
        let mut tx = self.begin().await?;
        let started = Instant::now();
        let Some(conversation) = import.write(&mut tx, messages).await? else { return Ok(false) };
        tx.commit_and_give_way(started).await?;
        import.conversation = Some(conversation);
        import.written += messages.len() as i64;
        Ok(true)
    }

    /// Stores the last messages, and makes the whole import visible. Returns None if the conversation is in use.
    pub async fn finish_import(
        &self,
        import: &Import<'_>,
        messages: &[ImportedMessage],
    ) -> Result<Option<ConversationKey>> {
        let added = import.written + messages.len() as i64;
        let mut tx = self.begin().await?;
        let conversation = match import.conversation {
            // Only the memory and files may be new, and a run is no obstacle to those.
            Some(conversation) if added == 0 => conversation,
            _ => {
                let Some(conversation) = import.write(&mut tx, messages).await? else { return Ok(None) };
                let publish = sql("UPDATE conversations SET name = $2, updated_at = $3, messages = messages + $4,
                                       import_id = NULL, import_at = NULL WHERE id = $1");
                let updated_at = or_now(import.info.updated_at.filter(|_| import.is_new));
                let publish = publish.bind(conversation).bind(&*import.info.conversation_id).bind(updated_at);
                match publish.bind(added).run(&mut tx).await {
                    Err(error) if error.is_duplicate() => return Ok(None),
                    published => published.map(|_| conversation)?,
                }
            }
        };
        import.attach_files(&mut tx, conversation, added > 0).await?;
        if let Some(memory) = &import.info.memory {
            memories::adopt(&mut tx, conversation, memory).await?;
        }
        tx.commit().await.map(|()| Some(conversation))
    }

    /// Deletes what an import that failed has written.
    pub async fn discard_import(&self, import: &Import<'_>) -> Result<()> {
        match import.conversation.filter(|_| import.written > 0) {
            Some(conversation) => self.discard(conversation, import.id).await,
            None => Ok(()),
        }
    }

    /// Deletes what killed imports have left behind. An import of the conversation that `replacing` names is
    /// discarded however recent it is, and fails if it is still going.
    pub async fn discard_abandoned_imports(&self, replacing: Option<(&Owner, &str)>) -> Result<()> {
        let find = sql("SELECT id, import_id FROM conversations
                        WHERE import_at IS NOT NULL AND (import_at < $1 OR (owner = $2 AND name IN ($3, $4)))");
        let (owner, id) = replacing.map(|(owner, id)| (owner_key(owner), id)).unwrap_or_default();
        let find = find.bind(now_ms() - ABANDONED_AFTER.as_millis() as i64).bind(owner).bind(id);
        let found = find.bind(unlisted_name(id)).all(&mut self.read().await?).await?;
        for (conversation, import) in found {
            self.discard(conversation, import).await?;
        }
        Ok(())
    }

    async fn discard(&self, conversation: ConversationKey, import: Uuid) -> Result<()> {
        loop {
            let mut tx = self.begin().await?;
            let started = Instant::now();
            let hold = sql("UPDATE conversations SET import_id = $3 WHERE id = $1 AND import_id IN ($2, $3)
                            RETURNING messages, updated_at");
            let held = hold.bind(conversation).bind(import).bind(DISCARDING).optional(&mut tx).await?;
            let Some((count, updated_at)): Option<(i64, i64)> = held else { return Ok(()) };
            let delete = sql(format!(
                "DELETE FROM messages WHERE conversation = $1 AND idx IN (
                     SELECT idx FROM (
                         SELECT idx, sum(size) OVER (ORDER BY idx DESC) - size AS bytes_before FROM (
                             SELECT idx, {SIZE_WITH_FINDINGS} AS size FROM messages
                             WHERE conversation = $1 AND idx >= $2 ORDER BY idx DESC LIMIT 1000
                         ) AS newest
                     ) AS sizes WHERE bytes_before < {DISCARDED_BYTES_AT_ONCE}
                 )"
            ));
            if delete.bind(conversation).bind(count).run(&mut tx).await? == 0 {
                let release = match updated_at {
                    UNLISTED => "DELETE FROM conversations WHERE id = $1",
                    _ => "UPDATE conversations SET import_id = NULL, import_at = NULL WHERE id = $1",
                };
                sql(release).bind(conversation).run(&mut tx).await?;
                return tx.commit().await;
            }
            tx.commit_and_give_way(started).await?;
        }
    }
}

/// No conversation's id has a control character.
fn unlisted_name(conversation_id: &str) -> String {
    format!("\n{conversation_id}")
}

fn or_now(time: Option<Timestamp>) -> i64 {
    time.map_or_else(now_ms, Timestamp::as_millisecond)
}
