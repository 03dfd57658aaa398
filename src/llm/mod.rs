//! Models. The rest of Errand sees only text, tool calls and usage, whichever provider answered.

mod model;

pub use model::*;
