//! Reads a reply under guided planning: an object with `found` perhaps, `missing`, and then `steps` or `answer`.

use serde_json::{Value, json};

use super::{RawCall, json::string};

/// The answer's key is looked for only this far, so that a long reply of calls is not searched again and again.
const MAX_OPENING_BYTES: usize = 2000;

/// Takes what an answer says that it has found and what is missing, and says whether it is in doubt.
pub type DoubtCheck<'a> = &'a (dyn Fn(&str, &str) -> bool + Sync);

/// Finds the answer's text in a reply that is still arriving.
#[derive(Default)]
pub struct GuidedReply {
    pub raw: String,
    /// Once the answer has begun: where its next character is in `raw`.
    unread: Option<usize>,
}

impl GuidedReply {
    /// Takes the next piece of the reply, and gives what it adds to the answer, unless that is in doubt.
    pub fn push(&mut self, piece: &str, is_in_doubt: DoubtCheck) -> String {
        self.raw.push_str(piece);
        self.unread = self.unread.or_else(|| answer_start(&self.raw, is_in_doubt));
        let Some(unread) = &mut self.unread else { return String::new() };
        let mut text = String::new();
        while let Some((decoded, length)) = next_char(&self.raw[*unread..]) {
            text.push(decoded);
            *unread += length;
        }
        text
    }

    /// Whether all of the answer has been given out.
    pub fn has_answered(&self) -> bool {
        self.unread.is_some_and(|unread| self.raw[unread..].starts_with('"'))
    }
}

/// The calls of a whole reply.
pub fn calls(reply: &Value) -> Vec<RawCall> {
    let call = |step: &Value| {
        let arguments = step.get("arguments").unwrap_or(&json!({})).to_string();
        Some(RawCall { id: String::new(), name: step["tool"].as_str()?.into(), arguments })
    };
    reply["steps"].as_array().into_iter().flatten().filter_map(call).collect()
}

fn answer_start(raw: &str, is_in_doubt: DoubtCheck) -> Option<usize> {
    let opening = &raw[..raw.floor_char_boundary(MAX_OPENING_BYTES)];
    let members = after(opening, &["{"])?;
    let (found, members) = member(members, "\"found\"").unwrap_or((String::new(), members));
    let (missing, rest) = member(members, "\"missing\"")?;
    let answer = after(rest, &["\"answer\"", ":", "\""])?;
    (!is_in_doubt(&found, &missing)).then_some(opening.len() - answer.len())
}

/// The string under `key` at the start of `text`, and what follows its comma.
fn member<'t>(text: &'t str, key: &str) -> Option<(String, &'t str)> {
    let (value, rest) = string::read(after(text, &[key, ":"])?.trim_start()).ok()?;
    Some((value, after(rest, &[","])?))
}

fn after<'t>(text: &'t str, tokens: &[&str]) -> Option<&'t str> {
    tokens.iter().try_fold(text, |rest, token| rest.trim_start().strip_prefix(token))
}

/// The next character of a JSON string and its length in `text`. `None` at its end, or in an unfinished escape.
fn next_char(text: &str) -> Option<(char, usize)> {
    match text.chars().next()? {
        '"' => None,
        // An escape is one character, or four digits, or those twice for a surrogate pair.
        '\\' => [2, 6, 12].into_iter().find_map(|length| {
            let decoded: String = serde_json::from_str(&format!("\"{}\"", text.get(..length)?)).ok()?;
            Some((decoded.chars().next()?, length))
        }),
        plain => Some((plain, plain.len_utf8())),
    }
}
