//! Reading, adding to, searching and erasing an owner's conversations.

use std::ops::Range;

use crate::{
    domain::{ChatMessage, Job, Owner, is_conversation_id},
    engine::{Engine, EngineError},
    memory::search::{self, SearchResult},
    store::{Conversation, ConversationCursor, MessageDetail, Page, Store, StoreError, StoredMemory, StoredMessage},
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
    pub(super) store: Store,
    pub(super) engine: Engine,
}

impl Conversations {
    /// The most recently used first.
    pub async fn list(
        &self,
        owner: &Owner,
        before: Option<ConversationCursor>,
        limit: usize,
    ) -> Result<Page<Conversation, ConversationCursor>> {
        Ok(self.store.conversations(owner, before, limit).await?)
    }

    pub async fn find(&self, owner: &Owner, id: &str) -> Result<Option<Conversation>> {
        Ok(self.store.conversation(owner, id).await?)
    }

    pub async fn get(&self, owner: &Owner, id: &str) -> Result<Conversation> {
        self.find(owner, id).await?.ok_or(ConversationError::NotFound)
    }

    /// All those whose index is in `range`, oldest first, however long they are.
    pub async fn messages(&self, conversation: &Conversation, range: Range<i64>) -> Result<Vec<StoredMessage>> {
        let indexes = Vec::from_iter(range.start.max(0)..range.end);
        Ok(self.store.messages_at(conversation.key, &indexes, MessageDetail::TextOnly).await?)
    }

    /// At most `limit` messages from number `first` on, and fewer if they are long.
    pub async fn message_page(
        &self,
        conversation: &Conversation,
        first: i64,
        limit: usize,
    ) -> Result<Page<StoredMessage, i64>> {
        let indexes = (first..conversation.message_count).take(limit);
        let items = self.store.message_page(conversation.key, indexes, MessageDetail::TextOnly).await?.items;
        let next = items.last().map(|last| last.index + 1).filter(|next| *next < conversation.message_count);
        Ok(Page { items, next })
    }

    pub async fn memory(&self, conversation: &Conversation) -> Result<StoredMemory> {
        Ok(self.store.memory(conversation.key).await?.0)
    }

    /// The best hits with their neighbours: `limit` messages in all, oldest first. The page starts at number `first`.
    pub async fn search(
        &self,
        conversation: &Conversation,
        query: &str,
        limit: usize,
        first: i64,
    ) -> Result<Page<SearchResult, i64>> {
        Ok(search::messages(&self.store, conversation.key, conversation.message_count, query, limit, first).await?)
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
        let memory = &self.engine.snapshot().memory;
        let summary = |key, count| memory.is_summary_due(count).then_some(Job::Summarize(key));
        if !self.store.append_messages(owner, id, &messages, summary).await? {
            return Err(ConversationError::Busy);
        }
        self.engine.look_for_jobs();
        self.get(owner, id).await
    }

    /// Cancels its runs, then removes all that is stored of it.
    pub async fn erase(&self, conversation: &Conversation) -> Result<(), EngineError> {
        self.engine.erase(conversation.key).await
    }
}
