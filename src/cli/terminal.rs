//! Removes what a terminal would obey from the text of models, tools and pages, and restores the terminal's modes.

use std::io::stdin;

use rustix::termios::{LocalModes, OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr};
use serde::Serialize;

/// Control characters, and the overrides that make text read in another order than it has.
fn is_control(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` without control characters, line breaks and tabs aside. The rest of an escape sequence stays, as harmless text.
pub(super) fn inert(text: &str) -> String {
    text.replace(is_control, "")
}

/// As [`inert`], for text whose width has to be known.
pub(super) fn printable(text: &str) -> String {
    inert(text).replace('\t', "    ")
}

/// Indented JSON that loses nothing: what [`inert`] would drop is escaped.
pub(super) fn inert_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut escaped = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if is_control(c) { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    Ok(escaped)
}

/// The modes of the terminal on standard input, which are put back when this is dropped.
pub(super) struct Modes(Termios);

impl Modes {
    pub fn save() -> Option<Self> {
        tcgetattr(stdin()).ok().map(Self)
    }

    pub fn without_echo() -> Option<Self> {
        Self::save().inspect(|Self(saved)| {
            let mut modes = saved.clone();
            modes.local_modes -= LocalModes::ECHO;
            tcsetattr(stdin(), OptionalActions::Now, &modes).ok();
        })
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        tcsetattr(stdin(), OptionalActions::Now, &self.0).ok();
    }
}

/// Does nothing to a pipe.
pub(super) fn discard_typed_ahead() {
    tcflush(stdin(), QueueSelector::IFlush).ok();
}
