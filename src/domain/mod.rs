//! The vocabulary that every layer shares. Nothing here does I/O.
//!
//! Whatever an [`Event`] contains is a storage format: a change must still read what was written before.

mod content;
mod event;
mod ids;
mod job;
pub mod json;
mod memory;
mod plan;
mod reply;
mod request;
mod run;
mod text;
mod tool_call;
mod update;

pub use content::*;
pub use event::*;
pub use ids::*;
pub use job::*;
pub use memory::*;
pub use plan::*;
pub use reply::*;
pub use request::*;
pub use run::*;
pub use text::*;
pub use tool_call::*;
pub use update::*;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
