//! Work that happens after the commit that causes it, on whichever process is free.

use serde::{Deserialize, Serialize};

use super::ConversationKey;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Summarize(ConversationKey),
}

impl Job {
    /// Jobs with the same key are one job: asking again makes it due again, and it never runs twice at once.
    pub fn key(&self) -> String {
        match self {
            Self::Summarize(conversation) => format!("summarize {conversation}"),
        }
    }

    /// The job is erased with this conversation.
    pub fn conversation(&self) -> Option<ConversationKey> {
        match self {
            Self::Summarize(conversation) => Some(*conversation),
        }
    }
}
