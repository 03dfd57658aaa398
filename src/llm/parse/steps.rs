//! The meaning of a finished stretch of `Thought:` / `Action:` / `Final Answer:` text.

use std::sync::Arc;

use super::{
    arguments::{self, find_tool},
    fence, input,
    json::{self, ParseError},
    label::{self, Label},
    leaked,
};
use crate::domain::{RequestedCall, ToolSpec};

#[derive(Default)]
pub struct Steps {
    pub thoughts: Vec<String>,
    pub calls: Vec<RequestedCall>,
    /// Something follows the last call, so an output limit cannot have cut it.
    pub calls_ended: bool,
    pub answer: Option<String>,
    /// The text is in the protocol, not prose that happens to have an `Action:` line.
    pub is_protocol: bool,
    /// No prose came first.
    opens: bool,
}

struct Section<'t> {
    label: Label,
    body: &'t str,
    /// A `PAUSE` line ended it.
    paused: bool,
}

/// Reads up to the first observation, which the model can only have invented. `opens` says that no prose came first.
pub fn read(text: &str, opens: bool, tools: &[Arc<ToolSpec>]) -> Steps {
    let mut steps = Steps { opens, ..Steps::default() };
    let (sections, answer) = sections(text);
    let mut sections = sections.iter().peekable();
    while let Some(section) = sections.next() {
        match section.label {
            Label::Action => {
                let input = sections.next_if(|next| next.label == Label::Input);
                let paused = section.paused || input.is_some_and(|input| input.paused);
                steps.act(section.body, input.map(|input| input.body), paused, tools);
                steps.calls_ended = paused || sections.peek().is_some() || answer.is_some();
                if paused && !steps.calls.is_empty() {
                    break;
                }
            }
            _ if !steps.calls.is_empty() => break,
            Label::Thought => {
                steps.is_protocol = true;
                steps.thoughts.push(fence::without_stray_end(section.body).to_owned());
            }
            _ => {}
        }
    }
    steps.calls.dedup();
    if let Some((label, answer)) = answer
        && steps.calls.is_empty()
    {
        steps.is_protocol |= label == Label::FinalAnswer || opens;
        steps.answer = steps.is_protocol.then_some(answer);
    }
    steps
}

/// As [`read`], but where that finds nothing to do, labels in the middle of a line count too.
pub fn read_to_end(text: &str, opens: bool, tools: &[Arc<ToolSpec>]) -> Steps {
    let steps = read(text, opens, tools);
    if !steps.calls.is_empty() || steps.answer.is_some() || !steps.is_protocol && !text.contains("Action Input:") {
        return steps;
    }
    let on_own_line = |text: String, label| text.replacen(&format!(" {label}"), &format!("\n{label}"), 1);
    read(&["Action:", "Action Input:", "Final Answer:"].into_iter().fold(text.to_owned(), on_own_line), opens, tools)
}

impl Steps {
    fn act(&mut self, action: &str, input: Option<&str>, paused: bool, tools: &[Arc<ToolSpec>]) {
        let action = fence::without_stray_end(action);
        if let Some(calls) = leaked::whole(action, tools) {
            return self.calls.extend(calls);
        }
        let line = action.lines().next().unwrap_or_default();
        let (name, inline) = match find_tool(line, tools) {
            Some(_) => (line, action[line.len()..].trim()),
            None => action.split_at(line.find([':', '：', '(', '[', '{']).filter(|&at| at > 0).unwrap_or(line.len())),
        };
        let name = name.trim_matches(|c: char| !c.is_alphanumeric());
        let known = find_tool(name, tools).is_some();
        let lowercase = name.to_ascii_lowercase();
        let first_word = lowercase.split(' ').next().unwrap_or_default();
        if !known && ["", "none", "no", "n/a", "na", "null", "nothing", "final"].contains(&first_word) {
            self.is_protocol = true;
            self.answer = input.filter(|_| lowercase == "final answer").map(str::to_owned);
            return;
        }
        let below_name = inline.len() <= action.len() - line.len();
        let written = input.map(Ok).or_else(|| inline_input(inline, below_name));
        // In a list of notes, what follows `Action:` may happen to be a tool's name.
        let is_note = !self.opens && !self.is_protocol && below_name && !inline.is_empty() && written == Some(Ok(""));
        if known && written.is_some() && !is_note || input.is_some() || paused {
            self.calls.push(arguments::call(name, tools, |shape| input::read(written.unwrap_or(Ok(""))?, shape)));
        }
    }
}

