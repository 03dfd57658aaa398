//! Shortening text without splitting a character.

use std::borrow::Cow;

/// The first `max_bytes` of `text`, with a note of how much is missing if that is not all of it.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    let kept = text.floor_char_boundary(max_bytes);
    match text.len() - kept {
        0 => text.into(),
        missing => format!("{}\n[cut: {missing} more bytes not shown]", &text[..kept]).into(),
    }
}

/// The start of `text` as one line of at most `max_chars`, for titles and labels.
pub fn headline(text: &str, max_chars: usize) -> String {
    let mut chars = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The most that each may have of `total`, when those that need less leave their part to the others.
pub fn fair_share(needs: impl IntoIterator<Item = usize>, mut total: usize) -> usize {
    let mut needs: Vec<_> = needs.into_iter().collect();
    needs.sort_unstable();
    for (served, need) in needs.iter().enumerate() {
        match total / (needs.len() - served) {
            share if share < *need => return share,
            _ => total -= need,
        }
    }
    needs.last().copied().unwrap_or_default()
}
