//! A page's readable text as Markdown, in one pass: no scripts, menus or hidden parts, and only `<main>` if it has one.
//!
//! The reader is a model, so text is not escaped, and emphasis and pictures are dropped.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use html5ever::LocalName;
use url::Url;

use super::provenance::MAX_URL_BYTES;
use crate::{
    domain::headline,
    tools::{
        builtin::html::{self, Reader, Tag, attribute, has_class},
        outbound::charset_in,
    },
};

/// Deeper elements give only their text.
const MAX_DEPTH: usize = 200;
/// Relative links make the text longer than the page.
const MAX_TEXT_BYTES: usize = 2 << 20;
/// A shorter `<main>` is a shell, with the content elsewhere.
const MIN_MAIN_BYTES: usize = 100;

const VOID: &[&str] =
    &["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"];
const PARAGRAPHS: &[&str] =
    &["p", "div", "section", "article", "main", "header", "blockquote", "figure", "details", "dl", "hr", "form"];
const LINES: &[&str] = &["br", "dt", "dd", "caption", "figcaption", "summary", "address"];
const CLUTTER_TAGS: &[&str] = &["nav", "footer", "aside", "dialog", "button", "select", "textarea", "svg", "template"];
const CLUTTER_ROLES: &[&str] = &["navigation", "banner", "contentinfo", "complementary", "search", "dialog"];
const CLUTTER_CLASSES: &[&str] = &["navbar", "sidebar", "footer", "breadcrumbs", "cookie-banner", "advertisement"];

pub(super) struct Page {
    pub title: String,
    pub text: String,
    /// Whether the text reaches the end of what was given.
    pub whole: bool,
}

/// `charset` is the one in the `Content-Type` header, which outranks the page's own.
pub(super) fn convert(bytes: &[u8], charset: Option<&'static Encoding>, url: &Url) -> Page {
    let mut writer = Writer { base: Some(url.clone()), ..Writer::default() };
    let whole = html::read(&charset.unwrap_or(UTF_8).decode(bytes).0, &mut writer);
    if let (None, Some(declared)) = (charset, writer.charset.filter(|declared| *declared != UTF_8)) {
        return convert(bytes, Some(declared), url);
    }
    writer.close_to(0);
    let main = writer.main.filter(|main| main.len() >= MIN_MAIN_BYTES).unwrap_or(0..writer.text.len());
    let whole = whole && main.end < MAX_TEXT_BYTES;
    Page { title: headline(&writer.title, 200), text: writer.text[main].trim().to_owned(), whole }
}

#[derive(Default)]
struct Writer {
    text: String,
    title: String,
    base: Option<Url>,
    charset: Option<&'static Encoding>,
    main: Option<Range<usize>>,
    open: Vec<(LocalName, Part)>,
    /// What must come before the next word. Nothing is written for an element that turns out to be empty.
    gap: Gap,
    marker: String,
    link: Option<Link>,
    skipping: bool,
    verbatim: bool,
    /// The cells so far in the current table row, and the rows before it.
    cells: usize,
    rows: usize,
}

#[derive(Default, Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Line,
    Paragraph,
}

struct Link {
    url: Url,
    has_text: bool,
}

/// What an open element means for the text.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Plain(Gap),
    Clutter,
    Title,
    Main { start: usize },
    Link,
    List { next_number: Option<u32> },
    Code,
    CodeBlock,
    Row,
    Cell,
}

impl Reader for Writer {
    fn open(&mut self, tag: &Tag) {
        let name = &*tag.name;
        self.close_implied_by(name);
        if VOID.contains(&name) || tag.self_closing {
            self.note(tag);
        } else if self.open.len() < MAX_DEPTH {
            let part = if self.skipping { Part::Plain(Gap::None) } else { self.begin(tag) };
            self.open.push((tag.name.clone(), part));
        } else {
            self.separate(gap_around(name));
        }
    }

