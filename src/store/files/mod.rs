//! Files: their bytes in pieces, and which conversations have them. Logs and messages hold only references.
//!
//! A file never changes. It is written out of sight, a piece to a transaction, so that no other write waits long. It
//! then joins a conversation in the commit of the message or the tool result that refers to it. One that never does
//! expires, and one that has is erased with the last conversation that has it.

mod attach;
mod erase;
mod previews;
mod read;
mod save;

use std::io;

pub(super) use attach::{Attachment, attach};
pub use save::NewFile;

use super::StoreError;

/// Selects the files that have not been erased. The rest wait to be purged.
const EXISTS: &str = "(f.uses > 0 OR f.expires_at > 0)";

/// The text is fit for a user or a model.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("There is no such file. It may have been erased, or have expired unused.")]
    NotFound,
    #[error("The file is over {mib} MiB (ERRAND_MAX_FILE_MIB). Make it smaller, or split it.")]
    TooLarge { mib: u64 },
    #[error("Your files would take over {mib} MiB (ERRAND_OWNER_STORAGE_MIB). Erase some files or conversations.")]
    StorageFull { mib: u64 },
    #[error("The file could not be read: {0}")]
    Unreadable(io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}
