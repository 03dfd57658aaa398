//! A run's updates as server-sent events.

use std::{convert::Infallible, io::Write, time::Duration};

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::{Stream, stream};
use serde::Serialize;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_stream::StreamExt;

use super::{SharedState, links::FileLinks};
use crate::{
    domain::{Run, Update},
    engine::Reader,
};

/// What goes out in one write.
#[derive(Default)]
pub(super) struct Frames(Vec<u8>);

impl Frames {
    /// `value` must be free of line breaks.
    pub fn field(&mut self, name: &str, value: impl std::fmt::Display) -> &mut Self {
        writeln!(self.0, "{name}: {value}").expect("writing to memory");
        self
    }

    /// Ends a frame with `data` that is free of line breaks.
    pub fn bare(&mut self, data: &str) {
        self.field("data", data).0.push(b'\n');
    }

    /// Ends a frame. JSON keeps the whitespace that bare text would lose.
    pub fn json(&mut self, data: &impl Serialize) {
        self.0.extend_from_slice(b"data: ");
        serde_json::to_writer(&mut self.0, data).expect("updates have only string keys");
        self.0.extend_from_slice(b"\n\n");
    }
}

pub(super) fn respond(writes: impl Stream<Item = Frames> + Send + 'static, heartbeat: Duration) -> Response {
    let mut silence = interval_at(Instant::now() + heartbeat, heartbeat);
    silence.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // An update that a protocol has no frame for sends nothing, so it must not put off the heartbeat.
    let chunks = writes.map(|frames| frames.0).filter(|chunk| !chunk.is_empty()).timeout_repeating(silence);
    let chunks = chunks.map(|chunk| Ok::<_, Infallible>(chunk.unwrap_or_else(|_| b": ping\n\n".into())));
    let headers = [
        (header::CONTENT_TYPE.as_str(), "text/event-stream"),
        (header::CACHE_CONTROL.as_str(), "no-cache, no-transform"),
        ("x-accel-buffering", "no"),
    ];
    (headers, Body::from_stream(chunks)).into_response()
}

/// Errand's own events, each with the cursor that resumes after it.
pub(super) fn events(state: SharedState, reader: Reader) -> Response {
    let links = FileLinks::relative(&state);
    events_with(reader, state.heartbeat, Some(links), move |run| state.present(run))
}

/// As [`events`], with the finished run as `present` shows it, and perhaps without links to files.
pub(super) fn events_with<R: Serialize>(
    reader: Reader,
    heartbeat: Duration,
    links: Option<FileLinks>,
    present: impl Fn(Run) -> R + Send + 'static,
) -> Response {
    // Only a 204 stops a browser's `EventSource` from reconnecting.
    if reader.is_finished() {
        return StatusCode::NO_CONTENT.into_response();
    }
    let batches = stream::unfold(reader, async |mut reader| Some((reader.next().await?, reader)));
    let writes = batches.map(move |updates| {
        let mut frames = Frames::default();
        for (cursor, update) in updates {
            frames.field("id", cursor).field("event", update.name());
            match update {
                Update::RunFinished { run } => frames.json(&RunFinished { run: present(*run) }),
                Update::ToolResult(mut call) => {
                    links.iter().for_each(|links| links.add_to(&mut call));
                    frames.json(&Update::ToolResult(call));
                }
                other => frames.json(&other),
            }
        }
        frames
    });
    respond(writes, heartbeat)
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "run_finished")]
struct RunFinished<R> {
    run: R,
}
