//! Keeps text from models, tools and pages from acting on the terminal, and the terminal's modes in order.

use std::mem::MaybeUninit;

use libc::STDIN_FILENO;
use serde::Serialize;

/// Control characters, and the overrides that make text read in another order than it has.
fn acts(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` without control characters, line breaks and tabs aside. An escape sequence without its escape is text.
pub(super) fn inert(text: &str) -> String {
    text.replace(acts, "")
}

/// As [`inert`], for text whose width has to be known.
pub(super) fn printable(text: &str) -> String {
    inert(text).replace('\t', "    ")
}

/// Indented JSON that loses nothing: what [`inert`] would drop is escaped.
pub(super) fn inert_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut escaped = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if acts(c) { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    Ok(escaped)
}

/// The modes of the terminal on standard input, which are put back when this is dropped.
pub(super) struct Modes(libc::termios);

impl Modes {
    pub fn save() -> Option<Self> {
        let mut modes = MaybeUninit::uninit();
        // SAFETY: the pointer is to room for a `termios`, which is read only if the call has filled it.
        unsafe { (libc::tcgetattr(STDIN_FILENO, modes.as_mut_ptr()) == 0).then(|| Self(modes.assume_init())) }
    }

    pub fn without_echo() -> Option<Self> {
        Self::save().inspect(|Self(modes)| set_modes(&libc::termios { c_lflag: modes.c_lflag & !libc::ECHO, ..*modes }))
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        set_modes(&self.0);
    }
}

fn set_modes(modes: &libc::termios) {
    // SAFETY: the call only reads from the reference.
    unsafe { libc::tcsetattr(STDIN_FILENO, libc::TCSANOW, modes) };
}

/// Does nothing to a pipe.
pub(super) fn discard_typed_ahead() {
    // SAFETY: the call takes no pointers.
    unsafe { libc::tcflush(STDIN_FILENO, libc::TCIFLUSH) };
}
