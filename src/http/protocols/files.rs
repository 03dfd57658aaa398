//! Files in a chat: storing those that a client sends inside its messages, and listing a run's own in Markdown.
//!
//! A client sends its whole history each time. So a file that comes again is not stored again, and a link from an
//! earlier answer brings its file into the new run.

use std::collections::HashMap;

use axum::extract::{FromRequest, Request};
use data_url::{DataUrl, forgiving_base64};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    app::{FileError, NewFile},
    domain::{FileId, FileRef, MAX_FILES_IN_MESSAGE, Owner, PICTURE_TYPES, Run},
    http::{
        Problem, SharedState,
        body::{LimitedBody, MAX_BODY_BYTES, too_large},
        extract,
        links::{FileLinks, linked_file},
    },
};

/// With the files in it. It is held in memory, unlike an upload.
const MAX_CHAT_BYTES: usize = 32 << 20;
/// A body that is smaller is parsed at once, on the thread that read it.
const QUICK_BYTES: usize = 256 << 10;
/// Where the three protocols put a file's bytes, its URL or its id.
const SOURCES: [&str; 7] =
    ["/image_url/url", "/image_url", "/file/file_data", "/file/file_id", "/url", "/source/value", "/data"];
const NAMES: [&str; 3] = ["/filename", "/file/filename", "/metadata/filename"];
const MEDIA_TYPES: [&str; 3] = ["/mediaType", "/mimeType", "/source/mimeType"];
const FILE_TYPES: [&str; 7] = ["image_url", "file", "image", "document", "audio", "video", "binary"];

/// A part of a message that stands for a file.
pub(super) struct FilePart<'a> {
    pub name: &'a str,
    pub media_type: &'a str,
    pub source: &'a str,
    is_base64: bool,
    is_id: bool,
}

impl<'a> FilePart<'a> {
    pub fn of(part: &'a Value) -> Option<Self> {
        part["type"].as_str().filter(|kind| FILE_TYPES.contains(kind))?;
        let first = |pointers: &[&str]| pointers.iter().find_map(|it| part.pointer(it)?.as_str()).unwrap_or_default();
        let is_base64 = part["source"]["type"] == "data" || !first(&["/file/file_data", "/data"]).is_empty();
        let is_id = !is_base64 && (part["source"]["type"] == "file" || !first(&["/file/file_id"]).is_empty());
        Some(Self { name: first(&NAMES), media_type: first(&MEDIA_TYPES), source: first(&SOURCES), is_base64, is_id })
    }

    /// The bytes that it holds, and the media type that their URL declares.
    async fn decode(&self) -> Option<(Vec<u8>, String)> {
        let (source, is_base64) = (self.source.to_owned(), self.is_base64);
        let decode = move || match DataUrl::process(&source) {
            Ok(url) => Some((url.decode_to_vec().ok()?.0, url.mime_type().to_string())),
            Err(_) if is_base64 => Some((forgiving_base64::decode_to_vec(source.as_bytes()).ok()?, String::new())),
            Err(_) => None,
        };
        tokio::task::spawn_blocking(decode).await.ok()?
    }
}

/// A request with `messages`, whose files have been stored. In `body`, a link has taken the place of their bytes.
pub(super) struct ChatRequest<T> {
    pub owner: Owner,
    pub body: T,
    pub files: ChatFiles,
    pub links: FileLinks,
}

/// The caller's files that the messages name.
pub(super) type ChatFiles = HashMap<FileId, FileRef>;

impl<T: DeserializeOwned> FromRequest<SharedState> for ChatRequest<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &SharedState) -> Result<Self, Problem> {
        let owner = state.auth().identify(request.headers()).await?;
        let links = FileLinks::absolute(state, request.headers());
        let (bytes, _memory) = LimitedBody::of(request)?.with_files().read(MAX_CHAT_BYTES).await?;
        let mut json = match bytes.len() {
            ..QUICK_BYTES => extract::json(&bytes)?,
            _ => tokio::task::spawn_blocking(move || parse_large(&bytes)).await.map_err(|_| Problem::internal())??,
        };
        let mut intake = Intake { state, owner: &owner, links: &links, files: HashMap::new(), tried: 0 };
        let messages = json.get_mut("messages").and_then(Value::as_array_mut).map_or(&mut [][..], Vec::as_mut_slice);
        for (age, message) in messages.iter_mut().rev().enumerate() {
            intake.take_message(message, age == 0).await?;
        }
        let files = intake.files;
        Ok(Self { body: extract::typed(json)?, owner, files, links })
    }
}

