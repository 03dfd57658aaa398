//! HTML as a flat run of tags and text.
//!
//! No tree is built: the standard's tree construction takes time that grows with the square of a page's depth.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

pub(super) use html5ever::tokenizer::Tag;
use html5ever::tokenizer::{BufferQueue, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer, states::RawKind};

use super::ToolError;

/// Only a tag with many thousands of attributes, which the tokenizer compares pairwise, comes near this.
const TIME_LIMIT: Duration = Duration::from_secs(3);

pub(super) trait Reader {
    fn open(&mut self, tag: &Tag);
    fn close(&mut self, name: &str);
    /// With entities decoded. The text of scripts and styles is left out.
    fn text(&mut self, text: &str);
}

/// Whether all of `html` was read in time. Call it through [`off_runtime`].
pub(super) fn read(html: &str, reader: &mut impl Reader) -> bool {
    let tokenizer = Tokenizer::new(Sink(RefCell::new((reader, false))), Default::default());
    let (queue, started, mut rest) = (BufferQueue::default(), Instant::now(), html);
    while !rest.is_empty() && started.elapsed() < TIME_LIMIT {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(4096));
        queue.push_back(piece.into());
        // The sink never pauses the tokenizer, so there is nothing to resume.
        let _ = tokenizer.feed(&queue);
        rest = after;
    }
    tokenizer.end();
    rest.is_empty()
}

pub(super) async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, ToolError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| ToolError::Failed("The page could not be read.".into()))
}

pub(super) fn attribute<'a>(tag: &'a Tag, name: &str) -> Option<&'a str> {
    tag.attrs.iter().find(|attribute| &*attribute.name.local == name).map(|attribute| &*attribute.value)
}

pub(super) fn has_class(tag: &Tag, names: &[&str]) -> bool {
    attribute(tag, "class").is_some_and(|classes| classes.split_whitespace().any(|class| names.contains(&class)))
}

/// The reader, and whether the current text is code.
struct Sink<'a, R>(RefCell<(&'a mut R, bool)>);

impl<R: Reader> TokenSink for Sink<'_, R> {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        let (reader, in_code) = &mut *self.0.borrow_mut();
        match token {
            Token::CharacterTokens(text) if !*in_code => reader.text(&text),
            Token::TagToken(tag) if tag.kind == TagKind::EndTag => {
                *in_code = false;
                reader.close(&tag.name);
            }
            Token::TagToken(tag) => {
                reader.open(&tag);
                let raw = match &*tag.name {
                    _ if tag.self_closing => return TokenSinkResult::Continue,
                    "script" => RawKind::ScriptData,
                    "style" | "iframe" | "noembed" | "noframes" => RawKind::Rawtext,
                    "title" | "textarea" => RawKind::Rcdata,
                    _ => return TokenSinkResult::Continue,
                };
                *in_code = raw != RawKind::Rcdata;
                return TokenSinkResult::RawData(raw);
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}