/// The input in `tool: input`, `tool(input)` or `tool[input]`. `None` if the tool's name only began a sentence.
fn inline_input(inline: &str, below_name: bool) -> Option<Result<&str, ParseError>> {
    let (open, close) = match inline.chars().next() {
        Some('{' | '`') => return Some(Ok(inline)),
        Some(colon @ (':' | '：')) => return Some(Ok(&inline[colon.len_utf8()..])),
        Some('(') if !below_name => ('(', ')'),
        Some('[') if !below_name => ('[', ']'),
        _ => return Some(Ok("")),
    };
    let inside = input::between(inline, open, close).or_else(|| input::between(inline.lines().next()?, open, close));
    inside.map(Ok).or_else(|| (!inline.contains(close)).then_some(Err(ParseError::CutOff)))
}

/// The labelled sections, then the answer. All that follows an answer's label is the answer.
fn sections(mut text: &str) -> (Vec<Section<'_>>, Option<(Label, String)>) {
    let mut sections = Vec::new();
    while !text.is_empty() {
        let Some(labelled) = label::of(text) else {
            text = text.split_once('\n').map_or("", |(_, rest)| rest);
            continue;
        };
        let (label, rest) = (labelled.label, &text[labelled.len..]);
        if matches!(label, Label::FinalAnswer | Label::Answer) {
            let answer = fence::without_stray_end(rest).replacen("**", "", labelled.open_emphasis.into());
            return (sections, Some((label, answer)));
        }
        let (body, after) = rest.split_at(body_len(rest, label));
        let body = if labelled.open_emphasis { body.trim_end().trim_end_matches('*') } else { body };
        let same_line_pause = body.trim_end().strip_suffix(" PAUSE").filter(|_| label == Label::Action);
        let paused = same_line_pause.is_some() || after.lines().next().is_some_and(is_pause);
        sections.push(Section { label, body: same_line_pause.unwrap_or(body), paused });
        text = after;
    }
    (sections, None)
}

fn is_pause(line: &str) -> bool {
    line.trim_matches(|c: char| c.is_whitespace() || "*.".contains(c)) == "PAUSE"
}

/// Where a section ends. In a tool's input, a label inside a string or a fenced block is part of the input.
fn body_len(text: &str, label: Label) -> usize {
    let start = text.trim_start();
    let unfenced = fence::opened(start).map_or(start, str::trim_start);
    let rest = match label {
        Label::Input if json::opens_object(unfenced) || start.starts_with('"') => {
            json::value(unfenced).map_or("", |(_, rest)| rest)
        }
        Label::Input if start.starts_with("```") => fence::block(start).map_or("", |block| block.rest),
        _ => text,
    };
    let mut end = text.len() - rest.len();
    let (mut in_string, mut in_fence) = (false, false);
    for (index, line) in rest.split_inclusive('\n').enumerate() {
        // Code has lines such as `answer: int = 4`, but a label that follows an input starts with a capital.
        let is_code = label == Label::Input && line.trim_start().starts_with(['a', 't', '#']);
        let is_label = label::of(line).is_some_and(|it| !is_code || it.label == Label::Input || line.starts_with("##"));
        // A stop sequence can leave its first letters behind.
        let remnant = line.trim().trim_start_matches('*');
        let is_remnant = end + line.len() == text.len() && remnant.len() > 2 && "Observation".starts_with(remnant);
        // A fence that the input did not open is around the whole step.
        let closes_step =
            label == Label::Input && line.trim() == "```" && !in_fence && !text[..end].trim_end().ends_with(':');
        if index > 0 && !in_string && (is_label || is_remnant || closes_step || is_pause(line)) {
            break;
        }
        in_string ^= label != Label::Thought && (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
        in_fence ^= line.contains("```");
        end += line.len();
    }
    end
}
