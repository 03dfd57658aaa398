//! Splits reasoning from a streamed reply, only in the two forms that chat templates give it.
//!
//! One is a block that opens the reply. The other is the text before a first `</think>` that is alone on its line,
//! for templates that write the opening tag themselves. Such tags anywhere else are ordinary text.

use super::fence::OpenFences;

type Tags = (&'static str, &'static str);

const THINK: Tags = ("<think>", "</think>");
const TAGS: [Tags; 4] =
    [THINK, ("[THINK]", "[/THINK]"), ("<thinking>", "</thinking>"), ("<reasoning>", "</reasoning>")];
/// With the space around it. This bounds how much of a line is held back.
const MAX_CLOSING_LINE: usize = 16;

pub enum Segment<'t> {
    Text(&'t str),
    /// It includes any text that was given out before it, which is void.
    Reasoning(&'t str),
}

#[derive(Default, Clone, Copy)]
enum SplitState {
    #[default]
    Opening,
    /// In a block whose text starts at this offset.
    Block(Tags, usize),
    /// In text that a lone `</think>` may yet end. The current line starts at this offset.
    Unsure(usize),
    Text,
}

#[derive(Default)]
pub struct ReasoningSplitter {
    raw: String,
    state: SplitState,
    /// `raw` has been given out up to here.
    sent: usize,
    /// `raw` has been searched up to here for what ends the current state.
    searched: usize,
    /// The tags of the reasoning so far. Only the same ones can open a further block.
    used: Option<Tags>,
    fences: OpenFences,
    ended: bool,
    cut_off: bool,
    has_tools: bool,
}

impl ReasoningSplitter {
    pub fn push(&mut self, piece: &str) {
        self.raw.push_str(piece);
    }

    pub fn end(&mut self, cut_off: bool, has_tools: bool) {
        (self.ended, self.cut_off, self.has_tools) = (true, cut_off, has_tools);
    }

    /// The next segment that the text so far decides.
    pub fn next_segment(&mut self) -> Option<Segment<'_>> {
        match self.state {
            SplitState::Opening => self.open(),
            SplitState::Block(tags, start) => self.close(tags, start),
            SplitState::Unsure(line) => self.watch(line),
            SplitState::Text => self.text_until(self.raw.len()),
        }
    }

    fn text_until(&mut self, end: usize) -> Option<Segment<'_>> {
        (self.sent < end).then(|| Segment::Text(&self.raw[std::mem::replace(&mut self.sent, end)..end]))
    }

    fn reasoning(&mut self, tags: Tags, text: std::ops::Range<usize>, resume: usize) -> Option<Segment<'_>> {
        (self.state, self.used, self.sent, self.searched) = (SplitState::Opening, Some(tags), resume, resume);
        Some(Segment::Reasoning(&self.raw[text]))
    }

    fn open(&mut self) -> Option<Segment<'_>> {
        let rest = self.raw[self.searched..].trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        self.searched = self.raw.len() - rest.len();
        let mut possible = TAGS.into_iter().filter(|tags| self.used.is_none_or(|used| used == *tags));
        if let Some(tags) = possible.clone().find(|(open, _)| rest.starts_with(open)) {
            self.state = SplitState::Block(tags, self.searched + tags.0.len());
        } else if !self.ended && possible.any(|(open, _)| open.starts_with(rest)) {
            return None;
        } else if self.used.is_some() {
            // The answer's first line keeps its indentation.
            let space = &self.raw[self.sent..self.searched];
            self.sent += space.rfind('\n').map_or(space.len(), |at| at + 1);
            self.state = SplitState::Text;
        } else {
            (self.state, self.searched) = (SplitState::Unsure(0), 0);
        }
        self.next_segment()
    }

    fn close(&mut self, tags: Tags, start: usize) -> Option<Segment<'_>> {
        let len = self.raw.len();
        if let Some(end) = self.raw[self.searched..].find(tags.1).map(|at| self.searched + at) {
            return self.reasoning(tags, start..end, end + tags.1.len());
        } else if !self.ended {
            self.searched = self.raw.floor_char_boundary(len.saturating_sub(tags.1.len())).max(start);
            return None;
        }
        // A whole reply such as "<thinking> tags help" is a sentence about the tag. Unfinished reasoning may hold calls.
        if (!self.has_tools || TAGS[2..].contains(&tags)) && !self.cut_off && self.raw[start..].starts_with(' ') {
            self.state = SplitState::Text;
            return self.next_segment();
        }
        self.reasoning(tags, start..len, len)
    }

    fn watch(&mut self, mut start: usize) -> Option<Segment<'_>> {
        loop {
            let end = self.raw[self.searched..].find('\n').map_or(self.raw.len(), |at| self.searched + at);
            let line = &self.raw[start..end];
            (self.state, self.searched) = (SplitState::Unsure(start), end);
            // An indented line is code.
            let may_close = line.len() <= MAX_CLOSING_LINE && !line.starts_with('\t') && !line.starts_with("    ");
            let may_close = may_close && self.fences.is_empty();
            let is_last = end == self.raw.len();
            if is_last && !self.ended {
                return self.text_until(if may_close && THINK.1.starts_with(line.trim()) { start } else { end });
            } else if may_close && line.trim() == THINK.1 {
                return if self.sent < start { self.text_until(start) } else { self.reasoning(THINK, 0..start, end) };
            } else if is_last || line.contains(THINK.1) || opens_block(line.trim()) {
                self.state = SplitState::Text;
                return self.next_segment();
            }
            self.fences.read_line(line);
            (start, self.searched) = (end + 1, end + 1);
        }
    }
}

/// In the middle of a line, the tag is only mentioned.
fn opens_block(line: &str) -> bool {
    line.starts_with(THINK.0) || line.ends_with(THINK.0) || line.contains("<think ")
}
