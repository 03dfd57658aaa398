//! The fields of the two files that hold a conversation. They are the archive's own, so that a change to how
//! conversations are stored does not change them.

use std::sync::Arc;

use anyhow::anyhow;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    app::{StoredMemory, StoredMessage},
    domain::{FileRef, Finding, Role, Usage, headline, json::replace_lone_surrogates},
};

pub(super) const CONVERSATION: &str = "conversation.json";
pub(super) const MEMORY: &str = "memory.json";
/// The field of `conversation.json` that lists its files, oldest first.
pub(super) const FILES: &str = "errand_files";

/// The fields of `conversation.json` beside `messages`.
#[derive(Default, Serialize)]
pub(super) struct FileHeader {
    /// The conversation's id, where no folder can have that name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact_id: Option<String>,
    /// Under a key of its own, since other programs' files use these names in their own ways.
    pub errand: Totals,
    #[serde(skip)]
    pub files: Vec<FileRef>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Totals {
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub usage: Usage,
}

#[derive(Serialize)]
pub(super) struct ExportedMessage {
    role: Role,
    content: Arc<str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<FileRef>,
    created_at: Timestamp,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<FileFinding>,
}

impl From<StoredMessage> for ExportedMessage {
    fn from(StoredMessage { role, content, created_at, partial, findings, .. }: StoredMessage) -> Self {
        let findings = findings.into_iter().map(|Finding { call, output, links }| FileFinding { call, output, links });
        Self {
            role,
            content: content.text().clone(),
            files: content.files().cloned().collect(),
            created_at,
            partial,
            findings: findings.collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct FileFinding {
    pub call: String,
    pub output: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct MemoryFile {
    pub summary: Option<String>,
    pub facts: Option<Vec<String>>,
    pub open_tasks: Option<Vec<String>>,
    pub last_summarized_index: Option<i64>,
    /// How much of the next message is covered too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub further_bytes: Option<usize>,
}

impl From<StoredMemory> for MemoryFile {
    fn from(StoredMemory { notes, covers }: StoredMemory) -> Self {
        Self {
            summary: Some(notes.summary),
            facts: Some(notes.facts),
            open_tasks: Some(notes.open_tasks),
            last_summarized_index: covers.last_index(),
            further_bytes: Some(covers.bytes).filter(|bytes| *bytes > 0),
        }
    }
}

/// JavaScript programs write half of an emoji where they have cut a text, and that must not cost the file.
pub(super) fn parse(json: &str) -> serde_json::Result<Value> {
    serde_json::from_slice(&replace_lone_surrogates(json.as_bytes()))
}

/// An error names the field, after `path`, which is where `json` is in its file.
pub(super) fn typed<T: DeserializeOwned>(path: &str, json: Value) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let field = format!("{path}.{}", error.path());
        anyhow!("{}: {}", field.trim_matches('.'), headline(&error.inner().to_string(), 300))
    })
}
