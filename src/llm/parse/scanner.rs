//! Sorts a reply's text, as it arrives, into answer text and a held tail that may be calls.
//!
//! Every decision waits for the bytes that it depends on, so the outcome is the same however the stream is cut.

use std::sync::Arc;

use super::{
    fence::OpenFences,
    label::{self, Label, Lookahead, Undecided},
    leaked, steps,
};
use crate::{domain::ToolSpec, llm::Listener};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScanState {
    /// Nothing but space so far.
    Opening,
    /// Answer text without a label, which protocol text may still follow.
    Prose,
    /// Answer text after its label, in which labels mean nothing.
    Answer,
    /// Protocol text that may yet lead to an answer.
    Steps,
    /// The rest is read when the reply has ended.
    Held(Tail),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tail {
    Steps,
    Whole,
    /// In a sentence, or after a colon, tags that prose follows are an example.
    Tagged {
        may_be_example: bool,
    },
}

pub struct Scanner<'a> {
    pub tools: &'a [Arc<ToolSpec>],
    pub listener: &'a dyn Listener,
    pub text_protocol: bool,
    pub state: ScanState,
    raw: String,
    /// `raw` has been looked at up to here.
    at: usize,
    /// Where the text begins that is neither shown nor dealt with.
    pending: usize,
    /// Whether `pending..at` is more than space, so that a long run of space is not trimmed again and again.
    has_unshown_text: bool,
    /// Where the text after the leading space begins.
    start: usize,
    /// The start of the last line whose label has been looked for.
    labelled: Option<usize>,
    /// Where the current line begins.
    line: usize,
    fences: OpenFences,
    /// The length of the run of backticks that opened the inline code that we are in, or 0.
    inline_code: usize,
    /// The text that `listener` has been given since its last reset.
    pub shown: String,
}

impl<'a> Scanner<'a> {
    pub fn new(tools: &'a [Arc<ToolSpec>], text_protocol: bool, listener: &'a dyn Listener) -> Self {
        Self {
            tools,
            listener,
            text_protocol,
            state: ScanState::Opening,
            raw: String::new(),
            at: 0,
            pending: 0,
            has_unshown_text: false,
            start: 0,
            labelled: None,
            line: 0,
            fences: OpenFences::default(),
            inline_code: 0,
            shown: String::new(),
        }
    }

    pub fn push(&mut self, piece: &str, ended: bool) {
        self.raw.push_str(piece);
        while self.at < self.raw.len() && !matches!(self.state, ScanState::Held(_)) && self.advance(ended).is_ok() {}
        self.show_pending();
    }

    /// What has been neither shown nor reported.
    pub fn tail(&self) -> &str {
        &self.raw[self.pending..]
    }

    pub fn reset(&mut self) {
        if !self.shown.is_empty() {
            self.shown.clear();
            self.listener.reset();
        }
    }

    pub fn think(&self, text: &str) {
        if !text.trim().is_empty() {
            self.listener.thought(text.trim());
        }
    }

    /// Shows `text` with all its space.
    pub fn show_exactly(&mut self, text: &str) {
        if !text.is_empty() {
            self.shown.push_str(text);
            self.listener.text(text);
        }
    }

    pub fn show(&mut self, text: &str) {
        let margin = if self.text_protocol { "" } else { &self.raw[..self.start] };
        show(margin, text, &mut self.shown, self.listener);
    }

    /// Ends an answer. Space around protocol text is only framing, but a native reply stays as written.
    pub fn show_last_space(&mut self) {
        let space = &self.raw[self.raw.trim_end().len()..];
        if !self.text_protocol && !space.is_empty() {
            self.shown.push_str(space);
            self.listener.text(space);
        }
    }

    fn show_pending(&mut self) {
        if matches!(self.state, ScanState::Prose | ScanState::Answer) && self.has_unshown_text {
            let margin = if self.text_protocol { "" } else { &self.raw[..self.start] };
            self.pending += show(margin, &self.raw[self.pending..self.at], &mut self.shown, self.listener);
            self.has_unshown_text = false;
        }
    }

    fn pass(&mut self, len: usize) {
        let passed = &self.raw[self.at..self.at + len];
        self.has_unshown_text |= !passed.trim_start().is_empty();
        self.at += len;
    }

    fn hold(&mut self, state: ScanState) {
        self.show_pending();
        self.state = state;
    }

