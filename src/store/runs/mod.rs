//! Runs: their logs, their inboxes, and which process drives which.

mod accept;
mod append;
mod format_1;
mod inbox;
mod leases;
mod list;
mod log;
mod model_calls;
mod read;
mod writer;

pub use accept::{Accepted, NewRun};
pub use append::{Append, Appended, Release, SideEffects};
pub use inbox::{Command, Inbox};
pub use leases::{Claim, Scope};
pub use list::RunFilter;
pub use model_calls::CallRecorder;
pub use read::{RunProgress, RunRow};
pub(super) use writer::GroupCommit;
