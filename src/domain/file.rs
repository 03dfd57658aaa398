//! What is known of a file apart from its bytes, and the names that a file may have.

use std::{collections::HashSet, hash::Hash, sync::Arc};

use jiff::Timestamp;
use mime::Mime;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use utoipa::ToSchema;
use uuid::Uuid;

pub type FileId = Uuid;

pub const MAX_FILES_IN_MESSAGE: usize = 100;

/// Not SVG, which can hold scripts.
pub const PICTURE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const UNKNOWN_TYPE: &str = "application/octet-stream";
const MAX_NAME_BYTES: usize = 200;
const MAX_EXTENSION_BYTES: usize = 16;

/// Names a stored file. Its bytes are in the file table, and never in a log or a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileRef {
    #[schema(value_type = String, format = Uuid)]
    pub file_id: FileId,
    pub name: Arc<str>,
    pub media_type: Arc<str>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoredFile {
    pub reference: FileRef,
    pub bytes: u64,
    pub created_at: Timestamp,
}

impl FileRef {
    /// For a file that begins with `start`. Its sender may have left `label` and `declared_type` empty.
    pub fn describe(file_id: FileId, label: &str, declared_type: &str, start: &[u8]) -> Self {
        let name = file_name(label);
        // A picture's bytes decide, since a provider refuses a JPEG that is called a PNG. Senders differ on the rest:
        // Windows calls a CSV file a spreadsheet, and everyone takes TypeScript for a video.
        let picture = infer::get(start).map(|found| found.mime_type()).filter(|found| PICTURE_TYPES.contains(found));
        let declared = declared_type.parse::<Mime>().ok().filter(|it| it.essence_str().len() <= MAX_NAME_BYTES);
        let mut told = mime_guess::from_path(&name).first().into_iter().chain(declared);
        let told = told.find(|it| it.type_() != mime::VIDEO || infer::is_video(start));
        let media_type = picture.or(told.as_ref().map(Mime::essence_str)).unwrap_or(UNKNOWN_TYPE);
        match label.trim() {
            "" => Self::unnamed(file_id, media_type),
            _ => Self { file_id, name: name.into(), media_type: media_type.into() },
        }
    }

    /// For a file that came without a name.
    pub fn unnamed(file_id: FileId, media_type: &str) -> Self {
        let (kind, subtype) = media_type.split_once('/').unwrap_or_default();
        let known = mime_guess::get_mime_extensions_str(media_type).unwrap_or_default();
        let usual = [subtype, "bin", "txt"].into_iter().find(|extension| known.contains(extension));
        let extension = usual.or(known.first().copied()).unwrap_or("bin");
        let stem = if kind == "image" { "picture" } else { "file" };
        let name = format!("{stem}-{:08x}.{extension}", file_id.as_u128() as u32);
        Self { file_id, name: name.into(), media_type: media_type.into() }
    }

    pub fn is_picture(&self) -> bool {
        PICTURE_TYPES.contains(&&*self.media_type)
    }
}

/// What a sender called a file, as a name that is safe in any folder, terminal and header: one path component,
/// without characters that are invisible or that reorder text.
pub fn file_name(label: &str) -> String {
    let last = label.rsplit(['/', '\\']).find(|component| !component.trim().is_empty()).unwrap_or_default();
    let is_hidden = |c: &char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
            || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}')
    };
    // macOS puts a narrow space in a screenshot's name, which a model types as a plain one.
    let plain = |c: char| if c.is_whitespace() { ' ' } else { c };
    let name: String = last.chars().filter(|c| !is_hidden(c)).map(plain).nfc().collect();
    let name = with_suffix(name.trim(), "");
    if name.chars().all(|c| c == '.') { "file".into() } else { name }
}

/// `name`, and then `name (2)` and so on with the extension last, for finding one that is free.
pub fn numbered_names(name: &str) -> impl Iterator<Item = String> {
    std::iter::once(name.to_owned()).chain((2_u64..).map(move |number| with_suffix(name, &format!(" ({number})"))))
}

/// A name that is too long loses the end of its stem, and keeps the extension by which programs know its format.
fn with_suffix(name: &str, suffix: &str) -> String {
    let dot = name.rfind('.').filter(|dot| *dot > 0 && name.len() - dot <= MAX_EXTENSION_BYTES);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let stem = &stem[..stem.floor_char_boundary(MAX_NAME_BYTES - suffix.len() - extension.len())];
    format!("{stem}{suffix}{extension}").trim_end().into()
}

/// Leaves out each file that a later one with the same key replaces.
pub fn last_of_each<T, K: Eq + Hash>(files: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut seen = HashSet::new();
    let mut kept: Vec<_> = files.into_iter().rev().filter(|file| seen.insert(key(file))).collect();
    kept.reverse();
    kept
}
