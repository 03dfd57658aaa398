//! Conversations: their messages, their memory, their usage, and erasing them.

mod erase;
mod list;
mod memories;
mod messages;
mod transcripts;
pub(super) mod usage;

pub(super) use list::title;
pub use list::{Conversation, ListPlace};
pub use memories::{Coverage, StoredMemory};
pub use messages::{End, StoredMessage};
pub(super) use messages::{NewMessage, insert_messages};
pub use transcripts::{Added, Entry, Transcript};
