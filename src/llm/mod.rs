//! Models. The rest of Errand sees only text, tool calls and usage, whichever provider answered.

mod model;
pub mod reading;
pub mod text_protocol;

pub use model::*;