    fn advance(&mut self, ended: bool) -> Result<(), Undecided> {
        if self.state == ScanState::Opening {
            return self.open(ended);
        }
        let reads_labels = self.state == ScanState::Steps || self.state == ScanState::Prose && self.fences.is_empty();
        if self.at == self.line && reads_labels && self.text_protocol && self.labelled != Some(self.at) {
            let found = label::ahead(Lookahead::new(&self.raw[self.at..], ended))?;
            self.labelled = Some(self.at);
            if let Some(found) = found {
                self.on_label(found);
            }
            return Ok(());
        }
        let rest = &self.raw[self.at..];
        match rest.as_bytes()[0] {
            b'\n' => {
                self.fences.read_line(&self.raw[self.line..self.at]);
                self.at += 1;
                (self.line, self.inline_code) = (self.at, 0);
            }
            b'`' => self.on_backticks(ended)?,
            b'<' | b'[' => self.on_bracket(ended)?,
            _ => self.pass(rest.bytes().position(|byte| b"\n`<[".contains(&byte)).unwrap_or(rest.len())),
        }
        Ok(())
    }

    /// Decides what kind of reply this is, from its first characters.
    fn open(&mut self, ended: bool) -> Result<(), Undecided> {
        self.at = self.raw.len()
            - self.raw[self.at..].trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').len();
        (self.start, self.line, self.pending) = (self.at, self.at, self.at);
        let text = Lookahead::new(&self.raw[self.at..], ended);
        let fenced = match text.after("```")? {
            Some(fence) => Some(fence.skip(|c| c.is_ascii_alphanumeric() || c == '_')?.skip(char::is_whitespace)?),
            None => None,
        };
        let inside = fenced.unwrap_or(text);
        let label = if self.text_protocol { label::ahead(inside)? } else { None };
        self.state = match label {
            Some(_) if fenced.is_some() => ScanState::Held(Tail::Steps),
            Some(_) => ScanState::Steps,
            None if !self.tools.is_empty() && leaked::may_be_whole(inside, self.tools)? => ScanState::Held(Tail::Whole),
            None => ScanState::Prose,
        };
        Ok(())
    }

    fn on_label(&mut self, found: label::Labelled) {
        match (self.state, found.label) {
            (ScanState::Prose, Label::Thought | Label::Action) => self.hold(ScanState::Steps),
            (ScanState::Prose, Label::FinalAnswer) | (ScanState::Steps, Label::FinalAnswer | Label::Answer) => {
                self.hold(ScanState::Held(Tail::Steps));
                let text = self.raw[self.pending..self.at + found.len].trim_start();
                let steps = steps::read(text, self.shown.is_empty(), self.tools);
                if steps.answer.is_some() && !found.open_emphasis {
                    self.think(&self.shown);
                    self.reset();
                    steps.thoughts.iter().for_each(|thought| self.think(thought));
                    self.at += found.len;
                    (self.state, self.pending, self.has_unshown_text) = (ScanState::Answer, self.at, false);
                    self.fences = OpenFences::default();
                }
            }
            _ => {}
        }
    }

    fn on_backticks(&mut self, ended: bool) -> Result<(), Undecided> {
        let text = Lookahead::new(&self.raw[self.at..], ended);
        let run = text.text.len() - text.skip(|c| c == '`')?.text.len();
        self.inline_code = match self.inline_code {
            0 => run,
            open if open == run => 0,
            open => open,
        };
        self.pass(run);
        Ok(())
    }

    /// Holds the rest of the reply if a tagged call starts here.
    fn on_bracket(&mut self, ended: bool) -> Result<(), Undecided> {
        let (before, line) = (&self.raw[self.start..self.at], &self.raw[self.line..self.at]);
        let last = line.trim_end_matches([' ', '\t']).chars().next_back();
        let is_code = !self.fences.is_empty() || self.inline_code > 0 || line.starts_with("    ");
        // A tag that is spoken of has a space or a quote before it, in the middle of a sentence.
        let follows_text = line.ends_with(char::is_alphanumeric) || last.is_some_and(|c| ".!?:)。！？：".contains(c));
        let may_start = last.is_none() || follows_text && self.state != ScanState::Steps;
        if may_start
            && !is_code
            && !self.tools.is_empty()
            && leaked::starts_tagged(Lookahead::new(&self.raw[self.at..], ended))?
        {
            let may_be_example = last.is_some() || before.trim_end().ends_with([':', '：']);
            if self.state == ScanState::Steps {
                self.pending = self.at;
            }
            self.hold(ScanState::Held(Tail::Tagged { may_be_example }));
        }
        self.pass(1);
        Ok(())
    }
}

/// Returns how much of `text` is dealt with. Space at its end waits for what follows, and `margin` opens the answer.
fn show(margin: &str, text: &str, shown: &mut String, listener: &dyn Listener) -> usize {
    let settled = text.trim_end();
    let piece = if shown.is_empty() { settled.trim_start() } else { settled };
    if !piece.is_empty() {
        if shown.is_empty() && !margin.is_empty() {
            shown.push_str(margin);
            listener.text(margin);
        }
        shown.push_str(piece);
        listener.text(piece);
    }
    settled.len()
}
