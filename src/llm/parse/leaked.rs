//! Calls that a model wrote into its text, in its chat template's syntax, because the server did not extract them.

use std::sync::Arc;

use serde_json::Value;

use super::{
    arguments::{self, Members, find_tool},
    envelope::{ARGUMENT_KEYS, Envelope, NAME_KEYS},
    fence,
    json::{self, ParseError},
    label::{Lookahead, Undecided},
};
use crate::domain::{RequestedCall, ToolSpec};

type Tools<'a> = &'a [Arc<ToolSpec>];

/// What comes before calls in JSON or as `name{…}`.
const MARKERS: &[&str] = &[
    "<tool_call>",
    "<tool_calls>",
    "<function_call>",
    "<function_calls>",
    "<|tool_call|>",
    "<|tool_call_start|>",
    "<|python_tag|>",
    "[TOOL_CALLS]",
    "<|tool_calls_section_begin|>",
    "<|tool_call_begin|>",
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
    "<｜tool▁call▁begin｜>",
];
/// What may stand between a name and its JSON.
const SEPARATORS: &[&str] = &["[ARGS]", "<|tool_call_argument_begin|>", "<｜tool▁sep｜>"];
/// Elements that carry the tool's name. All but the first are well-formed XML.
const NAMED: &[&str] = &["<function=", "<function name=", "<invoke name="];
const PARAMETERS: &[&str] = &["<parameter=", "<parameter name=", "<arg_key>"];
const ENDS: &[&str] = &["</function>", "</invoke>", "</tool_call>"];

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.:".contains(c)
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()))
}

fn strip_any<'t>(text: &'t str, prefixes: &[&str]) -> Option<&'t str> {
    prefixes.iter().find_map(|prefix| text.strip_prefix(prefix))
}

/// Whether a tagged call starts here, as opposed to a sentence about the tag.
pub fn starts_tagged(text: Lookahead) -> Result<bool, Undecided> {
    if text.after_any(NAMED)?.is_some() {
        return Ok(true);
    }
    let Some(marked) = text.after_any(MARKERS)? else { return Ok(false) };
    let named = marked.skip(char::is_whitespace)?.skip(is_name)?.skip(char::is_whitespace)?;
    Ok(named.text.is_empty() || named.text.starts_with(['{', '[', '<', '(', '`']))
}

/// Whether `calls` came from well-formed XML that names no tool on offer, which is likelier a document than a call.
pub fn is_document(text: &str, calls: &[RequestedCall], tools: Tools) -> bool {
    strip_any(text, &NAMED[1..]).is_some() && calls.iter().all(|call| find_tool(&call.tool, tools).is_none())
}

/// Whether a message that starts like this may turn out to be nothing but calls.
pub fn may_be_whole(text: Lookahead, tools: Tools) -> Result<bool, Undecided> {
    let first = text.skip(|c| c == '[' || c.is_whitespace())?;
    if let Some(inside) = first.after("{")? {
        let key = inside.skip(|c| c.is_whitespace() || c == '"' || c == '\'')?;
        let mut keys = [NAME_KEYS, ARGUMENT_KEYS, &["id", "type", "thought"]].into_iter();
        return keys.find_map(|keys| key.after_any(keys).transpose()).transpose().map(|found| found.is_some());
    }
    // Only names as they are spelt, so that a sentence's first word is not held back.
    for tool in tools.iter().filter(|tool| tool.name.as_bytes().first() == first.text.as_bytes().first()) {
        if let Some(named) = first.after(&tool.name)? {
            return Ok(named.after("(")?.is_some());
        }
    }
    Ok(false)
}

/// The calls in a message that holds nothing else: JSON or `name(key=value)`, perhaps fenced.
pub fn whole(text: &str, tools: Tools) -> Option<Vec<RequestedCall>> {
    let mut rest = text.trim();
    // Code for the user to run can look just like `name(key=value)`.
    if rest.starts_with("```py") {
        return None;
    }
    let mut calls = Vec::new();
    loop {
        rest = skip_punctuation(rest);
        if rest.is_empty() {
            return (!calls.is_empty()).then_some(calls);
        }
        let (call, after) = if rest.starts_with('{') { enveloped(rest, tools, false)? } else { pythonic(rest, tools)? };
        calls.push(call);
        rest = after;
    }
}

/// The calls from the first tag on, and the prose that follows the last of them.
pub fn tagged<'t>(mut text: &'t str, tools: Tools) -> (Vec<RequestedCall>, &'t str) {
    let mut calls = Vec::new();
    loop {
        let marked = strip_any(text, MARKERS).map(skip_punctuation);
        let start = marked.unwrap_or(text);
        let read = if let Some(named) = strip_any(start, NAMED) {
            let (name, rest) = split_name(named.trim_start_matches(['"', '\'']));
            Some(element(name, rest.trim_start_matches(['"', '\'', '>']), tools))
        } else if start.starts_with('{') {
            enveloped(start, tools, true)
        } else if marked.is_some() && strip_any(start, MARKERS).is_none() {
            let (name, rest) = split_name(start);
            pythonic(start, tools).or_else(|| (!name.is_empty()).then(|| element(name, rest, tools)))
        } else {
            pythonic(start, tools)
        };
        if let Some((call, rest)) = read {
            calls.push(call);
            text = skip_punctuation(rest);
        } else if marked.is_some() {
            text = start;
        } else {
            // After prose, another call may follow; after an invented result, nothing counts.
            let mut lines = text.match_indices('\n').map(|(at, _)| &text[at + 1..]);
            let next = lines.find(|line| line.starts_with(['<', '[']));
            match next.filter(|line| !text.starts_with('<') && starts_tagged(Lookahead::new(line, true)) == Ok(true)) {
                Some(line) => text = line,
                None => return (calls, text),
            }
        }
    }
}

