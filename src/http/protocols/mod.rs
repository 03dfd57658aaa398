//! The protocols that stock front ends speak. None of them decides anything for the agent.
//!
//! On the way in, [`messages::ClientMessages`] turns the messages that a client sends into a run's request. On the way
//! out, a [`PartReader`] turns the run's updates into [`StreamPart`]s, and each protocol's [`PartEncoder`] writes them.

mod ag_ui;
mod ai_sdk;
mod append_only;
mod approval;
mod files;
mod messages;
mod openai;
mod part;
mod reader;

use axum::response::{IntoResponse, Response};
pub(super) use openai::reword_problems;
use part::{PartEncoder, StreamPart};
use reader::PartReader;
use utoipa_axum::router::OpenApiRouter;

use super::{
    SharedState,
    links::FileLinks,
    sse::{self, Frames},
};
use crate::domain::{RunId, ToolCall};

/// Names the run behind a reply, for the routes under `/api/runs`.
const RUN_ID_HEADER: &str = "x-run-id";

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().merge(openai::routes()).merge(ai_sdk::routes()).merge(ag_ui::routes())
}

fn stream(state: &SharedState, parts: PartReader, links: FileLinks, encoder: impl PartEncoder) -> Response {
    let run = parts.reader.run_id();
    let writes = futures_util::stream::unfold(Some((parts, links, encoder)), async |open| {
        let ((mut parts, links, mut encoder), mut frames) = (open?, Frames::default());
        let goes_on = parts.next(&links).await.into_iter().all(|part| encoder.encode(part, &mut frames));
        Some((frames, goes_on.then_some((parts, links, encoder))))
    });
    ([(RUN_ID_HEADER, run.to_string())], sse::respond(writes, state.heartbeat)).into_response()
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
