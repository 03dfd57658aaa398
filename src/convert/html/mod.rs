//! An HTML page as the text that a model reads.

mod content;
mod markdown;
mod notation;
mod parse;
mod table;

use dom_query::Document;
use encoding_rs::{Encoding, UTF_8};
use url::Url;

pub use self::parse::parse;
use super::media::charset_of;
use crate::domain::headline;

/// A longer link is left out.
pub const MAX_URL_BYTES: usize = 4096;
const MAX_TEXT_BYTES: usize = 2 << 20;
/// A page with more text than this is not just a notice that it has moved.
pub const MAX_NOTICE_BYTES: usize = 1_000;
/// A later refresh is there to end a session or to update the page.
const MAX_REFRESH_SECS: f64 = 30.0;

#[derive(Default)]
pub struct WebPage {
    pub title: String,
    pub text: String,
    /// Whether the text reaches the end of what was given.
    pub whole: bool,
    /// Where the page sends a browser instead.
    pub moved_to: Option<Url>,
}

impl WebPage {
    /// `charset` and `refresh` come from the reply's headers, which outrank the page's `<meta>` elements.
    pub fn convert(bytes: &[u8], charset: Option<&'static Encoding>, refresh: Option<&str>, url: &Url) -> Self {
        let (document, whole) = parse(&charset.unwrap_or(UTF_8).decode(bytes).0);
        if let (None, Some(declared)) = (charset, declared_charset(&document).filter(|declared| *declared != UTF_8)) {
            return Self::convert(bytes, Some(declared), refresh, url);
        }
        let base = document.select_single("base[href]").attr("href").and_then(|base| url.join(&base).ok());
        let base = base.unwrap_or_else(|| url.clone());
        let title = headline(&document.select_single("title:not(svg *)").text(), 200);
        let meta = document.select_single("meta[http-equiv=refresh i]");
        let (meta_refresh, is_for_all) = (meta.attr("content"), !meta.is("noscript *"));
        let refresh = refresh.or(meta_refresh.as_deref()).and_then(|refresh| read_refresh(refresh, &base));

        let mut text = markdown::convert(&content::readable_html(&document), base);
        let whole = whole && text.len() <= MAX_TEXT_BYTES;
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        let is_move = |secs| secs <= MAX_REFRESH_SECS && text.len() < MAX_NOTICE_BYTES || secs == 0.0 && is_for_all;
        let moved_to = refresh.filter(|(secs, target)| is_move(*secs) && target != url).map(|(_, target)| target);
        Self { title, text, whole, moved_to }
    }
}

fn declared_charset(document: &Document) -> Option<&'static Encoding> {
    let metas = document.select("meta[charset], meta[http-equiv=content-type i]");
    let declared = metas.iter().find_map(|meta| match meta.attr("charset") {
        Some(label) => Encoding::for_label(label.as_bytes()),
        None => charset_of(&meta.attr("content")?),
    });
    // A page that could be read as ASCII this far is not UTF-16, whatever it says.
    declared.map(Encoding::output_encoding)
}

/// The delay and the target of a value such as `0; URL='/new'`.
fn read_refresh(value: &str, base: &Url) -> Option<(f64, Url)> {
    let (secs, rest) = value.trim().split_once([';', ',', ' '])?;
    let rest = rest.trim_start_matches([';', ',', ' ']);
    let named = rest.split_once('=').filter(|(key, _)| key.trim().eq_ignore_ascii_case("url"));
    let target = named.map_or(rest, |(_, target)| target).trim().trim_matches(['\'', '"']);
    let mut target = base.join(target).ok().filter(|url| url.scheme().starts_with("http") && !target.is_empty())?;
    target.set_fragment(None);
    Some((secs.parse().ok()?, target))
}

#[cfg(test)]
mod tests;
