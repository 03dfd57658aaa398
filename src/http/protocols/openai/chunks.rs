//! A streamed completion.

use std::mem;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    attempt::CancelOnDrop,
    error::{OpenAiError, cancelled},
    reply::{CompletionHeader, CompletionUsage, ReasoningWriter, file_links, finish_reason},
};
use crate::http::{
    Problem,
    protocols::{PartEncoder, StreamPart, done},
    sse::Frames,
};

/// The protocol cannot take text back, so this goes inside an `AppendOnly`.
pub(super) struct ChunkEncoder {
    header: CompletionHeader,
    with_usage: bool,
    guard: CancelOnDrop,
    reasoning: ReasoningWriter,
    /// A lead-up has been sent, so the next text starts a paragraph.
    after_lead_up: bool,
}

#[derive(Serialize)]
struct CompletionChunk<'a> {
    #[serde(flatten)]
    header: &'a CompletionHeader,
    object: &'static str,
    choices: &'a [Value],
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<CompletionUsage>,
}

impl PartEncoder for ChunkEncoder {
    fn encode(&mut self, part: StreamPart, frames: &mut Frames) -> bool {
        if matches!(part, StreamPart::Completed(_) | StreamPart::Cancelled) {
            self.guard.disarm();
        }
        match part {
            StreamPart::Start => self.delta(json!({"role": "assistant", "content": ""}), frames),
            StreamPart::Text(text) => {
                let gap = if mem::take(&mut self.after_lead_up) { "\n\n" } else { "" };
                self.delta(json!({"content": format!("{gap}{text}")}), frames);
            }
            StreamPart::TextEnd => self.after_lead_up = true,
            StreamPart::Completed(run) => {
                if let artifacts @ [_, ..] = &*run.artifacts() {
                    self.delta(
                        json!({"content": file_links(&run).unwrap_or_default(), "artifacts": artifacts}),
                        frames,
                    );
                }
                self.chunk(&[json!({"index": 0, "delta": {}, "finish_reason": finish_reason(&run)})], None, frames);
                if self.with_usage {
                    self.chunk(&[], Some(run.usage.into()), frames);
                }
                return done(frames);
            }
            StreamPart::Cancelled => return fail(cancelled(self.header.run), frames),
            StreamPart::Failed(problem) => return fail(problem, frames),
            other => {
                if let Some(text) = self.reasoning.describe(&other) {
                    self.delta(json!({"reasoning_content": text}), frames);
                }
            }
        }
        true
    }
}

impl ChunkEncoder {
    pub fn new(header: CompletionHeader, with_usage: bool, guard: CancelOnDrop) -> Self {
        Self { header, with_usage, guard, reasoning: ReasoningWriter::default(), after_lead_up: false }
    }

    fn delta(&self, delta: Value, frames: &mut Frames) {
        self.chunk(&[json!({"index": 0, "delta": delta, "finish_reason": null})], None, frames);
    }

    fn chunk(&self, choices: &[Value], usage: Option<CompletionUsage>, frames: &mut Frames) {
        frames.json(&CompletionChunk { header: &self.header, object: "chat.completion.chunk", choices, usage });
    }
}

fn fail(problem: Problem, frames: &mut Frames) -> bool {
    frames.json(&OpenAiError::from(problem));
    done(frames)
}
