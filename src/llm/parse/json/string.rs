//! String literals, including those whose author forgot that JSON escapes backslashes and line breaks.

use std::fmt::Write;

use super::error::ParseError;
use crate::domain::json::replace_lone_surrogates;

pub fn opens(c: char) -> bool {
    matches!(c, '"' | '\'' | '“')
}

/// The string at the start of `text`, and what follows it.
pub fn read(text: &str) -> Result<(String, &str), ParseError> {
    for triple in ["\"\"\"", "'''"] {
        if let Some(inside) = text.strip_prefix(triple) {
            let first_close = inside.find(triple).ok_or(ParseError::CutOff)?;
            // The text itself may end in a quote.
            let rest = inside[first_close..].trim_start_matches(&triple[..1]);
            return Ok((inside[..inside.len() - rest.len() - triple.len()].to_owned(), rest));
        }
    }
    let mut chars = text.chars();
    let close = chars.next().map(|open| if open == '“' { '”' } else { open }).ok_or(ParseError::CutOff)?;
    let inside = chars.as_str();
    let mut careless = false;
    loop {
        match chars.next().ok_or(ParseError::CutOff)? {
            '\\' => {
                careless |= !is_escape(chars.as_str());
                chars.next();
            }
            c if c == close => break,
            _ => {}
        }
    }
    let body = &inside[..inside.len() - chars.as_str().len() - close.len_utf8()];
    let string = if body.contains('\\') { unescape(body, close, careless)? } else { body.to_owned() };
    Ok((string, chars.as_str()))
}

/// Whether a backslash before `after` is an escape in JSON or, for `'`, in Python.
fn is_escape(after: &str) -> bool {
    match after.as_bytes() {
        [b'u', digits @ ..] => digits.get(..4).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)),
        [next, ..] => b"\"'\\/bfnrt".contains(next),
        [] => false,
    }
}

/// Rewrites `body` as strict JSON and decodes that. A `careless` one has a backslash that is no escape,
/// as in `\sqrt`, which puts the others in doubt.
fn unescape(body: &str, delimiter: char, careless: bool) -> Result<String, ParseError> {
    let mut strict = String::from('"');
    // The quote that is open in the text itself, as in code.
    let mut inner = None;
    let mut chars = body.char_indices();
    while let Some((at, mut c)) = chars.next() {
        let before = &body[..at];
        if c == '\\' {
            let after = &body[at + 1..];
            let next = chars.next().ok_or(ParseError::Malformed)?.1;
            let escapes_inner_quote = next == '\'' && delimiter != '\'' && inner == Some('\'');
            if !is_escape(after) || escapes_inner_quote || careless && is_literal(before, after, inner.is_some()) {
                strict.push_str("\\\\");
                push_strict(&mut strict, next);
                continue;
            } else if !opens(next) {
                strict.extend([c, next]);
                continue;
            }
            c = next;
        }
        if inner == Some(c) || c == '\n' {
            inner = None;
        } else if inner.is_none() && matches!(c, '"' | '\'') && opens_inner(before, c) {
            inner = Some(c);
        }
        push_strict(&mut strict, c);
    }
    strict.push('"');
    serde_json::from_slice(&replace_lone_surrogates(strict.as_bytes())).map_err(|_| ParseError::Malformed)
}

fn push_strict(strict: &mut String, c: char) {
    match c {
        '"' | '\0'..' ' => write!(strict, "\\u{:04x}", u32::from(c)).expect("a String takes any text"),
        _ => strict.push(c),
    }
}

/// An apostrophe opens nothing, and the third of three quotes opens a string that may span lines.
fn opens_inner(before: &str, quote: char) -> bool {
    let before_prefix = before.strip_suffix(['r', 'f', 'b']).unwrap_or(before);
    !before_prefix.ends_with(|c: char| c.is_alphanumeric() || c == quote)
}

/// Whether what looks like an escape is rather the start of `\frac`, `\times` or `C:\new`.
fn is_literal(before: &str, after: &str, in_quotes: bool) -> bool {
    let in_path = matches!(before.as_bytes(), [drive, b':', ..] if drive.is_ascii_uppercase());
    let starts_word = after.as_bytes().get(1).is_some_and(u8::is_ascii_lowercase);
    let indents = before.is_empty() || ["\\n", "\\t", "\n"].iter().any(|space| before.ends_with(space));
    match after.as_bytes()[0] {
        b'b' | b'f' => true,
        b'n' => in_quotes || in_path,
        b'r' | b't' => in_quotes || in_path || starts_word && !indents,
        _ => false,
    }
}
