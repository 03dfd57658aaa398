//! Sorts a reply, as it arrives, into reasoning, answer text and a held tail that may be calls.
//!
//! Every decision waits for the bytes that it depends on, so the outcome is the same however the stream is cut.

use std::sync::Arc;

use super::{
    Protocol,
    label::{self, Ahead, Label, Undecided},
    leaked, steps,
};
use crate::{domain::ToolSpec, llm::Listener};

const THINK: &[&str] = &["<think>", "<thinking>", "<reasoning>", "[THINK]"];
const END_THINK: &[&str] = &["</think>", "</thinking>", "</reasoning>", "[/THINK]"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Nothing but space and reasoning so far.
    Opening,
    Thinking,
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
    pub progress: &'a dyn Listener,
    protocol: Protocol,
    pub state: State,
    raw: String,
    /// `raw` has been looked at up to here.
    at: usize,
    /// Where the text begins that is neither shown nor dealt with.
    pending: usize,
    /// Whether `pending..at` is more than space, so that a long run of space is not trimmed again and again.
    has_unshown_text: bool,
    /// Where the text after the last reasoning begins.
    start: usize,
    /// The start of the last line whose label has been looked for.
    labelled: Option<usize>,
    /// The length of the run of backticks that opened the code that we are in, or 0.
    code: usize,
    /// The reply has had or spoken of `<think>`, so a `</think>` in its answer is no orphan.
    mentions_think: bool,
    has_reasoned: bool,
    /// The text that `progress` has been given since its last reset.
    pub shown: String,
}

impl<'a> Scanner<'a> {
    pub fn new(tools: &'a [Arc<ToolSpec>], protocol: Protocol, progress: &'a dyn Listener) -> Self {
        Self {
            tools,
            progress,
            protocol,
            state: State::Opening,
            raw: String::new(),
            at: 0,
            pending: 0,
            has_unshown_text: false,
            start: 0,
            labelled: None,
            code: 0,
            mentions_think: false,
            has_reasoned: false,
            shown: String::new(),
        }
    }

    pub fn push(&mut self, piece: &str, ended: bool) {
        self.raw.push_str(piece);
        while self.at < self.raw.len() && self.advance(ended).is_ok() {}
        self.show_pending();
    }

    /// What has been neither shown nor reported.
    pub fn tail(&self) -> &str {
        &self.raw[self.pending..]
    }

    pub fn reset(&mut self) {
        if !self.shown.is_empty() {
            self.shown.clear();
            self.progress.reset();
        }
    }

    pub fn think(&self, text: &str) {
        if !text.trim().is_empty() {
            self.progress.thought(text.trim());
        }
    }

    pub fn show(&mut self, text: &str) {
        let margin = if self.is_plain() { leading_space(&self.raw) } else { "" };
        show(margin, text, &mut self.shown, self.progress);
    }

    /// Ends an answer. Space around protocol text or reasoning is only framing, but a plain reply stays as written.
    pub fn show_last_space(&mut self) {
        let space = &self.raw[self.raw.trim_end().len()..];
        if self.is_plain() && !space.is_empty() {
            self.shown.push_str(space);
            self.progress.text(space);
        }
    }

    fn is_plain(&self) -> bool {
        self.protocol == Protocol::Native && !self.has_reasoned
    }

    fn show_pending(&mut self) {
        let pending = &self.raw[self.pending..self.at];
        if matches!(self.state, State::Prose | State::Answer) && self.has_unshown_text {
            let margin = if self.shown.is_empty() && self.is_plain() { leading_space(&self.raw) } else { "" };
            self.pending += show(margin, pending, &mut self.shown, self.progress);
            self.has_unshown_text = false;
        }
    }

    fn pass(&mut self, len: usize) {
        let passed = &self.raw[self.at..self.at + len];
        self.has_unshown_text |= !passed.trim_start().is_empty();
        self.at += len;
    }

    fn enter(&mut self, state: State, skipped: usize) {
        self.at += skipped;
        (self.state, self.pending, self.code, self.has_unshown_text) = (state, self.at, 0, false);
    }

    fn hold(&mut self, state: State) {
        self.show_pending();
        self.state = state;
    }

    fn advance(&mut self, ended: bool) -> Result<(), Undecided> {
        if self.state == State::Opening {
            return self.open(ended);
        }
        let line_start = self.at == self.start || self.raw.as_bytes()[self.at - 1] == b'\n';
        let reads_labels = self.state == State::Steps || self.state == State::Prose && self.code == 0;
        if line_start && reads_labels && self.protocol == Protocol::Text && self.labelled != Some(self.at) {
            let found = label::ahead(Ahead::new(&self.raw[self.at..], ended))?;
            self.labelled = Some(self.at);
            if let Some(found) = found {
                self.on_label(found);
            }
            return Ok(());
        }
        let rest = &self.raw[self.at..];
        match rest.as_bytes()[0] {
            b'\n' => {
                // Inline code ends with its line.
                self.code = if self.code < 3 { 0 } else { self.code };
                self.at += 1;
            }
            b'`' | b'~' => self.on_backticks(ended)?,
            b'<' | b'[' => self.on_bracket(ended)?,
            _ => self.pass(rest.bytes().position(|byte| b"\n`~<[".contains(&byte)).unwrap_or(rest.len())),
        }
        Ok(())
    }

