//! Runs: their logs, their inboxes, and which process drives which.

mod accept;
mod append;
mod format_1;
mod inbox;
mod leases;
mod log;
mod read;
mod writer;

pub use accept::{Accepted, NewRun};
pub use append::{Append, Appended, Release, SideEffects};
pub use inbox::{Command, Inbox};
pub use leases::{Claim, Scope};
pub use read::{RunFilter, RunProgress, RunRow};
pub(super) use writer::GroupCommit;
