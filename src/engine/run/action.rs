//! The running half of the action executor: a call that has passed the gate gets a time limit and an output cap,
//! and a result whatever happens.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use serde::de::IgnoredAny;
use tokio::time::Instant;

use super::journal::persistently;
use crate::{
    agent::unknown_outcome,
    domain::{Arguments, Artifact, CallResult, CallStatus, Content, FileRef, Owner, headline, shorten},
    engine::metrics,
    store::{FileError, NewFile, Store},
    tools::{MAX_OUTPUT_BYTES, Output, Registered, ToolContext, ToolError},
};

const MAX_NAMES_CHARS: usize = 1_000;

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
        Ok(output) => succeeded(output, tool, store, cx.owner).await,
        Err(error) => failed(error, tool),
    };
    metrics::tool_ran(&tool.about.name, &result, started.elapsed());
    result
}

fn failed(error: ToolError, tool: &Registered) -> CallResult {
    let text = capped(&error.to_string());
    match error {
        ToolError::Rejected(_) => CallResult::new(CallStatus::Rejected, text),
        ToolError::OutcomeUnknown(_) if !tool.about.idempotent => unknown_outcome(&text),
        _ => CallResult::new(CallStatus::Error, text),
    }
}

/// What does not fit in the text is kept as files, which the text then names.
async fn succeeded(output: Output, tool: &Registered, store: &Store, owner: &Owner) -> CallResult {
    let Output { text, whole, number, links, sources, artifacts, mut files, pictures, usage } = output;
    let mut notes = Vec::new();
    for Artifact { media_type, bytes } in &artifacts {
        match save(store, owner, NewFile::artifact("", media_type), bytes).await {
            Ok(file) => files.push(file),
            Err(error) => notes.push(format!("[A file could not be kept, so the user does not have it. {error}]")),
        }
    }
    if !files.is_empty() {
        let names: Vec<_> = files.iter().map(|file| format!("{:?}", file.name)).collect();
        notes.push(format!(
            "[Files made, which the user has been given: {}]",
            headline(&names.join(", "), MAX_NAMES_CHARS)
        ));
    }
    if let Some(whole) = whole.as_ref().or(Some(&text)).filter(|whole| whole.len() > MAX_OUTPUT_BYTES) {
        let extension = if serde_json::from_str::<IgnoredAny>(whole).is_ok() { "json" } else { "txt" };
        let name = format!("{}-{:08x}.{extension}", tool.about.name, rand::random::<u32>());
        let saved = save(store, owner, NewFile::artifact(&name, ""), whole.as_bytes()).await;
        notes.push(match &saved {
            Ok(file) => format!("[The whole result is in the file {:?}.]", file.name),
            Err(error) => format!("[The whole result could not be kept. {error}]"),
        });
        files.extend(saved);
    }
    let shown = (notes.is_empty() || !text.trim().is_empty()).then(|| capped(&text));
    let text = shown.into_iter().chain(notes).collect::<Vec<_>>().join("\n");
    CallResult { status: CallStatus::Ok, output: Content::new(text, files), number, links, sources, pictures, usage }
}

/// Only an outage is waited out. A limit would be met again.
async fn save(store: &Store, owner: &Owner, new: NewFile<'_>, bytes: &[u8]) -> Result<FileRef, FileError> {
    let save = || async {
        match store.save_file(owner, new, bytes).await {
            Err(FileError::Store(outage)) => Err(outage),
            saved => Ok(saved),
        }
    };
    persistently(save).await.unwrap_or(Err(FileError::NotFound)).map(|file| file.reference)
}

pub fn capped(text: &str) -> String {
    // Strict providers refuse an empty message, on this turn and every later one.
    if text.trim().is_empty() {
        return "(no output)".into();
    }
    shorten(text, MAX_OUTPUT_BYTES).into_owned()
}