    /// Decides what kind of reply this is, from its first characters.
    fn open(&mut self, ended: bool) -> Result<(), Undecided> {
        self.at = self.raw.len()
            - self.raw[self.at..].trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').len();
        (self.start, self.pending) = (self.at, self.at);
        let text = Ahead::new(&self.raw[self.at..], ended);
        let fenced = match text.after("```")? {
            Some(fence) => Some(fence.skip(|c| c.is_ascii_alphanumeric() || c == '_')?.skip(char::is_whitespace)?),
            None => None,
        };
        let inside = fenced.unwrap_or(text);
        let label = if self.protocol == Protocol::Text { label::ahead(inside)? } else { None };
        self.state = match label {
            Some(_) if fenced.is_some() => State::Held(Tail::Steps),
            Some(_) => State::Steps,
            None if !self.tools.is_empty() && leaked::may_be_whole(inside, self.tools)? => State::Held(Tail::Whole),
            None => State::Prose,
        };
        Ok(())
    }

    fn on_label(&mut self, found: label::Labelled) {
        match (self.state, found.label) {
            (State::Prose, Label::Thought | Label::Action) => self.hold(State::Steps),
            (State::Prose, Label::FinalAnswer) | (State::Steps, Label::FinalAnswer | Label::Answer) => {
                self.hold(State::Held(Tail::Steps));
                let steps = steps::read(
                    self.raw[self.pending..self.at + found.len].trim_start(),
                    self.shown.is_empty(),
                    self.tools,
                );
                if steps.answer.is_some() && !found.open_emphasis {
                    self.think(&self.shown);
                    self.reset();
                    steps.thoughts.iter().for_each(|thought| self.think(thought));
                    self.enter(State::Answer, found.len);
                }
            }
            _ => {}
        }
    }

    fn on_backticks(&mut self, ended: bool) -> Result<(), Undecided> {
        let text = Ahead::new(&self.raw[self.at..], ended);
        let mark = char::from(text.text.as_bytes()[0]);
        let run = text.text.len() - text.skip(|c| c == mark)?.text.len();
        if mark == '`' || run >= 3 {
            self.code = match self.code {
                0 => run,
                open if open == run || open >= 3 && run > open => 0,
                open => open,
            };
        }
        self.pass(run);
        Ok(())
    }

    fn on_bracket(&mut self, ended: bool) -> Result<(), Undecided> {
        let text = Ahead::new(&self.raw[self.at..], ended);
        let before = &self.raw[self.start..self.at];
        let last = before.trim_end_matches([' ', '\t']).chars().next_back();
        let line_start = last.is_none_or(|c| c == '\n');
        // A tag that is spoken of has a space or a quote before it.
        let attached = before.ends_with(|c: char| c.is_alphanumeric() || ends_sentence(Some(c)));
        let may_be_example = !line_start || before.trim_end().ends_with([':', '：']);
        let showing = matches!(self.state, State::Prose | State::Answer);
        let quoted = self.code > 0 && self.state != State::Thinking;

        if !quoted && let Some(after) = text.after_any(END_THINK)? {
            // Some chat templates write the opening tag themselves, so the reply has only the closing one.
            let orphan = last.is_none()
                || !self.mentions_think
                    && (line_start || showing && attached || (showing || attached) && ends_line(after)?);
            if self.state == State::Thinking || orphan {
                self.end_thought(text.text.len() - after.text.len());
                return Ok(());
            }
        } else if !quoted
            && showing
            && let Some(after) = text.after_any(THINK)?
        {
            if !may_be_example {
                let len = text.text.len() - after.text.len();
                self.show_pending();
                self.enter(State::Thinking, len);
                return Ok(());
            }
            self.mentions_think = true;
        } else if !quoted
            && (showing || self.state == State::Steps && line_start)
            && (last.is_none() || !self.tools.is_empty() && (line_start || attached || ends_sentence(last)))
            && leaked::starts_tagged(text)?
        {
            if self.state == State::Steps {
                self.pending = self.at;
            }
            self.hold(State::Held(Tail::Tagged { may_be_example }));
        }
        self.pass(1);
        Ok(())
    }

    fn end_thought(&mut self, tag_len: usize) {
        if self.state == State::Thinking {
            self.think(&self.raw[self.pending..self.at]);
        } else {
            self.reset();
            self.think(&self.raw[self.start..self.at]);
        }
        (self.mentions_think, self.has_reasoned) = (true, true);
        self.enter(if self.shown.is_empty() { State::Opening } else { State::Prose }, tag_len);
    }
}

fn leading_space(text: &str) -> &str {
    &text[..text.len() - text.trim_start().len()]
}

fn ends_sentence(last: Option<char>) -> bool {
    last.is_some_and(|c| ".!?:)。！？：".contains(c))
}

fn ends_line(text: Ahead) -> Result<bool, Undecided> {
    Ok(text.after_any(&["\n", "\r"])?.is_some())
}

/// Returns how much of `text` is dealt with. Space at its end waits for what follows, and `margin` opens the answer.
fn show(margin: &str, text: &str, shown: &mut String, progress: &dyn Listener) -> usize {
    let settled = text.trim_end();
    let piece = if shown.is_empty() { settled.trim_start() } else { settled };
    if !piece.is_empty() {
        if shown.is_empty() && !margin.is_empty() {
            shown.push_str(margin);
            progress.text(margin);
        }
        shown.push_str(piece);
        progress.text(piece);
    }
    settled.len()
}
