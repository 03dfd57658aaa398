//! Names for runs, conversations and the people who own them.

use std::sync::Arc;

use uuid::Uuid;

/// The agent of a request that names none.
pub const DEFAULT_AGENT: &str = "default";

/// A version 7 UUID, so that ids sort by age.
pub type RunId = Uuid;

/// One process, for as long as it lives.
pub type WorkerId = Uuid;

/// A step's number within its plan.
pub type StepId = i64;

/// A conversation's row. Never reused, so late work cannot reach a conversation that was erased and made again.
pub type ConversationKey = i64;

/// Who a run or a conversation belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Local,
    Key { name: Arc<str>, user: Option<Arc<str>> },
    Jwt { issuer: Arc<str>, subject: Arc<str> },
}

impl Owner {
    /// The key's name or the token's issuer, which an agent's `callers` lists.
    pub fn caller(&self) -> Option<&str> {
        match self {
            Self::Local => None,
            Self::Key { name: caller, .. } | Self::Jwt { issuer: caller, .. } => Some(caller),
        }
    }

    /// The end user, if the caller named one.
    pub fn user(&self) -> Option<&str> {
        match self {
            Self::Local => None,
            Self::Key { user, .. } => user.as_deref(),
            Self::Jwt { subject, .. } => Some(subject),
        }
    }
}

/// Whether `id` can name a conversation: 1 to 128 printable characters.
pub fn is_conversation_id(id: &str) -> bool {
    !id.is_empty() && id.chars().count() <= 128 && !id.chars().any(char::is_control)
}
