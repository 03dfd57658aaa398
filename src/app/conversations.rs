//! Reading, adding to, searching and erasing an owner's conversations.

use std::ops::Range;

use crate::{
    domain::{ChatMessage, Owner, is_conversation_id},
    engine::{Engine, EngineError},
    memory::search,
    store::{Added, Conversation, Entry, ListPlace, Page, Store, StoreError, StoredMemory, StoredMessage, Transcript},
};

#[derive(Debug, thiserror::Error)]
pub enum ConversationError {
    #[error("There is no such conversation.")]
    NotFound,
    #[error("A run is going in this conversation. Wait for it to end, or cancel it.")]
    Busy,
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

type Result<T, E = ConversationError> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Conversations {
    store: Store,
    engine: Engine,
}

impl Conversations {
    pub(super) fn new(store: Store, engine: Engine) -> Self {
        Self { store, engine }
    }

    /// The most recently used first.
    pub async fn list(
        &self,
        owner: &Owner,
        before: Option<ListPlace>,
        limit: usize,
    ) -> Result<Page<Conversation, ListPlace>> {
        Ok(self.store.conversations(owner, before, limit).await?)
    }

    pub async fn find(&self, owner: &Owner, id: &str) -> Result<Option<Conversation>> {
        Ok(self.store.conversation(owner, id).await?)
    }

    pub async fn get(&self, owner: &Owner, id: &str) -> Result<Conversation> {
        self.find(owner, id).await?.ok_or(ConversationError::NotFound)
    }

    /// Those whose index is in `range`, oldest first.
    pub async fn messages(&self, conversation: &Conversation, range: Range<i64>) -> Result<Vec<StoredMessage>> {
        Ok(self.store.messages(conversation.key, range).await?)
    }

    pub async fn memory(&self, conversation: &Conversation) -> Result<StoredMemory> {
        Ok(self.store.memory(conversation.key).await?.0)
    }

    /// The best hits with their neighbours, oldest first.
    pub async fn search(&self, conversation: &Conversation, query: &str, limit: usize) -> Result<Vec<StoredMessage>> {
        Ok(search::messages(&self.store, conversation.key, conversation.message_count, query, limit).await?)
    }

    /// Adds messages without a run, to a conversation that is made if need be.
    pub async fn append(&self, owner: &Owner, id: &str, messages: Vec<ChatMessage>) -> Result<Conversation> {
        let refuse = |problem: &str| Err(ConversationError::Invalid(problem.into()));
        if !is_conversation_id(id) {
            return refuse("The conversation's id must be 1 to 128 printable characters.");
        }
        if messages.is_empty() {
            return refuse("`messages` must hold at least one message.");
        }
        if let Some(blank) = messages.iter().position(|message| message.content.text().trim().is_empty()) {
            return refuse(&format!("`messages[{blank}].content` must not be blank."));
        }
        let entries: Vec<_> = messages.into_iter().map(Entry::from).collect();
        if self.store.add(owner, id, Transcript { entries: &entries, ..Transcript::default() }).await? == Added::Busy {
            return Err(ConversationError::Busy);
        }
        let conversation = self.get(owner, id).await?;
        if self.engine.snapshot().memory.is_summary_due(conversation.message_count) {
            self.engine.enqueue(owner, &crate::domain::Job::Summarize(conversation.key)).await?;
        }
        Ok(conversation)
    }

    /// Cancels its runs, then removes all that is stored of it.
    pub async fn erase(&self, conversation: &Conversation) -> Result<(), EngineError> {
        self.engine.erase(conversation.key).await
    }
}
