//! Streaming to a client that cannot take text back. Text that the run may yet replace is held until it stands, and a
//! stream whose text turns out to be void ends in an error, so that it never goes on with a second answer.

use std::mem;

use axum::http::StatusCode;

use super::part::{PartEncoder, StreamPart, final_text};
use crate::{
    domain::{Reflection, Run, RunId, StopReason},
    http::{Problem, sse::Frames},
};

/// Which text is held back.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Buffering {
    Nothing,
    /// As `Drafts` from the first plan or call on, since an answer that rests on those will be reviewed.
    OnceWorkBegins,
    /// Each stretch of text, until it is known to stand.
    Drafts,
    /// Only the checked JSON is sent, with no lead-up before it.
    AllButOutput,
}

impl Buffering {
    /// For a run without an output schema, however far it has got.
    pub fn for_reviews(reflection: Reflection, run: &Run) -> Self {
        match reflection {
            Reflection::Always if run.plans.is_empty() && run.tool_calls.is_empty() => Self::OnceWorkBegins,
            Reflection::Always => Self::Drafts,
            Reflection::Auto | Reflection::Off => Self::Nothing,
        }
    }
}

/// Never passes [`StreamPart::Retract`] on to `inner`.
pub(super) struct AppendOnly<E> {
    inner: E,
    run: RunId,
    buffering: Buffering,
    /// The present stretch of text, whether it is held or has been sent.
    draft: String,
    /// The draft was sent, and then retracted. Nothing more is sent until it is clear why.
    is_void: bool,
}

impl<E: PartEncoder> PartEncoder for AppendOnly<E> {
    fn encode(&mut self, part: StreamPart, frames: &mut Frames) -> bool {
        if self.buffering == Buffering::OnceWorkBegins && matches!(part, StreamPart::Plan { .. } | StreamPart::Call(_))
        {
            self.buffering = Buffering::Drafts;
        }
        match &part {
            StreamPart::TextStart if !self.is_void => self.draft.clear(),
            StreamPart::Text(text) if !self.is_void => self.draft += text,
            _ => {}
        }
        let is_live = matches!(self.buffering, Buffering::Nothing | Buffering::OnceWorkBegins);
        match part {
            part if self.is_void => return self.after_retraction(part, frames),
            StreamPart::Retract => self.is_void = is_live,
            StreamPart::TextEnd if self.buffering == Buffering::Drafts => {
                let draft = mem::take(&mut self.draft);
                self.send(StreamPart::whole_text(draft), frames);
            }
            StreamPart::TextStart | StreamPart::Text(_) | StreamPart::TextEnd if !is_live => {}
            StreamPart::Completed(run) if self.buffering == Buffering::AllButOutput => {
                let output = StreamPart::whole_text(final_text(&run));
                return self.send(output.into_iter().chain([StreamPart::Completed(run)]), frames);
            }
            part => return self.inner.encode(part, frames),
        }
        true
    }
}

impl<E: PartEncoder> AppendOnly<E> {
    pub fn new(inner: E, run: RunId, buffering: Buffering) -> Self {
        Self { inner, run, buffering, draft: String::new(), is_void: false }
    }

    /// The client has the retracted text, in a stretch that is still open.
    fn after_retraction(&mut self, part: StreamPart, frames: &mut Frames) -> bool {
        let sent = self.draft.trim();
        let last = match part {
            // Some models reason without an opening tag, and only the closing one shows it.
            StreamPart::Thought(thought) if thought.starts_with(sent) || sent.starts_with(&*thought) => {
                self.is_void = false;
                return self.inner.encode(StreamPart::TextEnd, frames);
            }
            StreamPart::Completed(run) => {
                match (final_text(&run).trim_start().strip_prefix(self.draft.trim_start()), run.stop_reason) {
                    (Some(rest), _) => {
                        self.inner.encode(StreamPart::Text(rest.into()), frames);
                        StreamPart::Completed(run)
                    }
                    (None, Some(StopReason::Answered | StopReason::Length)) => self.interrupted(),
                    (None, Some(StopReason::Refusal)) => StreamPart::Completed(run),
                    // A limit cut the text short.
                    (None, _) => StreamPart::Completed(Box::new(Run { stop_reason: Some(StopReason::Length), ..*run })),
                }
            }
            StreamPart::ProviderFailed(_) | StreamPart::Plan { .. } | StreamPart::Call(_) | StreamPart::Paused(_) => {
                self.interrupted()
            }
            StreamPart::Cancelled | StreamPart::Failed(_) => part,
            _ => return true,
        };
        self.send([StreamPart::TextEnd, last], frames)
    }

    fn interrupted(&self) -> StreamPart {
        let detail = "The provider failed in the middle of the answer. Discard the text so far, and ask again.";
        StreamPart::Failed(Problem::new(StatusCode::BAD_GATEWAY, "answer_interrupted", detail).of_run(self.run))
    }

    fn send(&mut self, parts: impl IntoIterator<Item = StreamPart>, frames: &mut Frames) -> bool {
        parts.into_iter().all(|part| self.inner.encode(part, frames))
    }
}
