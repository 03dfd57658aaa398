//! A streamed completion. The protocol cannot take text back, so text that may yet be replaced is held, and a stream
//! whose text turns out to be void never goes on with a second answer.

use std::mem;

use axum::http::StatusCode;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    attempt::Line,
    cancelled,
    error::OpenAiError,
    reply::{CompletionUsage, Heading, Progress, content, finish_reason},
};
use crate::{
    config::AgentSettings,
    domain::{Reflection, Run, RunRequest, StopReason},
    http::{
        Problem,
        protocols::{Dialect, Part, done},
        sse::Frames,
    },
};

/// Which text the run itself may replace.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holding {
    Nothing,
    /// An answer that rests on tools or steps will be reviewed.
    OnceWorkBegins,
    /// Each stretch of text, until it is known to stand.
    Drafts,
    /// Only the checked JSON is sent, with no lead-up before it.
    AllButOutput,
}

impl Holding {
    pub fn of(agent: &AgentSettings, request: &RunRequest) -> Self {
        match (&request.output_schema, agent.reflection) {
            (Some(_), _) => Self::AllButOutput,
            (None, Reflection::Always) => Self::OnceWorkBegins,
            (None, _) => Self::Nothing,
        }
    }
}

pub(super) struct Chunks {
    heading: Heading,
    holding: Holding,
    with_usage: bool,
    line: Line,
    progress: Progress,
    /// The present stretch of text, whether it is held or has been sent.
    draft: String,
    /// The draft was sent, and then retracted. Nothing more is said until it is clear why.
    void: bool,
    /// A lead-up has been sent, so the next text starts a paragraph.
    after_lead_up: bool,
}

#[derive(Serialize)]
struct Chunk<'a> {
    #[serde(flatten)]
    heading: &'a Heading,
    object: &'static str,
    choices: &'a [Value],
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<CompletionUsage>,
}

impl Dialect for Chunks {
    fn say(&mut self, part: Part, frames: &mut Frames) -> bool {
        if matches!(part, Part::Completed(_) | Part::Cancelled) {
            self.line.run_has_ended();
        }
        if self.holding == Holding::OnceWorkBegins && matches!(part, Part::Plan { .. } | Part::Call(_)) {
            self.holding = Holding::Drafts;
        }
        match part {
            Part::Cancelled => return fail(cancelled(self.heading.run), frames),
            Part::Failed(problem) => return fail(problem, frames),
            part if self.void => return self.resolve(part, frames),
            Part::Start => self.delta(json!({"role": "assistant", "content": ""}), frames),
            Part::TextStart => self.draft.clear(),
            Part::Text(text) => {
                self.draft += &text;
                if self.is_live() {
                    self.content(&text, frames);
                }
            }
            Part::TextEnd if self.holding != Holding::AllButOutput => {
                if !self.is_live() {
                    let draft = mem::take(&mut self.draft);
                    self.content(&draft, frames);
                }
                self.after_lead_up = true;
            }
            Part::Retract => self.void = self.is_live(),
            Part::Completed(run) => {
                if self.holding == Holding::AllButOutput {
                    self.content(&content(&run), frames);
                }
                return self.finish(&run, finish_reason(&run), frames);
            }
            other => {
                if let Some(text) = self.progress.describe(&other) {
                    self.delta(json!({"reasoning_content": text}), frames);
                }
            }
        }
        true
    }
}

impl Chunks {
    pub fn new(heading: Heading, holding: Holding, with_usage: bool, line: Line) -> Self {
        let (progress, draft) = (Progress::default(), String::new());
        Self { heading, holding, with_usage, line, progress, draft, void: false, after_lead_up: false }
    }

    fn is_live(&self) -> bool {
        matches!(self.holding, Holding::Nothing | Holding::OnceWorkBegins)
    }

    /// Deals with what follows the retraction of text that the client has.
    fn resolve(&mut self, part: Part, frames: &mut Frames) -> bool {
        let sent = self.draft.trim();
        match part {
            // Some models reason without an opening tag, and only the closing one shows it.
            Part::Thought(thought) if thought.starts_with(sent) || sent.starts_with(&*thought) => {
                (self.void, self.after_lead_up) = (false, true);
                true
            }
            Part::Completed(run) => {
                match (content(&run).trim_start().strip_prefix(self.draft.trim_start()), run.stop_reason) {
                    (Some(rest), _) => {
                        self.content(rest, frames);
                        self.finish(&run, finish_reason(&run), frames)
                    }
                    (None, Some(StopReason::Answered | StopReason::Length)) => self.break_off(frames),
                    (None, Some(StopReason::Refusal)) => self.finish(&run, finish_reason(&run), frames),
                    // A limit cut the text short.
                    (None, _) => self.finish(&run, "length", frames),
                }
            }
            Part::ProviderFailed(_) | Part::Plan { .. } | Part::Call(_) => self.break_off(frames),
            _ => true,
        }
    }

    fn break_off(&self, frames: &mut Frames) -> bool {
        let detail = "The provider failed in the middle of the answer. Discard the text so far, and ask again.";
        fail(Problem::new(StatusCode::BAD_GATEWAY, "answer_interrupted", detail).of_run(self.heading.run), frames)
    }

    fn content(&mut self, text: &str, frames: &mut Frames) {
        let gap = if mem::take(&mut self.after_lead_up) { "\n\n" } else { "" };
        self.delta(json!({"content": format!("{gap}{text}")}), frames);
    }

    fn delta(&self, delta: Value, frames: &mut Frames) {
        self.chunk(&[json!({"index": 0, "delta": delta, "finish_reason": null})], None, frames);
    }

    fn finish(&self, run: &Run, reason: &str, frames: &mut Frames) -> bool {
        self.chunk(&[json!({"index": 0, "delta": {}, "finish_reason": reason})], None, frames);
        if self.with_usage {
            self.chunk(&[], Some(run.usage.into()), frames);
        }
        done(frames)
    }

    fn chunk(&self, choices: &[Value], usage: Option<CompletionUsage>, frames: &mut Frames) {
        frames.json(&Chunk { heading: &self.heading, object: "chat.completion.chunk", choices, usage });
    }
}

fn fail(problem: Problem, frames: &mut Frames) -> bool {
    frames.json(&OpenAiError::from(problem));
    done(frames)
}
