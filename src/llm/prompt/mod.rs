//! What a model is asked, in a form that belongs to no provider, and the rewrites that suit it to one.

pub mod fit;
pub mod guided;
mod passages;
mod pictures;
pub mod schema;
mod signature;
pub mod text_protocol;

use std::sync::Arc;

pub use passages::Passages;
pub use pictures::{PICTURE_TOKENS, PromptPicture};
use serde_json::Value;
pub use signature::signature;
use tokio::time::Instant;

use crate::domain::{ChatMessage, Content, FileRef, Reply, Role, ToolSpec};

/// The fields are in the order in which they are sent: what changes least comes first, so provider caches hit.
#[derive(Debug, Clone)]
pub struct Prompt {
    pub instructions: Arc<str>,
    pub tools: Vec<Arc<ToolSpec>>,
    /// The conversation's summary. It follows the instructions in the system message.
    pub memory: Option<Arc<str>>,
    /// Earlier turns. Where the window is too small, the oldest are left out.
    pub history: Arc<[Message]>,
    /// Older messages that bear on the question, sent as a message of their own before it. May be left out.
    pub recalled: Option<Arc<str>>,
    /// The list of the conversation's files, sent as a message of its own before the question.
    pub files: Option<Passages>,
    /// The question, then what has happened since. Quoted passages may be shortened; the rest of the question is kept.
    pub turn: Vec<Message>,
    /// The pictures that the messages refer to, as [`wanted_pictures`](Self::wanted_pictures) lists them.
    pub pictures: Vec<PromptPicture>,
    /// Asks for JSON of this shape. Never set together with `tools`.
    pub format: Option<Format>,
    /// Text that satisfies this is the answer, even if it looks like a call.
    pub output_schema: Option<Arc<Value>>,
    /// The reply should call a tool, where the provider can be told so.
    pub must_call: bool,
    /// The last answer was sent back for a call that it announced or claimed. A guided model then has to make one.
    pub owes_call: bool,
    /// `provider` or `provider/model`, to try before the rest of the chain.
    pub prefer: Option<Arc<str>>,
    /// Waits for throttled providers end by then.
    pub deadline: Instant,
    /// Whether the error of a failed call may give the providers' own reasons. An end user must not see them.
    pub shows_reasons: bool,
}

impl Prompt {
    /// One question, with no tools and no past.
    pub fn new(instructions: impl Into<Arc<str>>, question: impl Into<Passages>, deadline: Instant) -> Self {
        Self {
            instructions: instructions.into(),
            tools: Vec::new(),
            memory: None,
            history: Arc::default(),
            recalled: None,
            files: None,
            pictures: Vec::new(),
            turn: vec![Message::User(question.into())],
            format: None,
            output_schema: None,
            must_call: false,
            owes_call: false,
            prefer: None,
            deadline,
            shows_reasons: false,
        }
    }

    /// The replies of this turn that called tools.
    pub(super) fn rounds(&self) -> impl Iterator<Item = &Reply> {
        self.turn.iter().filter_map(|message| match message {
            Message::Round { reply, .. } => Some(&**reply),
            _ => None,
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    User(Passages),
    Assistant(Content),
    /// A reply with one result for each of its calls. They are one message so that trimming cannot part them.
    Round {
        reply: Arc<Reply>,
        results: Vec<Passages>,
        /// The places of the calls that are known not to have worked.
        failed: Vec<usize>,
    },
}

impl Message {
    /// The files of a user's message.
    pub fn attachments(&self) -> impl Iterator<Item = &FileRef> {
        if let Self::User(passages) = self { Some(passages) } else { None }.into_iter().flat_map(Passages::files)
    }
}

impl From<&ChatMessage> for Message {
    fn from(message: &ChatMessage) -> Self {
        match message.role {
            Role::User => Self::User(message.content.clone().into()),
            Role::Assistant => Self::Assistant(message.content.clone()),
        }
    }
}

/// A JSON Schema for the reply. Providers honour it to varying degrees, so the caller still validates.
#[derive(Debug, Clone, PartialEq)]
pub struct Format {
    pub name: &'static str,
    pub schema: Arc<Value>,
}
