//! The one interface to a model.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::Instant;

use crate::domain::{ChatMessage, ProviderFailure, Reply, Role, RunError, ToolSpec, Usage};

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

    /// More has been spent on this call. The reports add up to the reply's `usage`, and are all that is known of a
    /// call that fails or is dropped.
    fn spent(&self, _usage: Usage) {}
}

impl Listener for () {}

/// What a model is asked, in the order in which it is sent: what changes least comes first, so provider caches hit.
#[derive(Debug, Clone)]
pub struct Prompt {
    pub instructions: Arc<str>,
    pub tools: Vec<Arc<ToolSpec>>,
    /// The conversation's summary. It follows the instructions in the system message.
    pub memory: Option<Arc<str>>,
    /// Earlier turns. Where the window is too small, the oldest are left out.
    pub history: Arc<[Message]>,
    /// Older messages that bear on the question, sent as a message of their own just before it. May be left out.
    pub recalled: Option<Arc<str>>,
    /// The question, then what has happened since. Tool results may be shortened; the question is always kept.
    pub turn: Vec<Message>,
    /// Asks for JSON of this shape. Never set together with `tools`.
    pub format: Option<Format>,
    /// The reply should call a tool, where the provider can be told so.
    pub must_call: bool,
    /// `provider` or `provider/model`, to try before the rest of the chain.
    pub prefer: Option<Arc<str>>,
    /// Waits for throttled providers end by then.
    pub deadline: Instant,
}

impl Prompt {
    /// One question, with no tools and no past.
    pub fn new(instructions: impl Into<Arc<str>>, question: impl Into<Arc<str>>, deadline: Instant) -> Self {
        Self {
            instructions: instructions.into(),
            tools: Vec::new(),
            memory: None,
            history: Arc::default(),
            recalled: None,
            turn: vec![Message::User(question.into())],
            format: None,
            must_call: false,
            prefer: None,
            deadline,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    User(Arc<str>),
    Assistant(Arc<str>),
    /// A reply with one result for each of its calls. They are one message so that trimming cannot part them.
    Round {
        reply: Arc<Reply>,
        results: Vec<Arc<str>>,
    },
}

impl From<&ChatMessage> for Message {
    fn from(said: &ChatMessage) -> Self {
        match said.role {
            Role::User => Self::User(said.content.text().clone()),
            Role::Assistant => Self::Assistant(said.content.text().clone()),
        }
    }
}

/// A JSON Schema for the reply. Providers honour it to varying degrees, so the caller still validates.
#[derive(Debug, Clone, PartialEq)]
pub struct Format {
    pub name: &'static str,
    pub schema: Arc<Value>,
}
