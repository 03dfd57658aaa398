//! Reads what models really write: native calls, the text protocol, calls leaked into text, reasoning, loose JSON.
//!
//! It repairs only what is invalid and has one reading, and never completes what was cut off. The agent's gate decides
//! whether a call runs.
//!
//! Text goes through `reasoning` and then `scanner`, which streams the answer. What `scanner` holds back is read at the
//! end by `steps` (the text protocol) or `leaked` (a chat template's syntax). Every call is made by `arguments`.

mod arguments;
mod envelope;
mod fence;
mod guided;
mod input;
mod json;
mod label;
mod leaked;
mod reasoning;
mod scanner;
mod shape;
mod steps;

use std::sync::Arc;

pub use arguments::{PLAN_TOOL, arguments, find_tool, repair};
use guided::{DoubtCheck, GuidedReply};
pub use json::{ParseError, number};
use reasoning::{ReasoningSplitter, Segment};
use scanner::{ScanState, Scanner, Tail};
use serde_json::Value;

use super::Listener;
use crate::{
    domain::{RequestedCall, ToolSpec},
    schema::Validator,
};

const EMPTY: &str = "Your reply held no answer. Give the answer now.";
const BROKEN_CALL: &str = "Your tool call could not be read. Send it again, whole, or give the answer.";
const NO_STEP: &str = "Your reply had neither a tool call nor an answer. Write `Action:` with a tool's name and \
                       `Action Input:` with its arguments, or `Final Answer:` with your answer.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// The provider's own tool calling. `Action:` and the like are ordinary text.
    Native,
    /// See [`text_protocol`](super::text_protocol).
    Text,
    /// One JSON object, with what is missing and then calls or the answer.
    Guided,
}

/// A native call, as the provider sent it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RawCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

/// Holds text, calls or both. Calls that were found in text have an empty id.
#[derive(Debug, Clone, PartialEq)]
pub struct ParsedReply {
    pub text: String,
    pub calls: Vec<RequestedCall>,
    /// Of a guided answer that is in doubt: what it says that it has found, and what is missing.
    pub in_doubt: Option<[String; 2]>,
}

/// A reply with neither an answer nor a call. It holds the words to tell the model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(pub String);

/// Reads one reply as it streams. What `listener` has had since its last reset is a prefix of [`ParsedReply::text`].
pub struct ReplyParser<'a> {
    /// JSON that satisfies this is the answer, even if it names a tool.
    pub output_schema: Option<&'a Value>,
    /// A guided answer that is in doubt is not shown, since the model will be asked again.
    pub is_in_doubt: DoubtCheck<'a>,
    splitter: ReasoningSplitter,
    scanner: Scanner<'a>,
    guided: Option<GuidedReply>,
}

impl<'a> ReplyParser<'a> {
    /// Without `tools`, all that is not reasoning is the answer, under either protocol.
    pub fn new(tools: &'a [Arc<ToolSpec>], protocol: Protocol, listener: &'a dyn Listener) -> Self {
        let text_protocol = protocol == Protocol::Text && !tools.is_empty();
        Self {
            output_schema: None,
            is_in_doubt: &|_, _| false,
            splitter: ReasoningSplitter::default(),
            scanner: Scanner::new(tools, text_protocol, listener),
            guided: (protocol == Protocol::Guided).then(GuidedReply::default),
        }
    }

    /// Takes the next piece of the reply's content.
    pub fn push(&mut self, piece: &str) {
        self.splitter.push(piece);
        let scanner = &mut self.scanner;
        while let Some(segment) = self.splitter.next_segment() {
            match segment {
                Segment::Text(text) => match &mut self.guided {
                    Some(reply) => scanner.show_exactly(&reply.push(text, self.is_in_doubt)),
                    None => scanner.push(text, false),
                },
                Segment::Reasoning(text) => {
                    scanner.reset();
                    scanner.think(text);
                    self.guided.iter_mut().for_each(|reply| *reply = GuidedReply::default());
                    *scanner = Scanner::new(scanner.tools, scanner.text_protocol, scanner.listener);
                }
            }
        }
    }

    /// Releases what was held back. `cut_off` says that the output limit ended the reply.
    pub fn finish(mut self, mut calls: Vec<RawCall>, cut_off: bool) -> Result<ParsedReply, Unusable> {
        self.splitter.end(cut_off, !self.scanner.tools.is_empty());
        self.push("");
        let in_doubt = self.read_guided(&mut calls, cut_off)?;
        self.scanner.push("", true);
        let tools = self.scanner.tools;
        let written = self.read_tail(cut_off);
        let read = |raw: RawCall| {
            let call = arguments::call(&raw.name, tools, |shape| arguments::structured(&raw.arguments, shape));
            RequestedCall { id: raw.id, ..call }
        };
        let calls = match written {
            _ if !calls.is_empty() => refuse_last(calls.into_iter().map(read).collect(), cut_off),
            Ok(calls) if !calls.is_empty() || !self.scanner.shown.is_empty() => calls,
            unusable => {
                self.scanner.reset();
                return Err(Unusable(unusable.err().unwrap_or(EMPTY).to_owned()));
            }
        };
        if calls.is_empty() {
            self.scanner.show_last_space();
        }
        Ok(ParsedReply { text: self.scanner.shown, calls, in_doubt })
    }

