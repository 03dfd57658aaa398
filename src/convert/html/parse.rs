//! Parses HTML into a tree, within limits.
//!
//! The standard's algorithm takes time that grows with the square of a page's depth, and copies unclosed formatting
//! elements into every later paragraph. So tags are filtered on their way from the tokenizer to the tree builder.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use dom_query::{Document, NodeId};
use html5ever::{
    tokenizer::{BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer},
    tree_builder::{Tracer, TreeBuilder, TreeBuilderOpts},
};

/// Deeper elements give only their text.
pub const MAX_DEPTH: usize = 150;
const MAX_ELEMENTS: usize = 200_000;
/// The most time spent inside tags of several kilobytes. The tokenizer compares a tag's attributes pairwise.
const MAX_STALL: Duration = Duration::from_secs(1);

/// These get the prefix `x-`, which makes them ordinary elements that no parser copies or merges.
const INLINE: &[&str] =
    &["a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "span", "strike", "strong", "tt", "u"];
/// What follows these is not markup.
const RAW_TEXT: &[&str] = &["iframe", "noembed", "noframes", "script", "style", "textarea", "title"];
#[rustfmt::skip]
const KEPT_ATTRIBUTES: &[&str] = &[
    "alt", "aria-label", "charset", "class", "colspan", "content", "hidden", "href", "http-equiv", "id", "role",
    "rowspan", "start", "style",
];

/// Also says whether all of `html` was read. This can take seconds, so call it off the async runtime.
pub fn parse(html: &str) -> (Document, bool) {
    let options = TreeBuilderOpts { scripting_enabled: false, ..Default::default() };
    let builder = TreeBuilder::new(Document::default(), options);
    let filter = TagFilter { builder, elements: Cell::new(0), advanced: Cell::new(false) };
    let (tokenizer, queue) = (Tokenizer::new(filter, Default::default()), BufferQueue::default());
    let (mut rest, mut stalled) = (html, Duration::ZERO);
    while !rest.is_empty() && stalled < MAX_STALL && tokenizer.sink.elements.get() < MAX_ELEMENTS {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(4096));
        let started = Instant::now();
        queue.push_back(piece.into());
        // The tokenizer pauses after each script, and at a declared charset.
        while !matches!(tokenizer.feed(&queue), html5ever::TokenizerResult::Done) {}
        if !tokenizer.sink.advanced.take() {
            stalled += started.elapsed();
        }
        rest = after;
    }
    tokenizer.end();
    (tokenizer.sink.builder.sink, rest.is_empty())
}

struct TagFilter {
    builder: TreeBuilder<NodeId, Document>,
    elements: Cell<usize>,
    /// Whether a token has come since this was last taken.
    advanced: Cell<bool>,
}

impl TagFilter {
    fn admits(&self, start: &Tag) -> bool {
        if RAW_TEXT.contains(&&*start.name) {
            // In HTML, XHTML's `<script/>` would swallow the rest of the page.
            return !start.self_closing;
        }
        let depth = OpenElements::default();
        self.builder.trace_handles(&depth);
        depth.0.get() < MAX_DEPTH
    }
}

impl TokenSink for TagFilter {
    type Handle = NodeId;

    fn process_token(&self, mut token: Token, line: u64) -> TokenSinkResult<NodeId> {
        self.advanced.update(|advanced| advanced || !matches!(token, Token::ParseError(_)));
        match &mut token {
            Token::ParseError(_) => return TokenSinkResult::Continue,
            Token::TagToken(tag) if tag.kind == TagKind::StartTag && !self.admits(tag) => {
                token = Token::CharacterTokens(" ".into());
            }
            Token::TagToken(tag) => {
                self.elements.update(|count| count + usize::from(tag.kind == TagKind::StartTag));
                tag.attrs.retain(|attribute| KEPT_ATTRIBUTES.contains(&&*attribute.name.local));
                if INLINE.contains(&&*tag.name) {
                    tag.name = format!("x-{}", tag.name).into();
                }
                // Links do not nest: a new one ends the one before it.
                if tag.kind == TagKind::StartTag && &*tag.name == "x-a" {
                    let end = Tag { kind: TagKind::EndTag, attrs: Vec::new(), ..tag.clone() };
                    let _ = self.builder.process_token(Token::TagToken(end), line);
                }
            }
            _ => {}
        }
        self.builder.process_token(token, line)
    }
}

#[derive(Default)]
struct OpenElements(Cell<usize>);

impl Tracer for OpenElements {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.update(|count| count + 1);
    }
}
