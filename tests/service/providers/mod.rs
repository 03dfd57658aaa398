//! The provider chain: dialects, failures, fitting and settings.

mod dialects;
mod doctor;
mod failures;
mod mending;
mod settings;
mod vendors;

use axum::response::{IntoResponse, Response};

use crate::support::*;

/// A chain of `groq`, then `openai`.
async fn chain(first: &Mock, second: &Mock) -> Setup {
    Setup::bare().await.provider("GROQ", first).provider("OPENAI", second)
}

async fn always(script: Script) -> Provider {
    Provider::answering(move |_| script.clone()).await
}

fn throttled(millis: u64) -> Response {
    ([("retry-after-ms", millis.to_string())], Script::error(429, "Slow down")).into_response()
}

async fn health(errand: &Errand, key: &str) -> Value {
    column(&errand.get("/api/providers").await.expect(200)["items"], key)
}

/// The problem that a run ends in when no provider answers.
async fn outage(errand: &Errand, input: &str) -> Value {
    errand.post("/api/agent/call_agent", json!({"user_input": input})).await.expect(502)
}
