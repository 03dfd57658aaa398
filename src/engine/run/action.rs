//! The running half of the action executor: a call that has passed the gate gets a time limit and an output cap,
//! and a result whatever happens.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use tokio::time::Instant;
use uuid::Uuid;

use crate::{
    agent::unknown_outcome,
    domain::{Arguments, Artifact, CallResult, CallStatus, File, FileRef, Part, shorten_partly_read},
    tools::{MAX_OUTPUT_BYTES, Output, Registered, ToolContext, ToolError},
};

pub(super) async fn execute(
    tool: &Registered,
    cx: &ToolContext<'_>,
    arguments: &Arguments,
    default_timeout: Duration,
) -> (CallResult, Vec<File>) {
    let limit = tool.about.timeout.unwrap_or(default_timeout);
    let cx = &ToolContext { deadline: cx.deadline.min(Instant::now() + limit), ..*cx };
    let called = match tokio::time::timeout(limit, AssertUnwindSafe(tool.call(cx, arguments)).catch_unwind()).await {
        Ok(Ok(called)) => called,
        Ok(Err(_panic)) => Err(ToolError::OutcomeUnknown("The tool crashed.".into())),
        Err(_) => Err(ToolError::OutcomeUnknown(format!("The call timed out after {} s.", limit.as_secs_f32()))),
    };
    let failed = |status, text: &str| CallResult::new(status, capped(text, 0));
    let result = match called {
        Ok(output) => return succeeded(output),
        Err(ToolError::Rejected(text)) => failed(CallStatus::Rejected, &text),
        Err(ToolError::OutcomeUnknown(text)) if !tool.about.idempotent => unknown_outcome(&capped(&text, 0)),
        Err(ToolError::Failed(text) | ToolError::OutcomeUnknown(text)) => failed(CallStatus::Error, &text),
    };
    (result, Vec::new())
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
