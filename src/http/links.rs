//! Links that open one file without a header: making them, and knowing them again when a client sends one back.

use axum::http::HeaderMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::SharedState;
use crate::domain::{FileId, ToolCall};

/// What is escaped of a name, which then is safe in a URL, a header and Markdown.
pub(super) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub(super) struct FileLinks {
    state: SharedState,
    /// Up to the service's own paths.
    base: String,
}

impl FileLinks {
    /// Paths, for callers who know where the service is.
    pub fn relative(state: &SharedState) -> Self {
        Self { state: state.clone(), base: state.base_path.clone() }
    }

    /// Whole URLs, for front ends that show them on pages of their own.
    pub fn absolute(state: &SharedState, headers: &HeaderMap) -> Self {
        let base = state.public_url.clone().unwrap_or_else(|| origin(headers).unwrap_or_default() + &state.base_path);
        Self { state: state.clone(), base }
    }

    /// The token is in the query, which proxies are told not to log.
    pub fn to(&self, id: FileId, name: &str) -> String {
        let (name, token) = (utf8_percent_encode(name, ESCAPED), self.state.file_tokens.issue(id));
        format!("{}/files/{id}/{name}?token={token}", self.base)
    }

    pub fn add_to(&self, call: &mut ToolCall) {
        call.artifacts.iter_mut().for_each(|artifact| artifact.url = Some(self.to(artifact.file_id, &artifact.name)));
    }
}

/// The scheme and host that the caller used. A caller who lies about them misleads nobody else.
fn origin(headers: &HeaderMap) -> Option<String> {
    let first = |name| Some(headers.get(name)?.to_str().ok()?.split(',').next()?.trim());
    let host = first("x-forwarded-host").or(first("host"))?;
    let scheme = if first("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c)).then(|| format!("{scheme}://{host}"))
}

/// The file that a link, a path under `/api/files` or a bare id names. It proves no right to it.
pub(super) fn linked_file(url: &str) -> Option<FileId> {
    let id = match url.split_once("?token=") {
        Some((path, _)) => path.rsplit_once('/')?.0.rsplit_once("/files/")?.1,
        None => url.rsplit_once("/api/files/").map_or(url, |(_, id)| id),
    };
    id.parse().ok()
}
