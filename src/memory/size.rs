//! Measuring and cutting text in tokens.

use std::borrow::Cow;

use crate::{domain::shorten, llm::estimate_tokens};

/// No text is estimated at fewer tokens than this gives.
pub(super) const MOST_BYTES_A_TOKEN: usize = 4;

/// What `text` takes as a message or a line, with its role or label.
pub(super) fn cost(text: &str) -> usize {
    estimate_tokens(text) + 4
}

/// The start of `text` that takes at most `tokens`.
pub(super) fn start_within(text: &str, tokens: usize) -> &str {
    let mut kept = &text[..text.floor_char_boundary(tokens * MOST_BYTES_A_TOKEN)];
    loop {
        match estimate_tokens(kept) {
            size if size <= tokens => return kept,
            size => kept = &kept[..kept.floor_char_boundary(kept.len() * tokens / size)],
        }
    }
}

/// `text` in about `tokens`, with a note if that is not all of it.
pub(super) fn clip(text: &str, tokens: usize) -> Cow<'_, str> {
    shorten(text, start_within(text, tokens).len())
}
