//! Markdown code fences around what a model was asked to write bare.

pub struct Block<'t> {
    pub body: &'t str,
    /// What follows the closing fence.
    pub rest: &'t str,
}

/// What follows the opening fence and its language, if `text` starts with one.
pub fn opened(text: &str) -> Option<&str> {
    let inside = text.strip_prefix("```")?.trim_start_matches('`');
    let after_language = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let is_language = after_language.trim_start_matches(' ').starts_with(['\r', '\n', '{']);
    Some(if is_language { after_language } else { inside })
}

/// The fenced block at the start of `text`, if it is closed.
pub fn block(text: &str) -> Option<Block<'_>> {
    let inside = opened(text)?;
    let fence = &text[..text.len() - text.trim_start_matches('`').len()];
    // Backticks in the middle of a line belong to the block.
    let ends_line =
        |at: &usize| inside[at + fence.len()..].trim_start_matches(' ').chars().next().is_none_or(|c| c < ' ');
    let end = inside.match_indices(fence).map(|(at, _)| at).find(ends_line)?;
    Some(Block { body: inside[..end].trim(), rest: &inside[end + fence.len()..] })
}

/// `text` without a last line that closes a fence which was opened before `text` began.
pub fn without_stray_end(text: &str) -> &str {
    let text = text.trim();
    match text.strip_suffix("```") {
        Some(before) if text.matches("```").count() % 2 == 1 => before.trim_end(),
        _ => text,
    }
}
