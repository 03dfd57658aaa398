//! Importing and exporting conversations, a batch of messages at a time. The disk is left to the front end.

use anyhow::{Context, ensure};
use futures_util::{Stream, TryStreamExt};

use super::Files;
use crate::{
    config::{ConfigError, DatabaseSettings},
    domain::{ConversationKey, Owner, StoredFile},
    memory::search,
    store::{
        Conversation, ConversationInfo, Import, ImportedMessage, MessageDetail, Store, StoreError, StoredMemory,
        StoredMessage,
    },
};

const MESSAGES_A_PAGE: usize = 1000;
const IN_USE: &str = "the conversation is in use; import it again later";

/// It needs only the database, which a service may be using at the same time.
pub struct Archives {
    store: Store,
}

impl Archives {
    pub async fn open(settings: &DatabaseSettings) -> Result<Self, ConfigError> {
        Ok(Self { store: Store::open(settings).await? })
    }

    pub async fn close(self) {
        self.store.close().await;
    }

    /// Everyone who has conversations, with how many.
    pub async fn owners(&self) -> Result<Vec<(Owner, i64)>, StoreError> {
        self.store.conversation_owners().await
    }

    /// In the order in which they were made.
    pub async fn conversations(&self, owner: &Owner) -> Result<Vec<Conversation>, StoreError> {
        // In one query: a conversation that is used during the export would move between pages.
        let mut conversations = self.store.conversations(owner, None, i32::MAX as usize).await?.items;
        conversations.sort_unstable_by_key(|conversation| conversation.key);
        Ok(conversations)
    }

    pub fn files(&self) -> Files {
        Files { store: self.store.clone() }
    }

    /// Oldest first.
    pub async fn files_of(&self, conversation: &Conversation) -> Result<Vec<StoredFile>, StoreError> {
        self.store.conversation_files(conversation.key).await
    }

    /// Gives each message to `write`, and returns the memory. Returns None if the conversation has been erased.
    pub async fn export(
        &self,
        conversation: &Conversation,
        mut write: impl FnMut(StoredMessage) -> anyhow::Result<()>,
    ) -> anyhow::Result<Option<StoredMemory>> {
        // The memory and the count are read together, so the memory covers no message that is left out.
        let (memory, count) = self.store.memory(conversation.key).await?;
        let mut next = 0;
        while next < count.max(conversation.message_count) {
            let indexes = (next..count).take(MESSAGES_A_PAGE);
            let messages = self.store.message_page(conversation.key, indexes, MessageDetail::WithFindings).await?.items;
            let Some(last) = messages.last() else { return Ok(None) };
            next = last.index + 1;
            messages.into_iter().try_for_each(&mut write)?;
        }
        Ok(Some(memory))
    }

    /// Stores the conversation whole or not at all, and returns how many messages were new. If it exists, it has to
    /// start with the same messages, and only those past its end are added.
    pub async fn import(
        &self,
        owner: &Owner,
        info: &ConversationInfo,
        batches: impl Stream<Item = anyhow::Result<Vec<ImportedMessage>>> + Unpin,
    ) -> anyhow::Result<i64> {
        self.store.discard_abandoned_imports(Some((owner, &info.conversation_id))).await?;
        let existing = self.store.conversation(owner, &info.conversation_id).await?;
        let mut import = Import::new(owner, info, existing.as_ref());
        let stored = self.store_messages(&mut import, existing.as_ref(), info.message_count, batches).await;
        if stored.is_err() {
            // If this fails too, a later import removes the rest.
            self.store.discard_import(&import).await.ok();
        }
        // Otherwise the first reply would wait for the index.
        let indexed = search::index(&self.store, stored?, info.message_count).await;
        indexed.context("imported, but not yet indexed for search")?;
        Ok((info.message_count - existing.map_or(0, |it| it.message_count)).max(0))
    }

    async fn store_messages(
        &self,
        import: &mut Import<'_>,
        existing: Option<&Conversation>,
        count: i64,
        mut batches: impl Stream<Item = anyhow::Result<Vec<ImportedMessage>>> + Unpin,
    ) -> anyhow::Result<ConversationKey> {
        // Each batch waits for the next, since the last one is stored in the transaction that finishes the import.
        let (mut read, mut waiting) = (0, Vec::new());
        while let Some(mut batch) = batches.try_next().await? {
            let indexes = read..read + batch.len() as i64;
            read = indexes.end;
            if let Some(existing) = existing {
                let known = indexes.start..indexes.end.min(existing.message_count);
                self.check_same(existing.key, known.clone(), &batch).await?;
                batch.drain(..known.count());
            }
            if !waiting.is_empty() && !batch.is_empty() {
                ensure!(self.store.continue_import(import, &std::mem::take(&mut waiting)).await?, IN_USE);
            }
            waiting.append(&mut batch);
        }
        ensure!(read == count, "the file changed while it was read");
        self.store.finish_import(import, &waiting).await?.context(IN_USE)
    }

    /// Checks that `batch` starts with the stored messages that have these indexes.
    async fn check_same(
        &self,
        conversation: ConversationKey,
        indexes: std::ops::Range<i64>,
        batch: &[ImportedMessage],
    ) -> anyhow::Result<()> {
        let mut next = indexes.clone().next();
        while let Some(first) = next {
            let page = self.store.message_page(conversation, first..indexes.end, MessageDetail::TextOnly).await?;
            for stored in page.items {
                ensure!(
                    batch[(stored.index - indexes.start) as usize].is_stored_as(&stored),
                    "a conversation with this id exists, and its message {} differs; rename the folder, or erase that one",
                    stored.index
                );
            }
            next = page.next;
        }
        Ok(())
    }
}
