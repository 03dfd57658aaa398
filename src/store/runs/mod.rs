//! Runs: their logs, their inboxes, and which process drives which.

mod accept;
mod append;
mod inbox;
mod leases;
mod read;
mod writer;

pub use accept::{Accepted, NewRun};
pub use append::{Append, Appended, Ending};
pub use inbox::{Letter, Mail};
pub use leases::{Claim, Scope};
pub use read::{RunFilter, RunProgress};
pub(super) use writer::Writer;
