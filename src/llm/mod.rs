//! Models. The rest of Errand sees only text, tool calls and usage, whichever provider answered.
//!
//! Each module depends only on those after it: `routing` chooses a provider, `provider` retries and adjusts a request,
//! `wire` writes and reads its bytes, `failure` says what an error means, `parse` reads what the model wrote, `model`
//! is the interface, and `prompt` is what is asked.

mod failure;
mod model;
pub mod parse;
mod prompt;
mod provider;
mod routing;
mod wire;

pub use model::{Listener, Model};
pub use prompt::{Format, Message, Passages, Prompt, PromptPicture, fit::estimate_tokens, signature, text_protocol};
pub use provider::{Checkup, Embedder, LastFailure, ProviderHealth, ProviderStatus};
pub use routing::Chain;