    fn close(&mut self, name: &str) {
        if let Some(depth) = self.open.iter().rposition(|(open, _)| &**open == name) {
            self.close_to(depth);
        }
    }

    fn text(&mut self, text: &str) {
        if self.skipping || self.text.len() >= MAX_TEXT_BYTES {
            return;
        }
        if matches!(self.open.last(), Some((_, Part::Title))) {
            return self.title.push_str(text);
        }
        if self.verbatim {
            return self.text.push_str(text);
        }
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.separate(Gap::Space);
            }
            if !word.is_empty() {
                self.write(word);
            }
        }
    }
}

impl Writer {
    /// For elements without content.
    fn note(&mut self, tag: &Tag) {
        match &*tag.name {
            "base" => self.base = self.target(tag).or(self.base.take()),
            "meta" => {
                let label = attribute(tag, "charset").and_then(|label| Encoding::for_label(label.as_bytes()));
                let header = attribute(tag, "http-equiv").and(attribute(tag, "content")).and_then(charset_in);
                self.charset = self.charset.or(label).or(header).map(Encoding::output_encoding);
            }
            _ if self.skipping => {}
            "br" if self.verbatim => self.text.push('\n'),
            name => self.separate(gap_around(name)),
        }
    }

    fn begin(&mut self, tag: &Tag) -> Part {
        if is_clutter(tag) {
            self.skipping = true;
            return Part::Clutter;
        }
        if self.verbatim {
            return Part::Plain(Gap::None);
        }
        let name = &*tag.name;
        self.separate(gap_around(name));
        match name {
            _ if name == "main" || attribute(tag, "role") == Some("main") => {
                return Part::Main { start: self.text.len() };
            }
            "title" => return Part::Title,
            "ul" | "ol" => {
                let first = attribute(tag, "start").and_then(|start| start.parse().ok()).unwrap_or(1);
                return Part::List { next_number: (name == "ol").then_some(first) };
            }
            "a" if !attribute(tag, "href").is_some_and(|href| href.starts_with('#')) => {
                self.end_link();
                self.link = self.target(tag).map(|url| Link { url, has_text: false });
                return Part::Link;
            }
            "pre" => {
                self.write("```\n");
                self.verbatim = true;
                return Part::CodeBlock;
            }
            "code" => {
                self.write("`");
                return Part::Code;
            }
            "tr" => {
                self.cells = 0;
                self.separate(Gap::Line);
                return Part::Row;
            }
            "td" | "th" => {
                self.write("|");
                (self.cells, self.gap) = (self.cells + 1, Gap::Space);
                return Part::Cell;
            }
            "table" => self.rows = 0,
            "li" => self.marker = self.bullet(),
            "blockquote" => self.marker = "> ".into(),
            // Or 10<sup>3</sup> would read as 103.
            "sup" => self.marker.push('^'),
            _ => {
                if let Some(level) = heading_level(name) {
                    self.marker = "#".repeat(level) + " ";
                }
            }
        }
        Part::Plain(gap_around(name))
    }

    fn end(&mut self, name: &str, part: Part) {
        match part {
            Part::Plain(gap) => {
                if gap > Gap::None || name == "sup" {
                    self.marker.clear();
                }
                self.separate(gap);
            }
            Part::Clutter => self.skipping = false,
            Part::Title => {}
            Part::Main { start } => {
                self.main = Some(self.main.as_ref().map_or(start, |main| main.start.min(start))..self.text.len());
                self.separate(Gap::Paragraph);
            }
            Part::Link => self.end_link(),
            Part::List { .. } => self.separate(Gap::Line),
            Part::Code => self.text.push('`'),
            Part::CodeBlock => {
                self.text.push_str(if self.text.ends_with('\n') { "```" } else { "\n```" });
                (self.verbatim, self.gap) = (false, Gap::Paragraph);
            }
            Part::Cell => self.separate(Gap::Space),
            Part::Row if self.cells == 0 => {}
            Part::Row => {
                self.write("|");
                if self.rows == 0 {
                    self.text.push_str(&format!("\n|{}", "---|".repeat(self.cells)));
                }
                (self.rows, self.cells, self.gap) = (self.rows + 1, 0, Gap::Line);
            }
        }
    }

