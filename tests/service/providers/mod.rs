//! The provider chain: dialects, failures, fitting and settings.

mod adjusting;
mod chunks;
mod dialects;
mod doctor;
mod failover;
mod reasoning;
mod reasons;
mod roles;
mod settings;
mod tools;
mod usage;
mod vendors;
mod windows;

use ::errand::{
    Config,
    llm::{Chain, Prompt},
};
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

/// A chain of one provider, for tests that call it without the service.
fn library_chain(server: &Mock) -> Chain {
    let env = [("OPENAI_API_BASE_URL", &*server.url), ("OPENAI_MODEL", "scripted")].into_iter().collect();
    Chain::from_config(&Config::from_env(env).unwrap()).unwrap()
}

fn hello() -> Prompt {
    Prompt::new("Be brief.", "Hello", tokio::time::Instant::now() + PATIENCE)
}
