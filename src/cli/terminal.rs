//! Keeps text from models, tools and pages from acting on the terminal.

/// `text` without control characters, line breaks and tabs aside. An escape sequence without its escape is text.
pub(super) fn inert(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}
