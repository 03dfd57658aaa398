//! The wire formats. Each has an [`Adapter`] that writes its requests and reads its chunks; the order of messages, the
//! framing of a stream and the assembly of a reply are shared.

mod calls;
mod decoder;
mod messages;
mod ollama;
mod openai;
mod reasoning;
mod reply;
mod request;
#[cfg(test)]
mod tests;

pub use calls::new_call_id;
pub use decoder::Decoder;
pub use reply::{ReplyBuilder, ReplyEnd, StreamPhase};
pub use request::{Capabilities, EffortMode, Request};
use serde_json::Value;

use super::failure::RequestError;
use crate::config::WireFormat;

pub trait Adapter: Sync {
    fn chat_path(&self) -> &'static str;

    /// A field that is not needed is left out, since providers refuse what they do not know.
    fn write(&self, request: &Request) -> Value;

    /// Adds one chunk of a stream, or a whole reply, to `reply`. The outer error is JSON that is not a chunk.
    fn read(&self, json: &[u8], reply: &mut ReplyBuilder) -> serde_json::Result<Result<(), RequestError>>;

    /// What to post to the vendor's `check_path`, if it is not a GET.
    fn check_body(&self, _model: &str) -> Option<Value> {
        None
    }
}

pub fn adapter(format: WireFormat) -> &'static dyn Adapter {
    match format {
        WireFormat::OpenAi => &openai::OpenAi,
        WireFormat::Ollama => &ollama::Ollama,
    }
}
