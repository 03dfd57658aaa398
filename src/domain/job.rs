//! Work that happens after the commit that causes it, on whichever process is free.

use serde::{Deserialize, Serialize};

use super::{CollectionKey, ConversationKey, Owner};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Summarize(ConversationKey),
    /// Brings a search index up to date that is too far behind for a run to wait for it.
    Index(ConversationKey),
    ReadDocuments(CollectionKey),
    EmbedDocuments(CollectionKey),
    EmbedFacts(Owner),
}

impl Job {
    /// Jobs with the same key are one job: asking again makes it due again, and it never runs twice at once.
    pub fn key(&self) -> String {
        match self {
            Self::Summarize(conversation) => format!("summarize {conversation}"),
            Self::Index(conversation) => format!("index {conversation}"),
            Self::ReadDocuments(collection) => format!("read documents {collection}"),
            Self::EmbedDocuments(collection) => format!("embed documents {collection}"),
            Self::EmbedFacts(owner) => format!("embed facts {}", serde_json::json!(owner)),
        }
    }

    /// The job is erased with this conversation.
    pub fn conversation(&self) -> Option<ConversationKey> {
        match self {
            Self::Summarize(conversation) | Self::Index(conversation) => Some(*conversation),
            Self::ReadDocuments(_) | Self::EmbedDocuments(_) | Self::EmbedFacts(_) => None,
        }
    }
}
