//! The protocols that stock front ends speak. Each reads its request into a [`transcript::Transcript`], and words
//! what a [`narrator::Narrator`] tells of the run. None of them decides anything for the agent.

mod ag_ui;
mod ai_sdk;
mod approval;
mod narrator;
mod openai;
mod transcript;

use axum::response::{IntoResponse, Response};
use narrator::{Narrator, Part};
pub(super) use openai::reword_problems;
use utoipa_axum::router::OpenApiRouter;

use super::{
    Problem, SharedState,
    sse::{self, Encoder, Frames},
};
use crate::{
    domain::{RunId, ToolCall, Update},
    engine::{Cursor, EngineError, Reader},
};

/// Names the run behind a reply, for the routes under `/api/runs`.
const RUN_ID_HEADER: &str = "x-run-id";

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().merge(openai::routes()).merge(ai_sdk::routes()).merge(ag_ui::routes())
}

/// One protocol's words for each part of a run.
trait Dialect: Send + 'static {
    /// Returns whether the stream goes on.
    fn say(&mut self, part: Part, frames: &mut Frames) -> bool;
}

struct Telling<D> {
    run: RunId,
    narrator: Narrator,
    dialect: D,
}

impl<D: Dialect> Encoder for Telling<D> {
    fn encode(&mut self, updates: Vec<(Cursor, Update)>, frames: &mut Frames) -> bool {
        self.narrator.tell(updates).into_iter().all(|part| self.dialect.say(part, frames))
    }

    /// Every stock client takes a stream that merely closes for a success.
    fn cut_short(&mut self, frames: &mut Frames) {
        self.dialect.say(Part::Failed(Problem::from(EngineError::Detached(self.run))), frames);
    }
}

fn stream(reader: Reader, narrator: Narrator, dialect: impl Dialect) -> Response {
    let run = reader.run_id();
    ([(RUN_ID_HEADER, run.to_string())], sse::stream(reader, Telling { run, narrator, dialect })).into_response()
}

/// A call's own id is unique only within its run, and clients look calls up across the whole thread.
fn call_id(run: RunId, call: &ToolCall) -> String {
    format!("{}_{}", call.call_id, run.simple())
}

/// Ends a stream in OpenAI's manner, and gives [`Dialect::say`] its answer.
fn done(frames: &mut Frames) -> bool {
    frames.bare("[DONE]");
    false
}
