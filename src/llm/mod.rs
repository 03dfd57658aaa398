//! Models. The rest of Errand sees only text, tool calls and usage, whichever provider answered.
//!
//! A call goes down through `chain` and `fallback` (which provider), `provider` (how often), `dialect` (in what
//! words), `wire` and `endpoint` (in what bytes), and its reply comes back through `reading`.

mod call;
mod chain;
mod checkup;
mod dialect;
mod endpoint;
mod failure;
mod fallback;
mod fit;
mod health;
mod model;
pub mod parse;
mod provider;
mod schema;
mod settings;
pub mod text_protocol;
mod vendor;
mod wire;

pub use chain::Chain;
pub use checkup::Checkup;
pub use fit::estimate_tokens;
pub use health::{ProviderHealth, ProviderStatus};
pub use model::*;
