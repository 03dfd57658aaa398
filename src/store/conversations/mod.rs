//! Conversations: their messages, their memory, their usage, and importing and erasing them.

mod append;
mod erase;
mod import;
mod list;
mod memories;
mod messages;
pub(super) mod usage;

pub use import::{ConversationInfo, Import, ImportedMessage};
pub(super) use list::title;
pub use list::{Conversation, ConversationCursor};
pub use memories::{Coverage, StoredMemory};
pub use messages::{MessageDetail, ReadFrom, StoredMessage};
pub(super) use messages::{MessageInsert, insert_messages};
