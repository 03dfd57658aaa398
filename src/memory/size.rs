//! Measuring and cutting text in tokens.

use std::borrow::Cow;

use crate::{domain::shorten, llm::estimate_tokens};

/// The estimate never puts more bytes than this in a token.
pub(super) const MOST_BYTES_A_TOKEN: usize = 4;
const LONGEST_WORD_BYTES: usize = 64;

/// What `text` takes as a message or a line, with its role or label.
pub(super) fn cost(text: &str) -> usize {
    estimate_tokens(text) + 4
}

/// The start of `text` that takes at most `tokens`. It ends inside a word or a number only if that is very long.
pub(super) fn start_within(text: &str, tokens: usize) -> &str {
    let mut kept = &text[..text.floor_char_boundary(tokens * MOST_BYTES_A_TOKEN)];
    while let size = estimate_tokens(kept)
        && size > tokens
    {
        kept = &kept[..kept.floor_char_boundary(kept.len() * tokens / size)];
    }
    let is_in_word = |c: char| c.is_numeric() || c.is_lowercase() || c.is_uppercase() || ".,-".contains(c);
    let whole_words = kept.trim_end_matches(is_in_word);
    let splits_word =
        text[kept.len()..].starts_with(is_in_word) && kept.len() - whole_words.len() <= LONGEST_WORD_BYTES;
    if splits_word && !whole_words.is_empty() { whole_words } else { kept }
}

/// Marks the ends of a passage at which its text goes on.
pub(super) fn with_ellipses(text: &str, has_more_before: bool, has_more_after: bool) -> String {
    let (before, after) = (if has_more_before { "… " } else { "" }, if has_more_after { " …" } else { "" });
    format!("{before}{}{after}", text.trim())
}

/// `text` in about `tokens`, with a note if that is not all of it.
pub(super) fn clip(text: &str, tokens: usize) -> Cow<'_, str> {
    shorten(text, start_within(text, tokens).len())
}
