//! The running half of the action executor: a call that has passed the gate gets a time limit and an output cap,
//! and a result whatever happens.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use tokio::time::Instant;
use uuid::Uuid;

use crate::{
    agent::unknown_outcome,
    domain::{Arguments, Artifact, CallResult, CallStatus, File, FileRef, Part, shorten_partly_read},
    engine::metrics,
    tools::{MAX_OUTPUT_BYTES, Output, Registered, ToolContext, ToolError},
};

pub(super) async fn execute(
    tool: &Registered,
    cx: &ToolContext<'_>,
    arguments: &Arguments,
    default_timeout: Duration,
) -> (CallResult, Vec<File>) {
    let (limit, started) = (tool.about.timeout.unwrap_or(default_timeout), Instant::now());
    let cx = &ToolContext { deadline: cx.deadline.min(started + limit), ..*cx };
    let called = match tokio::time::timeout(limit, AssertUnwindSafe(tool.call(cx, arguments)).catch_unwind()).await {
        Ok(Ok(called)) => called,
        Ok(Err(_panic)) => Err(ToolError::OutcomeUnknown("The tool crashed.".into())),
        Err(_) => Err(ToolError::OutcomeUnknown(format!("The call timed out after {} s.", limit.as_secs_f32()))),
    };
    let (result, files) = match called {
        Ok(output) => succeeded(output),
        Err(error) => (failed(error, tool), Vec::new()),
    };
    metrics::tool_ran(&tool.about.name, &result, started.elapsed());
    (result, files)
}

fn failed(error: ToolError, tool: &Registered) -> CallResult {
    let text = capped(&error.to_string(), 0);
    match error {
        ToolError::Rejected(_) => CallResult::new(CallStatus::Rejected, text),
        ToolError::OutcomeUnknown(_) if !tool.about.idempotent => unknown_outcome(&text),
        _ => CallResult::new(CallStatus::Error, text),
    }
}

fn succeeded(Output { text, unread_bytes, number, links, artifacts, usage }: Output) -> (CallResult, Vec<File>) {
    let file =
        |Artifact { media_type, bytes }| File { reference: FileRef::picture(Uuid::now_v7(), &media_type), bytes };
    let files: Vec<_> = artifacts.into_iter().map(file).collect();
    let references = files.iter().map(|file| Part::File(file.reference.clone()));
    let output = [Part::Text(capped(&text, unread_bytes).into())].into_iter().chain(references).collect();
    (CallResult { status: CallStatus::Ok, output, number, links, usage }, files)
}

pub fn capped(text: &str, unread_bytes: usize) -> String {
    // Strict providers refuse an empty message, on this turn and every later one.
    if text.trim().is_empty() {
        return "(no output)".into();
    }
    shorten_partly_read(text, MAX_OUTPUT_BYTES, unread_bytes).into_owned()
}