/// Only base64 may take a body past the usual limit. Other JSON takes many times its length once it is parsed.
fn parse_large(body: &[u8]) -> Result<Value, Problem> {
    let is_encoded = |text: &&[u8]| text.len() > 1024 && (text.starts_with(b"data:") || !text.contains(&b','));
    let encoded: usize = body.split(|byte| *byte == b'"').filter(is_encoded).map(<[u8]>::len).sum();
    if body.len() - encoded > MAX_BODY_BYTES { Err(too_large(MAX_BODY_BYTES)) } else { extract::json(body) }
}

/// Takes a request's files in, the newest first.
struct Intake<'a> {
    state: &'a SharedState,
    owner: &'a Owner,
    links: &'a FileLinks,
    files: ChatFiles,
    tried: usize,
}

impl Intake<'_> {
    /// A file of the question that cannot be had refuses the request. An earlier one would refuse every later turn.
    async fn take_message(&mut self, message: &mut Value, is_last: bool) -> Result<(), Problem> {
        let (is_user, is_assistant) = (message["role"] == "user", message["role"] == "assistant");
        let field = if message["parts"].is_null() { "content" } else { "parts" };
        let parts = match message.get_mut(field).filter(|_| is_user || is_assistant) {
            Some(Value::Array(parts)) => parts.as_mut_slice(),
            content => content.map_or(&mut [][..], std::slice::from_mut),
        };
        let is_question = is_last && is_user;
        if is_question && parts.iter().filter_map(FilePart::of).count() > MAX_FILES_IN_MESSAGE {
            return Err(Problem::invalid_field(format!("A message may have at most {MAX_FILES_IN_MESSAGE} files.")));
        }
        for part in parts {
            let text = part.as_str().or(part["text"].as_str()).filter(|_| is_assistant);
            for id in Vec::from_iter(text.unwrap_or_default().lines().filter_map(listed_file)) {
                tolerate(self.look_up(id).await)?;
            }
            let taken = self.take_part(part).await;
            if is_question { taken? } else { tolerate(taken)? }
        }
        Ok(())
    }

    async fn take_part(&mut self, part: &mut Value) -> Result<(), FileError> {
        let Some(sent) = FilePart::of(part) else { return Ok(()) };
        if let Some(id) = linked_file(sent.source) {
            return self.look_up(id).await;
        }
        // An id of another form, such as OpenAI's `file-abc`, names no file here.
        if sent.is_id {
            return Err(FileError::NotFound);
        }
        let decoded = if self.has_room() { sent.decode().await } else { None };
        let Some((bytes, declared)) = decoded else { return Ok(()) };
        let new = NewFile::attachment(sent.name, if sent.media_type.is_empty() { &declared } else { sent.media_type });
        let file = self.state.files.save_bytes(self.owner, new, &bytes).await?.reference;
        // In AG-UI's form, since only that protocol sends the messages back.
        let source =
            json!({"type": "url", "value": self.links.to(file.file_id, &file.name), "mimeType": file.media_type});
        let kind = if file.is_picture() { "image" } else { "document" };
        *part = json!({"type": kind, "source": source, "metadata": {"filename": file.name}});
        self.files.insert(file.file_id, file);
        Ok(())
    }

    async fn look_up(&mut self, id: FileId) -> Result<(), FileError> {
        if !self.files.contains_key(&id) && self.has_room() {
            self.files.insert(id, self.state.files.get(self.owner, id).await?.reference);
        }
        Ok(())
    }

    fn has_room(&mut self) -> bool {
        self.tried += 1;
        self.tried <= MAX_FILES_IN_MESSAGE
    }
}

/// The model is told of a file that is missing. An outage must not look like one.
fn tolerate(taken: Result<(), FileError>) -> Result<(), FileError> {
    if matches!(taken, Err(FileError::Store(_))) { taken } else { Ok(()) }
}

/// The files that a run made, a paragraph each, for clients that show only text. None if there are none.
pub(super) fn markdown_list(run: &Run) -> Option<String> {
    let lines = run.artifacts().into_iter().filter_map(|file| {
        let mark = if PICTURE_TYPES.contains(&&*file.media_type) { "!" } else { "" };
        let escaped = |c: char| "\\[]<>*`&~$".contains(c).then_some('\\').into_iter().chain([c]);
        Some(format!("{mark}[{}]({})", String::from_iter(file.name.chars().flat_map(escaped)), file.url.as_ref()?))
    });
    Some(Vec::from_iter(lines).join("\n\n")).filter(|list| !list.is_empty())
}

/// The file of a line that [`markdown_list`] wrote.
pub(super) fn listed_file(line: &str) -> Option<FileId> {
    let link = line.trim().trim_start_matches('!').strip_prefix('[')?.strip_suffix(')')?;
    linked_file(link.rsplit_once("](")?.1)
}
