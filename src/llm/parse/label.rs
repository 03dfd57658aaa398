//! The text protocol's labels, recognised from the start of a line that may not have fully arrived.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Label {
    Thought,
    Action,
    Input,
    Observation,
    FinalAnswer,
    Answer,
}

const NAMES: [(&str, Label); 6] = [
    ("thought", Label::Thought),
    ("action input", Label::Input),
    ("action", Label::Action),
    ("observation", Label::Observation),
    ("final answer", Label::FinalAnswer),
    ("answer", Label::Answer),
];

/// No label or marker needs more bytes than this to be recognised, which bounds what is held back and read again.
pub const LOOKAHEAD: usize = 64;

/// Text that has not arrived yet would decide.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Undecided;

/// The start of the unread text, and whether more of it may arrive.
#[derive(Clone, Copy)]
pub struct Lookahead<'t> {
    pub text: &'t str,
    ended: bool,
}

impl<'t> Lookahead<'t> {
    pub fn new(text: &'t str, ended: bool) -> Self {
        Self { text: &text[..text.floor_char_boundary(LOOKAHEAD)], ended: ended || text.len() >= LOOKAHEAD }
    }

    /// What follows `word`, in any case, if the text starts with it.
    pub fn after(self, word: &str) -> Result<Option<Self>, Undecided> {
        let same = |(got, wanted): (u8, u8)| got.eq_ignore_ascii_case(&wanted) || (got, wanted) == (b'_', b' ');
        if !self.text.bytes().zip(word.bytes()).all(same) {
            return Ok(None);
        }
        match self.text.get(word.len()..) {
            Some(text) => Ok(Some(Self { text, ..self })),
            None if self.ended => Ok(None),
            None => Err(Undecided),
        }
    }

    pub fn after_any(self, words: &[&str]) -> Result<Option<Self>, Undecided> {
        words.iter().find_map(|word| self.after(word).transpose()).transpose()
    }

    /// Skips a run of characters, once its end is known.
    pub fn skip(self, skipped: impl Fn(char) -> bool) -> Result<Self, Undecided> {
        let text = self.text.trim_start_matches(skipped);
        if text.is_empty() && !self.ended { Err(Undecided) } else { Ok(Self { text, ..self }) }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Labelled {
    pub label: Label,
    /// In bytes, with the colon and any emphasis.
    pub len: usize,
    /// As in `**Answer: 4**`, where the emphasis ends after the text.
    pub open_emphasis: bool,
}

/// The label that `line` starts with: `Action:`, `**Action**:`, `### Action 2：` and so on.
pub fn ahead(line: Lookahead) -> Result<Option<Labelled>, Undecided> {
    let emphasis = |c| c == '*' || c == '_';
    let indented = line.skip(|c| matches!(c, ' ' | '\t' | '#'))?;
    let word = indented.skip(emphasis)?;
    let opened = &indented.text[..indented.text.len() - word.text.len()];
    for (name, label) in NAMES {
        let Some(named) = word.after(name)? else { continue };
        let colon = named.skip(|c| c == ' ' || c.is_ascii_digit() || emphasis(c))?;
        let Some(mut body) = colon.after_any(&[":", "："])? else { continue };
        let mut open_emphasis =
            !opened.is_empty() && !named.text[..named.text.len() - colon.text.len()].contains(opened);
        if open_emphasis && let Some(closed) = body.after(opened)? {
            (body, open_emphasis) = (closed, false);
        }
        return Ok(Some(Labelled { label, len: line.text.len() - body.text.len(), open_emphasis }));
    }
    Ok(None)
}

/// The label of a whole line.
pub fn of(line: &str) -> Option<Labelled> {
    ahead(Lookahead::new(line, true)).ok().flatten()
}