    /// Adds a guided reply's calls to `calls`, and gives [`ParsedReply::in_doubt`]. A provider may ignore the schema,
    /// so the reply may be loose JSON, or plain words.
    fn read_guided(&mut self, calls: &mut Vec<RawCall>, cut_off: bool) -> Result<Option<[String; 2]>, Unusable> {
        let scanner = &mut self.scanner;
        let is_answer = |reply: &GuidedReply| reply.has_answered() || (cut_off && !scanner.shown.is_empty());
        let Some(GuidedReply { raw, .. }) = self.guided.take().filter(|reply| !is_answer(reply)) else {
            return Ok(None);
        };
        scanner.reset();
        let is_reply = |value: &Value| ["missing", "steps", "answer"].iter().any(|key| value.get(key).is_some());
        let Some(reply) = find_json(&raw).filter(is_reply) else {
            if raw.contains("\"missing\"") || raw.contains("\"found\"") {
                return Err(Unusable(BROKEN_CALL.into()));
            }
            scanner.push(&raw, false);
            return Ok(None);
        };
        calls.extend(guided::calls(&reply));
        let [found, missing] = ["found", "missing"].map(|key| reply[key].as_str().unwrap_or_default());
        match &reply["answer"] {
            _ if !calls.is_empty() => scanner.think(missing),
            Value::String(answer) if (self.is_in_doubt)(found, missing) => {
                scanner.shown = answer.clone();
                return Ok(Some([found.into(), missing.into()]));
            }
            Value::Null => {}
            Value::String(answer) => scanner.show(answer),
            other => scanner.show(&other.to_string()),
        }
        Ok(None)
    }

    /// The calls in the text that was held back. If it turns out to be answer text, it is shown.
    fn read_tail(&mut self, cut_off: bool) -> Result<Vec<RequestedCall>, &'static str> {
        let scanner = &mut self.scanner;
        let (tail, tools) = (scanner.tail().to_owned(), scanner.tools);
        let has_effects = |call: &RequestedCall| find_tool(&call.tool, tools).is_some_and(|tool| tool.has_effects);
        let is_output = || Some(Validator::new(self.output_schema?).ok()?.accepts(&json(&tail)?));
        match scanner.state {
            ScanState::Opening | ScanState::Prose | ScanState::Answer => {}
            ScanState::Held(Tail::Whole) => match leaked::whole(&tail, tools) {
                Some(_) if is_output() == Some(true) => scanner.show(&tail),
                // A model that has native calls, and writes one out instead, may have been asked only to show it.
                Some(calls) if scanner.text_protocol || !calls.iter().any(has_effects) => {
                    return Ok(refuse_last(calls, cut_off));
                }
                _ => scanner.show(&tail),
            },
            ScanState::Held(Tail::Tagged { may_be_example }) => match leaked::tagged(tail.trim_start(), tools) {
                (_, rest) if may_be_example && !rest.is_empty() && !rest.starts_with(['{', '<']) => scanner.show(&tail),
                (calls, _) if leaked::is_document(tail.trim_start(), &calls, tools) => scanner.show(&tail),
                (calls, _) if calls.is_empty() => return Err(BROKEN_CALL),
                (calls, _) => return Ok(refuse_last(calls, cut_off)),
            },
            ScanState::Steps | ScanState::Held(Tail::Steps) => {
                let steps = steps::read_to_end(tail.trim_start(), scanner.shown.is_empty(), tools);
                let opens_in_protocol = steps.is_protocol && scanner.shown.is_empty();
                if steps.calls.is_empty() && steps.answer.is_none() && !opens_in_protocol {
                    scanner.show(&tail);
                    return Ok(Vec::new());
                }
                steps.thoughts.iter().for_each(|thought| scanner.think(thought));
                if !steps.calls.is_empty() {
                    return Ok(refuse_last(steps.calls, cut_off && !steps.calls_ended));
                }
                scanner.reset();
                scanner.show(&steps.answer.ok_or(NO_STEP)?);
            }
        }
        Ok(Vec::new())
    }
}

/// The call that an output limit fell in may still parse, with arguments missing. Those before it are whole.
fn refuse_last(mut calls: Vec<RequestedCall>, cut_off: bool) -> Vec<RequestedCall> {
    if cut_off && let Some(last) = calls.last_mut() {
        arguments::refuse(last, ParseError::CutOff);
    }
    calls
}

/// The one JSON value in a reply, which may have fences, prose or loose syntax. `None` if it was cut off.
pub fn json(text: &str) -> Option<Value> {
    explained_json(text).ok()
}

/// As [`json()`], with the reason for a failure in words for the model.
pub fn explained_json(text: &str) -> Result<Value, String> {
    match find_json(text).as_ref().map(json::exact) {
        Some(Ok(value)) => Ok(value),
        Some(Err(ParseError::Inexact(number))) => {
            Err(format!("{number} has too many digits to be kept exactly as a number"))
        }
        _ => Err("it is not JSON".into()),
    }
}

fn find_json(text: &str) -> Option<Value> {
    let fenced = || fence::block(&text[text.find("```")?..]).filter(|block| !block.rest.contains("```"));
    json::whole(text).or_else(|| {
        let opens_list = |text: &str| {
            let first = text.strip_prefix('[').map(str::trim_start);
            first.is_some_and(|first| {
                first.is_empty() || first.starts_with(|c: char| c.is_ascii_digit() || "{[\"'-]".contains(c))
            })
        };
        let is_citation = |value: &Value| value.as_array().is_some_and(|items| items.len() == 1 && items[0].is_u64());
        let found = json::embedded(text, |text| json::opens_object(text) || opens_list(text));
        if found == Err(ParseError::CutOff) {
            return None;
        }
        let mut values = found.into_iter().flatten().filter(|value| !is_citation(value));
        values.next().filter(|_| values.next().is_none()).or_else(|| json::whole(fenced()?.body))
    })
}
