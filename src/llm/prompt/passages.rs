//! The content of a user's message or a tool's result, divided into what must stay whole and what may be shortened.

use std::borrow::Cow;

use crate::domain::{Content, FileRef, headline};

const MAX_LABEL_CHARS: usize = 100;

/// Pieces of content that are sent one after the other. Converting from text or [`Content`] gives one that stays whole.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Passages(Vec<PassageItem>);

#[derive(Debug, Clone, PartialEq)]
struct PassageItem {
    content: Content,
    is_quoted: bool,
}

impl Passages {
    /// Evidence, such as a tool's output. It is shortened to fit the window of the provider that is asked.
    pub fn quoted(content: impl Into<Content>) -> Self {
        Self(vec![PassageItem { content: content.into(), is_quoted: true }])
    }

    /// `items`, with `separator` between them.
    pub fn join(items: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        let separated = items.into_iter().flat_map(|item| [Self::from(separator), item]).skip(1);
        Self(separated.flat_map(|item| item.0).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|passage| passage.content.text().is_empty() && !passage.content.has_files())
    }

    pub fn text(&self) -> Cow<'_, str> {
        match &self.0[..] {
            [only] => Cow::Borrowed(only.content.text()),
            all => all.iter().map(|passage| &**passage.content.text()).collect(),
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.0.iter().flat_map(|passage| passage.content.files())
    }

    /// The text, and a line for each file.
    pub(in crate::llm) fn text_naming_files(&self) -> Cow<'_, str> {
        self.text_explaining_files(|_| None)
    }

    /// The same, where `why_hidden` may give a sentence on why the model is not shown a file.
    pub(in crate::llm) fn text_explaining_files<'a>(
        &self,
        mut why_hidden: impl FnMut(&FileRef) -> Option<&'a str>,
    ) -> Cow<'_, str> {
        let mut text = self.text();
        for file in self.files() {
            let [name, media_type] = [&file.name, &file.media_type].map(|label| headline(label, MAX_LABEL_CHARS));
            let line_break = if text.is_empty() { "" } else { "\n" };
            text.to_mut().push_str(&match why_hidden(file) {
                Some(why) => format!("{line_break}[Attached, not shown: {name} ({media_type}). {why}]"),
                None => format!("{line_break}[Attached: {name} ({media_type})]"),
            });
        }
        text
    }

    pub(super) fn has_quotes(&self) -> bool {
        self.0.iter().any(|passage| passage.is_quoted)
    }

    pub(super) fn quotes_mut(&mut self) -> impl Iterator<Item = &mut Content> {
        self.0.iter_mut().filter(|passage| passage.is_quoted).map(|passage| &mut passage.content)
    }
}

impl<T: Into<Content>> From<T> for Passages {
    fn from(content: T) -> Self {
        Self(vec![PassageItem { content: content.into(), is_quoted: false }])
    }
}
