//! Sending and downloading files, and a conversation with files in which a test makes the model's calls.

use axum::http::Method;

use super::{
    Client, Reply, Value, calls, json,
    tools::{Called, ToolHarness},
};

pub const MULTIPART: &str = "multipart/form-data; boundary=the-boundary";

/// A field's name, its file name if it is a file, and its bytes.
pub type Field<'a> = (&'a str, Option<&'a str>, &'a [u8]);

pub fn form(fields: &[Field]) -> Vec<u8> {
    let mut body = Vec::new();
    for (name, file_name, bytes) in fields {
        let file_name = file_name.map(|it| format!("; filename=\"{it}\"")).unwrap_or_default();
        body.extend(
            format!("--the-boundary\r\nContent-Disposition: form-data; name=\"{name}\"{file_name}\r\n\r\n").bytes(),
        );
        body.extend_from_slice(bytes);
        body.extend(b"\r\n");
    }
    body.extend(b"--the-boundary--\r\n");
    body
}

pub async fn post_form(client: &Client, path: &str, fields: &[Field<'_>]) -> Reply {
    Reply::of(client.request(Method::POST, path).header("content-type", MULTIPART).body(form(fields))).await
}

pub async fn download(client: &Client, path: &str) -> Vec<u8> {
    let response = client.request(Method::GET, path.trim_start_matches(&client.url)).send().await.unwrap();
    assert_eq!(response.status(), 200, "{path}");
    response.bytes().await.unwrap().into()
}

pub type Files<'a> = &'a [(&'a str, &'a [u8])];

impl Client {
    /// Sends a message in the conversation `c`, as `curl -F` does.
    pub async fn send_files(&self, user_input: &str, files: Files<'_>) -> Reply {
        let fields = [("user_input", user_input), ("conversation_id", "c"), ("mode", "react")];
        let fields = fields.iter().map(|(name, value)| (*name, None, value.as_bytes()));
        let files = files.iter().map(|(name, bytes)| ("files", Some(*name), *bytes));
        post_form(self, "/api/agent/call_agent", &fields.chain(files).collect::<Vec<_>>()).await
    }
}

impl ToolHarness {
    /// One turn of the conversation `c`, with one call.
    pub async fn turn(&self, files: Files<'_>, tool: &str, arguments: Value) -> Called {
        self.will([calls(tool, arguments)]);
        Called::of(&self.app.send_files("Go", files).await.expect(200), 0)
    }

    pub async fn python(&self, files: Files<'_>, code: &str) -> Called {
        self.turn(files, "python", json!({"code": code})).await
    }
}
