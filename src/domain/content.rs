//! What a request, a message or a tool's result consists of: text, and references to files.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize, Serializer};

use super::{FileRef, file_name, numbered_names};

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

    /// Neither words nor a file.
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty() && !self.has_files()
    }

    /// `text`, and then `files`.
    pub fn new(text: impl Into<Arc<str>>, files: impl IntoIterator<Item = FileRef>) -> Self {
        [Part::Text(text.into())].into_iter().chain(files.into_iter().map(Part::File)).collect()
    }

    /// Makes each file's name safe, and numbers any that is repeated, so that no file hides another.
    pub fn name_files(&mut self) {
        let Some(parts) = &mut self.parts else { return };
        let mut taken = HashSet::new();
        for part in Arc::make_mut(parts) {
            if let Part::File(file) = part {
                let free = numbered_names(&file_name(&file.name)).find(|name| taken.insert(name.clone()));
                file.name = free.expect("the numbers do not end").into();
            }
        }
    }

    /// The same files, after other text.
    pub fn with_text(&self, text: impl Into<Arc<str>>) -> Self {
        match self.has_files() {
            true => Self::new(text, self.files().cloned()),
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
