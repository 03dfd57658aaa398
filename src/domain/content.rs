//! What a request, a message or a tool's result consists of: text, and references to files.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use uuid::Uuid;

pub type FileId = Uuid;

/// Names a stored file. Its bytes are in the file table, and never in a log or a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileRef {
    pub file_id: FileId,
    pub name: Arc<str>,
    pub media_type: Arc<str>,
}

impl FileRef {
    /// For a picture that came without a name.
    pub fn picture(file_id: FileId, media_type: &str) -> Self {
        let extension = media_type.split_once('/').map_or(media_type, |(_, subtype)| subtype);
        let name = format!("picture-{:08x}.{extension}", file_id.as_u128() as u32);
        Self { file_id, name: name.into(), media_type: media_type.into() }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub reference: FileRef,
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(Arc<str>),
    File(FileRef),
}

/// A list of parts. Nearly all content is text alone, which is kept and stored as a plain string.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct Content {
    text: Arc<str>,
    /// Only if there is a file among them.
    parts: Option<Arc<[Part]>>,
}

impl Content {
    /// The text parts, with a blank line between them.
    pub fn text(&self) -> &Arc<str> {
        &self.text
    }

    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.parts.as_deref().unwrap_or_default().iter().filter_map(|part| match part {
            Part::File(file) => Some(file),
            Part::Text(_) => None,
        })
    }

    pub fn has_files(&self) -> bool {
        self.parts.is_some()
    }

    pub fn parts(&self) -> Vec<Part> {
        self.parts.as_deref().map_or_else(|| vec![Part::Text(self.text.clone())], <[Part]>::to_vec)
    }

    /// The same files, after other text.
    pub fn with_text(&self, text: impl Into<Arc<str>>) -> Self {
        match self.has_files() {
            true => [Part::Text(text.into())].into_iter().chain(self.files().cloned().map(Part::File)).collect(),
            false => text.into().into(),
        }
    }
}

impl FromIterator<Part> for Content {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Self {
        let parts: Arc<[Part]> = parts.into_iter().collect();
        let texts = parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(&**text),
            Part::File(_) => None,
        });
        let texts: Vec<_> = texts.collect();
        Self { text: texts.join("\n\n").into(), parts: (texts.len() < parts.len()).then(|| parts.clone()) }
    }
}

impl From<Arc<str>> for Content {
    fn from(text: Arc<str>) -> Self {
        Self { text, parts: None }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Arc::<str>::from(text).into()
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Arc::<str>::from(text).into()
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.parts {
            Some(parts) => parts.serialize(serializer),
            None => self.text.serialize(serializer),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(Arc<str>),
    Parts(Vec<Part>),
}

impl From<Stored> for Content {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Text(text) => text.into(),
            Stored::Parts(parts) => parts.into_iter().collect(),
        }
    }
}
