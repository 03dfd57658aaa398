//! OpenAI's chat completions, which every provider but Ollama speaks.

mod request;
mod response;

use serde_json::Value;

use super::{Adapter, reply::ReplyBuilder, request::Request};
use crate::llm::failure::RequestError;

pub struct OpenAi;

impl Adapter for OpenAi {
    fn chat_path(&self) -> &'static str {
        "chat/completions"
    }

    fn write(&self, request: &Request) -> Value {
        request::body(request)
    }

    fn read(&self, json: &[u8], reply: &mut ReplyBuilder) -> serde_json::Result<Result<(), RequestError>> {
        serde_json::from_slice(json).map(|chunk: response::Chunk| chunk.add_to(reply))
    }
}
