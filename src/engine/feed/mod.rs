//! How readers hear of a run: one feed for each run in a process, and a cursor for each reader.

mod cursor;
mod reader;
mod record;

pub use cursor::{BadCursor, Cursor};
pub use reader::Reader;
pub(super) use record::{Feed, FeedRecord};
