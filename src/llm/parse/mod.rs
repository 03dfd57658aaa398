//! Reads what models really write: native calls, the text protocol, calls leaked into text, reasoning, loose JSON.
//!
//! It mends what has one reading, and never completes what was cut off. Whether a tool exists and whether
//! arguments satisfy its schema is for the action executor to say.

mod arguments;
mod envelope;
mod fence;
mod input;
mod label;
mod leaked;
mod loose;
mod quoted;
mod scanner;
mod shape;
mod steps;

use std::sync::Arc;

pub use arguments::{arguments, coerce, find_tool};
use loose::Flaw;
use scanner::{Scanner, State, Tail};
use serde_json::Value;
use shape::Shape;

use super::Listener;
use crate::domain::{RequestedCall, ToolSpec};

const EMPTY: &str = "Your reply held no answer. Give the answer now.";
const BROKEN_CALL: &str = "Your tool call could not be read. Send it again, whole, or give the answer.";
const NO_STEP: &str = "Your reply had neither a tool call nor an answer. Write `Action:` with a tool's name and \
                       `Action Input:` with its arguments, or `Final Answer:` with your answer.";
const NO_TOOLS: &str = "No tool can be called now. Give the answer from what you know.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// The provider's own tool calling. `Action:` and the like are ordinary text.
    Native,
    /// See [`text_protocol`](super::text_protocol).
    Text,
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
}

/// A reply with neither an answer nor a call. It holds the words to tell the model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(pub String);

/// Reads one reply as it streams. What `progress` has had since its last reset is a prefix of [`ParsedReply::text`].
pub struct ReplyParser<'a> {
    scanner: Scanner<'a>,
}

impl<'a> ReplyParser<'a> {
    pub fn new(tools: &'a [Arc<ToolSpec>], protocol: Protocol, progress: &'a dyn Listener) -> Self {
        Self { scanner: Scanner::new(tools, protocol, progress) }
    }

    /// Takes the next piece of the reply's content.
    pub fn push(&mut self, piece: &str) {
        self.scanner.push(piece, false);
    }

    /// Releases what was held back. `cut_off` says that the output limit ended the reply.
    pub fn finish(mut self, calls: Vec<RawCall>, cut_off: bool) -> Result<ParsedReply, Unusable> {
        self.scanner.push("", true);
        let tools = self.scanner.tools;
        let written = self.read_tail(cut_off);
        let calls = if calls.is_empty() {
            written.and_then(|written| match written.is_empty() {
                true if self.scanner.shown.is_empty() => Err(EMPTY),
                false if tools.is_empty() => Err(NO_TOOLS),
                _ => Ok(written),
            })
        } else {
            let read = |raw: RawCall| {
                let call = arguments::call(&raw.name, tools, |shape| arguments::structured(&raw.arguments, shape));
                RequestedCall { id: raw.id, ..call }
            };
            Ok(refuse_last(calls.into_iter().map(read).collect(), cut_off))
        };
        match calls {
            Ok(calls) => {
                if calls.is_empty() {
                    self.scanner.show_last_space();
                }
                Ok(ParsedReply { text: self.scanner.shown, calls })
            }
            Err(advice) => {
                self.scanner.reset();
                Err(Unusable(advice.to_owned()))
            }
        }
    }

    /// The calls in the text that was held back. If it turns out to be answer text, it is shown.
    fn read_tail(&mut self, cut_off: bool) -> Result<Vec<RequestedCall>, &'static str> {
        let scanner = &mut self.scanner;
        let tail = scanner.tail().to_owned();
        match scanner.state {
            State::Opening | State::Prose | State::Answer => {}
            State::Thinking => scanner.think(&tail),
            State::Held(Tail::Whole) => match leaked::whole(&tail, scanner.tools) {
                Some(calls) => return Ok(refuse_last(calls, cut_off)),
                None => scanner.show(&tail),
            },
            State::Held(Tail::Tagged { may_be_example }) => match leaked::tagged(tail.trim_start(), scanner.tools) {
                (_, rest) if may_be_example && !rest.is_empty() && !rest.starts_with(['{', '<']) => scanner.show(&tail),
                (calls, _) if calls.is_empty() => return Err(BROKEN_CALL),
                (calls, _) => return Ok(refuse_last(calls, cut_off)),
            },
            State::Steps | State::Held(Tail::Steps) => {
                let steps = steps::read_to_end(tail.trim_start(), scanner.shown.is_empty(), scanner.tools);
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
        arguments::refuse(last, Flaw::CutOff);
    }
    calls
}

/// The one JSON value in a reply, which may have fences, prose or loose syntax. `None` if it was cut off.
pub fn json(text: &str) -> Option<Value> {
    let fenced = || fence::block(&text[text.find("```")?..]).filter(|block| !block.rest.contains("```"));
    loose::whole(text, Shape::ANY).or_else(|| {
        let opens_list = |text: &str| {
            let first = text.strip_prefix('[').map(str::trim_start);
            first.is_some_and(|first| {
                first.is_empty() || first.starts_with(|c: char| c.is_ascii_digit() || "{[\"'-]".contains(c))
            })
        };
        let is_citation = |value: &Value| value.as_array().is_some_and(|items| items.len() == 1 && items[0].is_u64());
        let found = loose::embedded(text, Shape::ANY, |text| loose::opens_object(text) || opens_list(text));
        if found == Err(Flaw::CutOff) {
            return None;
        }
        let mut values = found.into_iter().flatten().filter(|value| !is_citation(value));
        values.next().filter(|_| values.next().is_none()).or_else(|| loose::whole(fenced()?.body, Shape::ANY))
    })
}
