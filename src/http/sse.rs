//! A run's updates as server-sent events.

use std::{convert::Infallible, io::Write, time::Duration};

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::stream;
use serde::Serialize;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_stream::StreamExt;

use super::SharedState;
use crate::{
    domain::Update,
    engine::{Cursor, Reader},
};

/// Turns a run's updates into one protocol's frames.
pub(super) trait UpdateEncoder: Send + 'static {
    /// `updates` is all that happened since the last call, and becomes one write. Returns whether to go on.
    fn encode(&mut self, updates: Vec<(Cursor, Update)>, frames: &mut Frames) -> bool;

    /// The run goes on elsewhere or was erased, and the stream closes before its end.
    fn cut_short(&mut self, _frames: &mut Frames) {}
}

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

pub(super) fn stream(reader: Reader, encoder: impl UpdateEncoder, heartbeat: Duration) -> Response {
    let chunks = stream::unfold(Some((reader, encoder)), async |open| {
        let (mut reader, mut encoder) = open?;
        let mut frames = Frames(Vec::with_capacity(256));
        let go_on = match reader.next().await {
            Some(updates) => encoder.encode(updates, &mut frames) && !reader.is_finished(),
            None => {
                encoder.cut_short(&mut frames);
                false
            }
        };
        Some((frames.0, go_on.then_some((reader, encoder))))
    });
    let mut silence = interval_at(Instant::now() + heartbeat, heartbeat);
    silence.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // An update that a protocol has no frame for sends nothing, so it must not put off the heartbeat.
    let chunks = chunks.filter(|chunk| !chunk.is_empty()).timeout_repeating(silence);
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
    // Only a 204 stops a browser's `EventSource` from reconnecting.
    if reader.is_finished() {
        StatusCode::NO_CONTENT.into_response()
    } else {
        stream(reader, NativeEncoder(state.clone()), state.heartbeat)
    }
}

struct NativeEncoder(SharedState);

#[derive(Serialize)]
#[serde(tag = "type", rename = "run_finished")]
struct RunFinished {
    run: super::RunBody,
}

impl UpdateEncoder for NativeEncoder {
    fn encode(&mut self, updates: Vec<(Cursor, Update)>, frames: &mut Frames) -> bool {
        for (cursor, update) in updates {
            frames.field("id", cursor).field("event", update.name());
            match update {
                Update::RunFinished { run } => frames.json(&RunFinished { run: self.0.present(*run) }),
                other => frames.json(&other),
            }
        }
        true
    }
}