    fn close_to(&mut self, depth: usize) {
        while self.open.len() > depth
            && let Some((name, part)) = self.open.pop()
        {
            self.end(&name, part);
        }
    }

    /// HTML lets some end tags be left out.
    fn close_implied_by(&mut self, name: &str) {
        let ended: &[&str] = match name {
            "li" => &["p", "li"],
            "dt" | "dd" => &["p", "dt", "dd"],
            "td" | "th" => &["p", "td", "th"],
            "tr" => &["p", "td", "th", "tr"],
            _ if gap_around(name) == Gap::Paragraph => &["p"],
            _ => return,
        };
        let kept = self.open.iter().rposition(|(open, _)| !ended.contains(&&**open));
        self.close_to(kept.map_or(0, |last| last + 1));
    }

    /// A link and a table row each stay on one line.
    fn separate(&mut self, gap: Gap) {
        let in_line = self.cells > 0 || self.link.as_ref().is_some_and(|link| link.has_text);
        self.gap = self.gap.max(if in_line { gap.min(Gap::Space) } else { gap });
    }

    fn write(&mut self, word: &str) {
        self.text.push_str(["", " ", "\n", "\n\n"][std::mem::take(&mut self.gap) as usize]);
        self.text.push_str(&std::mem::take(&mut self.marker));
        if let Some(link) = self.link.as_mut().filter(|link| !link.has_text) {
            link.has_text = true;
            self.text.push('[');
        }
        self.text.push_str(word);
    }

    fn end_link(&mut self) {
        if let Some(link) = self.link.take().filter(|link| link.has_text && self.text.len() < MAX_TEXT_BYTES) {
            self.text.push_str(&format!("]({})", link.url));
        }
    }

    fn bullet(&mut self) -> String {
        let mut lists = self.open.iter_mut().rev().filter_map(|(_, part)| match part {
            Part::List { next_number } => Some(next_number),
            _ => None,
        });
        let number = lists.next().and_then(|next| next.replace(next.as_ref()?.saturating_add(1)));
        let indent = "  ".repeat(lists.take(6).count());
        number.map_or_else(|| format!("{indent}- "), |number| format!("{indent}{number}. "))
    }

    fn target(&self, tag: &Tag) -> Option<Url> {
        let url = self.base.as_ref()?.join(attribute(tag, "href")?).ok()?;
        (matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES).then_some(url)
    }
}

fn heading_level(name: &str) -> Option<usize> {
    name.strip_prefix('h')?.parse().ok().filter(|level| (1..=6).contains(level))
}

fn gap_around(name: &str) -> Gap {
    match name {
        "table" | "pre" => Gap::Paragraph,
        "ul" | "ol" | "li" => Gap::Line,
        _ if PARAGRAPHS.contains(&name) || heading_level(name).is_some() => Gap::Paragraph,
        _ if LINES.contains(&name) => Gap::Line,
        _ => Gap::None,
    }
}

fn is_clutter(tag: &Tag) -> bool {
    let style = attribute(tag, "style").unwrap_or_default().replace(' ', "");
    let hidden = attribute(tag, "hidden").is_some_and(|until| until != "until-found")
        || style.contains("display:none")
        || style.contains("visibility:hidden");
    // A page's outermost elements are often hidden until a script runs, or carry the classes of its layout.
    !matches!(&*tag.name, "html" | "body" | "main")
        && (hidden
            || CLUTTER_TAGS.contains(&&*tag.name)
            || attribute(tag, "role").is_some_and(|role| CLUTTER_ROLES.contains(&role))
            || has_class(tag, CLUTTER_CLASSES))
}

#[cfg(test)]
mod tests;
