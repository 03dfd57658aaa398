//! HTML as a flat run of tags and text.
//!
//! No tree is built: the standard's tree construction takes time that grows with the square of a page's depth.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

pub(super) use html5ever::tokenizer::Tag;
use html5ever::tokenizer::{BufferQueue, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer, states::RawKind};

use crate::tools::ToolError;

/// The most time spent inside tags of several kilobytes. The tokenizer compares a tag's attributes pairwise.
const MAX_STALL: Duration = Duration::from_secs(1);

pub(super) trait Reader {
    fn open(&mut self, tag: &Tag);
    fn close(&mut self, name: &str);
    /// With entities decoded. The text of scripts and styles is left out.
    fn text(&mut self, text: &str);
}

/// Whether all of `html` was read. Call it through [`off_runtime`].
pub(super) fn read(html: &str, reader: &mut impl Reader) -> bool {
    let sink = Sink { reader: RefCell::new(reader), in_code: Cell::new(false), advanced: Cell::new(false) };
    let (tokenizer, queue) = (Tokenizer::new(sink, Default::default()), BufferQueue::default());
    let (mut rest, mut stalled) = (html, Duration::ZERO);
    while !rest.is_empty() && stalled < MAX_STALL {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(4096));
        let started = Instant::now();
        queue.push_back(piece.into());
        // The sink never pauses the tokenizer, so there is nothing to resume.
        let _ = tokenizer.feed(&queue);
        if !tokenizer.sink.advanced.take() {
            stalled += started.elapsed();
        }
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

struct Sink<'a, R> {
    reader: RefCell<&'a mut R>,
    in_code: Cell<bool>,
    /// Whether a token has come since this was last taken.
    advanced: Cell<bool>,
}

impl<R: Reader> TokenSink for Sink<'_, R> {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        let mut reader = self.reader.borrow_mut();
        self.advanced.update(|advanced| advanced || !matches!(token, Token::ParseError(_)));
        match token {
            Token::CharacterTokens(text) if !self.in_code.get() => reader.text(&text),
            Token::TagToken(tag) if tag.kind == TagKind::EndTag => {
                self.in_code.set(false);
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
                self.in_code.set(raw != RawKind::Rcdata);
                return TokenSinkResult::RawData(raw);
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}
