//! The harness: the real binary on a real database, and scripted servers on loopback.

pub mod callers;
pub mod client;
pub mod database;
pub mod embeddings;
pub mod errand;
pub mod files;
pub mod memory;
pub mod mock;
pub mod processes;
pub mod protocols;
pub mod provider;
pub mod shop;
pub mod terminal;
pub mod tools;

use std::time::Duration;

pub use client::{Client, Events, Reply};
pub use errand::{Errand, Setup};
pub use mock::{Gate, Mock, Seen};
pub use provider::{Asked, Provider, Script, calls, calls_all, plans, reviews, says};
pub use serde_json::{Value, json};

/// The built-in tools that need no key, in the order in which they are offered.
pub const DEFAULT_TOOLS: [&str; 9] =
    ["calculator", "clock", "recall", "python", "web_search", "fetch_url", "weather", "crypto_price", "translate"];

/// What the service lists, which includes the tool that only a conversation with files is offered.
pub fn listed_tools_and<'a>(others: &[&'a str]) -> Vec<&'a str> {
    default_tools_and(&[&["read_file"], others].concat())
}

pub fn default_tools_and<'a>(others: &[&'a str]) -> Vec<&'a str> {
    [&DEFAULT_TOOLS, others].concat()
}

/// Long enough that only a hang reaches it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `check` gives something.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            match check().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(15)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

/// The value of `key` in each of `items`.
pub fn column(items: &Value, key: &str) -> Value {
    items.as_array().unwrap_or_else(|| panic!("not a list: {items}")).iter().map(|item| item[key].clone()).collect()
}

/// A file of `tests/fixtures/documents`.
pub fn document(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/documents/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
