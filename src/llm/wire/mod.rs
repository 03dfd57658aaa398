//! The two wire formats: OpenAI's chat completions, and Ollama's own, since its `/v1` drops old messages silently.
//!
//! Requests are written from borrowed data, and a chunk of text is decoded without allocating.

mod calls;
mod chunk;
mod draft;
mod lines;
mod messages;
mod mould;
mod request;
#[cfg(test)]
mod tests;

pub use calls::new_call_id;
pub use draft::{Draft, Ending, Phase};
pub use lines::Lines;
pub use request::Request;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    OpenAi,
    Ollama,
}

impl Wire {
    pub fn chat_path(self) -> &'static str {
        match self {
            Self::OpenAi => "chat/completions",
            Self::Ollama => "api/chat",
        }
    }

    /// What people leave at the end of a base URL that does not belong to it.
    pub fn base_url_endings(self) -> &'static [&'static str] {
        match self {
            Self::OpenAi => &["/chat/completions"],
            Self::Ollama => &["/v1", "/api", "/api/chat"],
        }
    }
}
