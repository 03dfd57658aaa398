//! The parts of a streamed chat message, which every protocol has in some form.

use std::{fmt, sync::Arc};

use crate::{
    domain::{Plan, ProviderFailure, Run, RunId, Step, StepId, ToolCall},
    http::{Problem, sse::Frames},
};

/// Writes parts as one protocol's frames.
pub(super) trait PartEncoder: Send + 'static {
    /// Returns whether the stream goes on.
    fn encode(&mut self, part: StreamPart, frames: &mut Frames) -> bool;
}

/// `Start` comes first, and one of the last four comes last. Each stretch of text is ended or retracted before them.
pub(super) enum StreamPart {
    Start,
    Thought(Arc<str>),
    ProviderFailed(ProviderFailure),
    TextStart,
    Text(String),
    /// The text stands: it is the answer, or led up to a tool call.
    TextEnd,
    /// The text since `TextStart` is void.
    Retract,
    /// The run's `number`th plan, whenever it has changed.
    Plan {
        number: usize,
        plan: Plan,
    },
    StepStarted(Step),
    StepFinished(StepId),
    Call(ToolCall),
    Result(ToolCall),
    Paused(Vec<(ApprovalId, ToolCall)>),
    Completed(Box<Run>),
    Cancelled,
    Failed(Problem),
}

impl StreamPart {
    /// A stretch of text that stands.
    pub fn whole_text(text: String) -> [Self; 3] {
        [Self::TextStart, Self::Text(text), Self::TextEnd]
    }
}

/// The id of a request for approval. It holds all that any process needs to go on where the stream ended.
pub(super) struct ApprovalId {
    pub run: RunId,
    /// How often the run had parked, this time included.
    pub pause: usize,
    pub call_id: Arc<str>,
}

impl fmt::Display for ApprovalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.run, self.pause, self.call_id)
    }
}

impl ApprovalId {
    pub fn parse(id: &str) -> Option<Self> {
        let [run, pause, call_id] = id.splitn(3, '.').collect::<Vec<_>>()[..] else { return None };
        Some(Self { run: run.parse().ok()?, pause: pause.parse().ok()?, call_id: call_id.into() })
    }
}

/// A finished run's answer. With an output schema it is the bare JSON, even if the model wrote it in a fence.
pub(super) fn final_text(run: &Run) -> String {
    run.output.as_ref().map_or_else(|| run.answer.as_deref().unwrap_or_default().to_owned(), ToString::to_string)
}
