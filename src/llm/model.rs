//! The one interface to a model.

use futures_util::future::BoxFuture;

use super::prompt::Prompt;
use crate::domain::{ProviderFailure, Reply, RequestOutcome, RunError};

pub trait Model: Send + Sync {
    /// A reply is never empty, and the text given to `listener` since its last reset is a prefix of the reply's.
    /// Dropping the future ends the call.
    fn complete<'a>(&'a self, prompt: &'a Prompt, listener: &'a dyn Listener)
    -> BoxFuture<'a, Result<Reply, RunError>>;
}

/// Hears of a call while it is under way. `()` ignores everything.
pub trait Listener: Send + Sync {
    /// The next piece of the reply's text.
    fn text(&self, _piece: &str) {}
    /// The text so far is void.
    fn reset(&self) {}
    /// A whole stretch of reasoning, reported once it has ended.
    fn thought(&self, _text: &str) {}
    /// A provider was given up on for this call.
    fn provider_failed(&self, _failure: ProviderFailure) {}
    /// A request to a provider has ended, however it did. The usages add up to the reply's, and are all that is known
    /// of a call that fails or is dropped.
    fn request_ended(&self, _body: &[u8], _outcome: &RequestOutcome) {}
}

impl Listener for () {}
