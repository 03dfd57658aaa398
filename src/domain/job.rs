//! Work that happens after the commit that causes it, on whichever process is free.

use serde::{Deserialize, Serialize};

use super::ConversationKey;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Summarize(ConversationKey),
    /// Brings a search index up to date that is too far behind for a run to wait for it.
    Index(ConversationKey),
}

impl Job {
    /// Jobs with the same key are one job: asking again makes it due again, and it never runs twice at once.
    pub fn key(&self) -> String {
        match self {
            Self::Summarize(conversation) => format!("summarize {conversation}"),
            Self::Index(conversation) => format!("index {conversation}"),
        }
    }

    /// The job is erased with this conversation.
    pub fn conversation(&self) -> Option<ConversationKey> {
        match self {
            Self::Summarize(conversation) | Self::Index(conversation) => Some(*conversation),
        }
    }
}
