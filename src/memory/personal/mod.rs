//! Memory that follows an owner from one conversation to the next: facts about them, and recall across conversations.

mod facts;
mod recall;
mod trust;

pub use facts::{FactError, Facts};
pub use recall::look_up_everywhere;