/// Skips what stands between calls: brackets, commas, fences, closing tags, a `{"tool_calls":` wrapper.
fn skip_punctuation(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        if strip_any(text, MARKERS).is_some() {
            return text;
        }
        let closing_tag = || Some(strip_any(text, &["</", "<|", "<｜"])?.split_once('>')?.1);
        let wrapper = || json::key(text.strip_prefix('{')?).ok().filter(|(key, _)| key == "tool_calls").map(|it| it.1);
        let skipped = text.strip_prefix(['[', ']', '}', ',', ';']);
        match skipped.or_else(|| fence::opened(text)).or_else(closing_tag).or_else(wrapper) {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

/// `{"name": …, "arguments": …}`. Unless it is `tagged`, it could be data, so it must name a tool on offer.
fn enveloped<'t>(text: &'t str, tools: Tools, tagged: bool) -> Option<(RequestedCall, &'t str)> {
    let (value, rest) = match json::value(text) {
        Ok(read) => read,
        Err(error) => {
            let name = broken_call_name(text)?;
            let has_arguments = ARGUMENT_KEYS.iter().any(|key| text.contains(key));
            let is_call = tagged || has_arguments && find_tool(&name, tools).is_some();
            return is_call.then(|| (arguments::call(&name, tools, |_| Err(error)), ""));
        }
    };
    let envelope = Envelope::open(value.as_object()?)?;
    let name = envelope.name?;
    let known = find_tool(name, tools).is_some();
    if !(tagged || known && envelope.arguments.is_some()) {
        return None;
    }
    let inner = envelope.arguments.cloned().unwrap_or_default();
    Some((arguments::call(name, tools, |shape| arguments::from_value(inner, shape)), rest))
}

fn broken_call_name(text: &str) -> Option<String> {
    text.match_indices(['{', ',']).take(4).find_map(|(at, _)| {
        let (_, rest) = json::key(&text[at + 1..]).ok().filter(|(key, _)| NAME_KEYS.contains(&key.as_str()))?;
        json::value(rest).ok()?.0.as_str().map(str::to_owned)
    })
}

/// `name(key=value, …)`, for a known tool.
fn pythonic<'t>(text: &'t str, tools: Tools) -> Option<(RequestedCall, &'t str)> {
    let (name, rest) = split_name(text);
    find_tool(name, tools)?;
    let mut rest = rest.strip_prefix('(')?.trim_start();
    let mut object = Members::new();
    let read = loop {
        if let Some(after) = rest.strip_prefix(')') {
            rest = after;
            break Ok(object);
        }
        let member = json::key(rest).and_then(|(key, rest)| Ok((json::value(rest)?, key)));
        match member {
            Ok(((value, after), key)) => {
                object.insert(key, value);
                rest = after.trim_start_matches([',', ' ', '\n']);
            }
            Err(ParseError::CutOff) if !rest.trim_end().ends_with([')', ']']) => {
                rest = "";
                break Err(ParseError::CutOff);
            }
            Err(_) => return None,
        }
    };
    Some((arguments::call(name, tools, |_| read), rest))
}

/// What follows a tool's name in a tag: a JSON object, or an element for each parameter.
fn element<'t>(name: &str, body: &'t str, tools: Tools) -> (RequestedCall, &'t str) {
    let mut rest = "";
    let call = arguments::call(name, tools, |shape| {
        let body = body.trim_start();
        let mut body = strip_any(body, SEPARATORS).or(fence::opened(body)).unwrap_or(body).trim_start();
        if body.starts_with('{') {
            let (value, after) = json::value(body)?;
            rest = after;
            return arguments::from_value(value, shape);
        }
        let mut object = Members::new();
        while let Some(parameter) = strip_any(body, PARAMETERS) {
            let (key, after) = split_name(parameter.trim_start_matches(['"', '\'']));
            let (open, close) =
                if after.starts_with("</") { ("<arg_value>", "</arg_value>") } else { (">", "</parameter>") };
            let (value, after) =
                after.split_once(open).and_then(|it| it.1.split_once(close)).ok_or(ParseError::CutOff)?;
            object.insert(key.to_owned(), Value::from(without_line_breaks(value)));
            body = after.trim_start();
        }
        rest = strip_any(body, ENDS).ok_or(ParseError::CutOff)?;
        Ok(object)
    });
    (call, rest)
}

/// Templates put one line break on each side of a value. Any further ones are the value's own.
fn without_line_breaks(value: &str) -> &str {
    let value = strip_any(value, &["\r\n", "\n"]).unwrap_or(value);
    value.strip_suffix("\r\n").or(value.strip_suffix('\n')).unwrap_or(value)
}
