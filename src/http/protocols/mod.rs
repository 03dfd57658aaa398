//! The protocols that stock front ends speak. None of them decides anything for the agent.
//!
//! On the way in, [`messages::ClientMessages`] turns the messages that a client sends into a run's request. On the way
//! out, a [`PartTranslator`] turns the run's updates into [`StreamPart`]s, and each protocol's [`PartEncoder`] writes them.

mod ag_ui;
mod ai_sdk;
mod append_only;
mod approval;
mod messages;
mod openai;
mod part;
mod translator;

use axum::response::{IntoResponse, Response};
pub(super) use openai::reword_problems;
use part::{PartEncoder, StreamPart};
use translator::PartTranslator;
use utoipa_axum::router::OpenApiRouter;

use super::{
    Problem, SharedState,
    sse::{self, Frames, UpdateEncoder},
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

struct PartStream<E> {
    run: RunId,
    translator: PartTranslator,
    encoder: E,
}

impl<E: PartEncoder> UpdateEncoder for PartStream<E> {
    fn encode(&mut self, updates: Vec<(Cursor, Update)>, frames: &mut Frames) -> bool {
        self.translator.translate(updates).into_iter().all(|part| self.encoder.encode(part, frames))
    }

    /// Every stock client takes a stream that merely closes for a success.
    fn cut_short(&mut self, frames: &mut Frames) {
        self.encoder.encode(StreamPart::Failed(Problem::from(EngineError::Detached(self.run))), frames);
    }
}

fn stream(state: &SharedState, reader: Reader, translator: PartTranslator, encoder: impl PartEncoder) -> Response {
    let run = reader.run_id();
    let stream = sse::stream(reader, PartStream { run, translator, encoder }, state.heartbeat);
    ([(RUN_ID_HEADER, run.to_string())], stream).into_response()
}

/// A call's own id is unique only within its run, and clients look calls up across the whole thread.
fn call_id(run: RunId, call: &ToolCall) -> String {
    format!("{}_{}", call.call_id, run.simple())
}

/// Ends a stream as OpenAI does. Returns false, for [`PartEncoder::encode`] to pass on.
fn done(frames: &mut Frames) -> bool {
    frames.bare("[DONE]");
    false
}
