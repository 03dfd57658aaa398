//! The running half of the action executor: a call that has passed the gate gets a time limit and an output cap,
//! and a result whatever happens.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use tokio::time::Instant;

use super::journal::persistently;
use crate::{
    agent::unknown_outcome,
    domain::{Arguments, Artifact, CallResult, CallStatus, Content, Owner, shorten_partly_read},
    engine::metrics,
    store::{FileError, NewFile, Store},
    tools::{MAX_OUTPUT_BYTES, Output, Registered, ToolContext, ToolError},
};

pub(super) async fn execute(
    tool: &Registered,
    cx: &ToolContext<'_>,
    arguments: &Arguments,
    default_timeout: Duration,
    store: &Store,
) -> CallResult {
    let (limit, started) = (tool.about.timeout.unwrap_or(default_timeout), Instant::now());
    let cx = &ToolContext { deadline: cx.deadline.min(started + limit), ..*cx };
    let called = match tokio::time::timeout(limit, AssertUnwindSafe(tool.call(cx, arguments)).catch_unwind()).await {
        Ok(Ok(called)) => called,
        Ok(Err(_panic)) => Err(ToolError::OutcomeUnknown("The tool crashed.".into())),
        Err(_) => Err(ToolError::OutcomeUnknown(format!("The call timed out after {} s.", limit.as_secs_f32()))),
    };
    let result = match called {
        Ok(output) => succeeded(output, store, cx.owner).await,
        Err(error) => failed(error, tool),
    };
    metrics::tool_ran(&tool.about.name, &result, started.elapsed());
    result
}

fn failed(error: ToolError, tool: &Registered) -> CallResult {
    let text = capped(&error.to_string(), 0);
    match error {
        ToolError::Rejected(_) => CallResult::new(CallStatus::Rejected, text),
        ToolError::OutcomeUnknown(_) if !tool.about.idempotent => unknown_outcome(&text),
        _ => CallResult::new(CallStatus::Error, text),
    }
}

async fn succeeded(output: Output, store: &Store, owner: &Owner) -> CallResult {
    let Output { text, unread_bytes, number, links, artifacts, mut files, usage } = output;
    let mut text = capped(&text, unread_bytes);
    for Artifact { media_type, bytes } in &artifacts {
        // Only an outage is waited out. A limit would be met again.
        let save = || async {
            match store.save_file(owner, NewFile::artifact("", media_type), bytes.as_slice()).await {
                Err(FileError::Store(outage)) => Err(outage),
                saved => Ok(saved),
            }
        };
        match persistently(save).await.unwrap_or(Err(FileError::NotFound)) {
            Ok(file) => files.push(file.reference),
            Err(error) => text += &format!("\n[A file could not be kept, so the user does not have it. {error}]"),
        }
    }
    CallResult { status: CallStatus::Ok, output: Content::new(text, files), number, links, usage }
}

pub fn capped(text: &str, unread_bytes: usize) -> String {
    // Strict providers refuse an empty message, on this turn and every later one.
    if text.trim().is_empty() {
        return "(no output)".into();
    }
    shorten_partly_read(text, MAX_OUTPUT_BYTES, unread_bytes).into_owned()
}
