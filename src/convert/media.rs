//! Bytes with a declared type, and whether they are text.

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;

use crate::domain::headline;

/// PDF, a zip archive, the container of older and of encrypted Office files, and RTF.
const SIGNATURES: [&[u8]; 4] = [b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", br"{\rtf"];

pub struct Media {
    /// In lower case and without parameters; empty if none was declared.
    pub media_type: String,
    pub charset: Option<&'static Encoding>,
    pub bytes: Vec<u8>,
    /// Whether `bytes` are only the start of what was sent.
    pub cut: bool,
    /// Whether `bytes` are still in a content encoding that the client does not know.
    pub encoded: bool,
}

impl Media {
    pub fn new(content_type: &str, bytes: Vec<u8>) -> Self {
        // The type is read without its parameters, so that a malformed one costs only itself.
        let declared = content_type.split([';', ',']).next().and_then(|essence| essence.trim().parse::<Mime>().ok());
        let media_type = declared.map(|declared| declared.essence_str().to_owned()).unwrap_or_default();
        Self { media_type, charset: charset_of(content_type), bytes, cut: false, encoded: false }
    }

    /// By the declared charset, or else as UTF-8. `None` if the bytes are not text, whatever their type says.
    pub fn text(&self) -> Option<String> {
        let kind = &*self.media_type;
        let says_text = kind.is_empty() || kind.starts_with("text/") || kind.ends_with("json") || kind.ends_with("xml");
        let says_binary = ["image/", "audio/", "video/", "application/pdf"].iter().any(|it| kind.starts_with(it));
        if self.encoded || (says_binary && !says_text) {
            return None;
        }
        let (text, _, had_errors) = self.charset.unwrap_or(UTF_8).decode(&self.bytes);
        // Cutting may have split the last character.
        let malformed = had_errors && (!self.cut || text.chars().rev().skip(1).any(|c| c == '\u{fffd}'));
        // What is declared as text may have one of these flaws and still be read.
        let flaws = u8::from(malformed) + u8::from(text.contains('\0'));
        let is_binary = flaws > u8::from(says_text) || text.starts_with("%PDF-");
        (!is_binary).then(|| text.into_owned())
    }

    pub fn is_html(&self) -> bool {
        matches!(&*self.media_type, "text/html" | "application/xhtml+xml")
    }

    /// Such as `application/pdf, 5120 bytes`.
    pub fn describe(&self) -> String {
        let kind = if self.media_type.is_empty() { "data of no type".into() } else { headline(&self.media_type, 80) };
        let kind = if self.encoded { kind + " in an unknown Content-Encoding" } else { kind };
        format!("{kind}, {}{} bytes", if self.cut { "more than " } else { "" }, self.bytes.len())
    }
}

/// Whether a file that starts with these bytes may be a document that a library has to read.
pub fn starts_document(start: &[u8]) -> bool {
    SIGNATURES.iter().any(|signature| start.starts_with(signature))
}

pub(super) fn charset_of(content_type: &str) -> Option<&'static Encoding> {
    let charset = |parameter: &str| {
        let declared: Mime = format!("text/plain;{}", parameter.replace(' ', "")).parse().ok()?;
        Encoding::for_label(declared.get_param(mime::CHARSET)?.as_str().as_bytes())
    };
    content_type.split(';').find_map(charset)
}
