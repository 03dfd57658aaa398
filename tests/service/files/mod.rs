//! Files on every way in and out, and in the database between.

mod archives;
mod bad_input;
#[cfg(target_os = "linux")]
mod follow_ups;
mod protocols;
mod routes;
mod storage;
mod terminal;

use axum::http::Method;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::{files::*, *};

/// One red pixel.
const PNG_BASE64: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const CSV: &[u8] = b"month,sales\n1,20\n";

fn png() -> Vec<u8> {
    BASE64_STANDARD.decode(PNG_BASE64).unwrap()
}

/// Bytes in which a piece that is lost, repeated or out of place would show.
fn noise(length: usize) -> Vec<u8> {
    (0..length as u64).map(|at| (at.wrapping_mul(at).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect()
}

async fn upload(client: &Client, name: &str, bytes: &[u8]) -> Reply {
    post_form(client, "/api/files", &[("file", Some(name), bytes)]).await
}

fn path_of(file: &Value) -> String {
    format!("/api/files/{}", file["file_id"].as_str().unwrap())
}

async fn delete(client: &Client, path: &str) -> Reply {
    Reply::of(client.request(Method::DELETE, path)).await
}

/// The caller's files, or with a query some of them, newest first.
async fn listed(client: &Client, query: &str) -> Value {
    client.get(&format!("/api/files{query}")).await.expect(200)["items"].take()
}

async fn stored_rows(setup: &Setup) -> i64 {
    setup.database.number("SELECT (SELECT count(*) FROM files) + (SELECT count(*) FROM file_pieces)").await
}

/// A model that calls `draw` when the last message says "Draw", and that tool, which gives a picture.
struct Studio {
    model: Provider,
    setup: Setup,
    _tool: Mock,
}

impl Studio {
    async fn open() -> Self {
        let model = Provider::answering(|asked| {
            let last = asked.messages().last().unwrap();
            match last["role"] == "user" && last["content"].to_string().contains("Draw") {
                true => calls("draw", json!({})),
                false if asked.mentions("as JSON") => says(r#"{"done":true}"#),
                false => says("Done."),
            }
        });
        let (model, tool) = (model.await, Mock::start(|_| async { ([("content-type", "image/png")], png()) }).await);
        let config = format!(
            "[tools.draw]\ndescription = 'Draw.'\nmethod = 'GET'\nurl = '{}/'\nparameters = {{ type = 'object' }}",
            tool.url
        );
        Self { setup: Setup::new(&model).await.config(&config), model, _tool: tool }
    }
}
