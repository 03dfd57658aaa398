//! Turns a file into what a model can read: its text, or a picture that every provider takes.
//!
//! Documents and pictures are decoded in a child process, so that a bad one can exhaust only that process.

mod child;
mod document;
pub mod html;
mod media;
mod picture;
mod workbook;

use std::path::Path;

use serde::{Deserialize, Serialize};
use url::Url;

use self::{child::Conversion, html::WebPage};
pub use self::{
    child::init,
    media::{Media, starts_document},
    picture::Picture,
};

const NOT_UTF_8: &str = "This text is not UTF-8, so some characters are wrong. It is often Windows-1252 or UTF-16: \
                         read it in its encoding, or save it as UTF-8.";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Document {
    /// Only an HTML page has one.
    pub title: String,
    pub pages: Vec<Page>,
    /// What could not be read, as a sentence.
    pub caveat: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// From 1. Only a PDF has numbered pages; any other file is one page.
    pub number: Option<u32>,
    /// Markdown, unless the file is plain text.
    pub text: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum ConvertError {
    #[error("Only text and documents can be read, and this is {0}.")]
    NotText(String),
    #[error("This PDF is scanned: its pages are pictures, with no text to read. It needs OCR first.")]
    Scanned,
    #[error("This file is encrypted. A copy without the password can be read.")]
    Encrypted,
    #[error("This file is corrupt, or is not what its name says ({0}).")]
    Corrupt(String),
    #[error("This file is too large to read: {0}.")]
    TooLarge(String),
    /// Not the file's fault, so it may work later.
    #[error("Files cannot be converted at the moment ({0}).")]
    Unavailable(String),
}

impl Document {
    fn unpaged(text: String) -> Self {
        Self { pages: vec![Page { number: None, text }], ..Self::default() }
    }

    /// The caveat and all the pages, each under its number.
    pub fn text(&self) -> String {
        let mut text = self.caveat.as_ref().map_or(String::new(), |caveat| format!("[{caveat}]"));
        for page in &self.pages {
            let gap = if text.is_empty() { "" } else { "\n\n" };
            text.extend([gap, &page.number.map_or(String::new(), |number| format!("[Page {number}]\n")), &page.text]);
        }
        text
    }
}

/// Of `name`, only the extension counts, and only where the bytes and their type leave the format open.
pub async fn to_text(name: &str, media: Media) -> Result<Document, ConvertError> {
    let is_html = media.is_html() || (media.media_type.is_empty() && is_html_name(name));
    let claims_document = document::is_extension(&extension(name)) || media.media_type == "application/pdf";
    let unreadable = match claims_document {
        true => ConvertError::Corrupt("no document was found in it".into()),
        false => ConvertError::NotText(media.describe()),
    };
    let read = tokio::task::spawn_blocking(move || of_text(&media, is_html).ok_or(media)).await;
    let media = match read.map_err(|error| ConvertError::Unavailable(error.to_string()))? {
        Ok(document) => return Ok(document),
        Err(media) if claims_document || starts_document(&media.bytes) => media,
        Err(_) => return Err(unreadable),
    };
    if media.cut {
        return Err(ConvertError::TooLarge(format!("it is {}", media.describe())));
    }
    child::run::<Option<Document>>(Conversion::Document, &media.bytes).await?.ok_or(unreadable)
}

pub async fn to_picture(bytes: &[u8]) -> Result<Picture, ConvertError> {
    child::run(Conversion::Picture, bytes).await
}

pub fn is_html_name(name: &str) -> bool {
    matches!(&*extension(name), "html" | "htm")
}

fn extension(name: &str) -> String {
    Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn of_text(media: &Media, is_html: bool) -> Option<Document> {
    let text = media.text().filter(|_| !starts_document(&media.bytes))?;
    if is_html {
        // Against this base, only absolute links are kept.
        let page = WebPage::convert(&media.bytes, media.charset, None, &Url::parse("file:///").ok()?);
        let caveat =
            (media.cut || !page.whole).then(|| "The end of this page is missing: it is too large to read.".into());
        return Some(Document { title: page.title, caveat, ..Document::unpaged(page.text) });
    }
    // Cutting may have split the last character.
    let text = if media.cut { text.trim_end_matches('\u{fffd}') } else { &text };
    let caveat = text.contains(['\u{fffd}', '\0']).then(|| NOT_UTF_8.into());
    Some(Document { caveat, ..Document::unpaged(text.replace("\r\n", "\n").replace('\r', "\n")) })
}
