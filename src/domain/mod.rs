//! The vocabulary that every layer shares. Nothing here does I/O.
//!
//! Whatever an [`Event`] contains is a storage format: a change must still read what was written before.

mod content;
mod file;
mod ids;
mod job;
pub mod json;
mod knowledge;
mod memory;
mod model_call;
mod reply;
mod run;
mod text;

pub use content::*;
pub use file::*;
pub use ids::*;
pub use job::*;
pub use knowledge::*;
pub use memory::*;
pub use model_call::*;
pub use reply::*;
pub use run::*;
pub use text::*;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
