//! Markdown code fences: around what a model was asked to write bare, and around the examples in its answer.

/// The fences that are open after the lines so far, each as its mark and length.
#[derive(Default)]
pub struct OpenFences(Vec<(char, usize)>);

impl OpenFences {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Models nest fences of one length, so a fence that names a language always opens a block.
    pub fn read_line(&mut self, line: &str) {
        let line = line.trim();
        let Some(at) = line.starts_with("~~~").then_some(0).or_else(|| line.find("```")) else { return };
        let mark = char::from(line.as_bytes()[at]);
        let language = line[at..].trim_start_matches(mark);
        let len = line.len() - at - language.len();
        match self.0.last() {
            _ if language.contains(mark) => {}
            Some(&(open, open_len)) if open != mark || len < open_len => {}
            Some(_) if language.is_empty() => drop(self.0.pop()),
            Some(_) if at > 0 => {}
            _ => self.0.push((mark, len)),
        }
    }
}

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
