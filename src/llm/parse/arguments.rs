//! From what a model wrote for a call's arguments to the object that the tool's schema describes.
//!
//! An object that satisfies the schema is never unwrapped or converted.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{
    envelope::Envelope,
    fence,
    json::{self, ParseError, string},
    shape::Shape,
};
use crate::{
    domain::{RequestedCall, ToolSpec},
    schema::Validator,
};

/// The planner's tool, whose `steps` hold the arguments of other tools.
pub const PLAN_TOOL: &str = "submit_plan";

pub type Members = Map<String, Value>;

const NAMESPACES: &[&str] = &["functions", "function", "tools", "tool", "default_api"];

/// The tool that `name` means, whatever its case, separators, quotes or namespace. A tie means none.
pub fn find_tool<'a>(name: &str, tools: &'a [Arc<ToolSpec>]) -> Option<&'a Arc<ToolSpec>> {
    tools.iter().find(|tool| *tool.name == *name).or_else(|| {
        let mut matches = tools.iter().filter(|tool| means(name, tool));
        matches.next().filter(|_| matches.next().is_none())
    })
}

fn means(name: &str, tool: &ToolSpec) -> bool {
    // Some servers leave a control token after the name, or a call's number as in `functions.clock:0`.
    let name = name.split("<|").next().unwrap_or(name);
    let name = match name.trim_start_matches(|c: char| !c.is_alphanumeric()).split_once(['.', ':', '/']) {
        Some((namespace, name)) if NAMESPACES.contains(&namespace) => name.split(':').next().unwrap_or(name),
        _ => name,
    };
    letters(name).eq(letters(&tool.name))
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
}

/// Reads and repairs a call's arguments. The error is in words for the model.
pub fn arguments(raw: &str, tool: &ToolSpec) -> Result<Members, String> {
    structured(raw, &Shape::of(tool)).and_then(|object| repair(object, tool)).map_err(|error| error.to_string())
}

/// Converts values to the types in the tool's schema, at any depth, unless `arguments` satisfy it as they are.
pub fn repair(arguments: Members, tool: &ToolSpec) -> Result<Members, ParseError> {
    let mut repaired = arguments.clone();
    // Some models fill an empty object with an empty key.
    repaired.shift_remove("");
    Shape::of(tool).coerce_members(&mut repaired);
    // Most calls need no repair, and so no schema is compiled for them.
    exact(if repaired == arguments || is_valid(&arguments, tool) { &arguments } else { &repaired })
}

fn exact(object: &Members) -> Result<Members, ParseError> {
    object.iter().map(|(name, value)| Ok((name.clone(), json::exact(value)?))).collect()
}

fn is_valid(arguments: &Members, tool: &ToolSpec) -> bool {
    exact(arguments).is_ok_and(|arguments| Validator::lenient(&tool.parameters).accepts(&arguments.into()))
}

/// A stored plan does not keep how its numbers were spelt, so a step that gives `1.10` for a string is repaired here.
fn keep_spellings(plan: &mut Members, tools: &[Arc<ToolSpec>]) -> Result<(), ParseError> {
    for step in plan.get_mut("steps").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(tool) = step["tool"].as_str().and_then(|name| find_tool(name, tools))
            && let Some(Value::Object(arguments)) = step.get_mut("arguments")
            && exact(arguments).as_ref() != Ok(arguments)
        {
            *arguments = repair(arguments.clone(), tool)?;
        }
    }
    Ok(())
}

/// A call to `name`, with the arguments that `read` finds for that tool's shape.
pub fn call(
    name: &str,
    tools: &[Arc<ToolSpec>],
    read: impl FnOnce(&Shape) -> Result<Members, ParseError>,
) -> RequestedCall {
    let tool = find_tool(name, tools);
    let shape = tool.map(|tool| Shape::of(tool)).unwrap_or_default();
    let name = tool.map_or_else(|| name.into(), |tool| tool.name.clone());
    let mut call = RequestedCall { id: String::new(), tool: name, arguments: Arc::default(), fault: None };
    let read = read(&shape).and_then(|mut object| {
        let Some(tool) = tool else { return exact(&object) };
        if *tool.name == *PLAN_TOOL {
            shape.coerce_members(&mut object);
            keep_spellings(&mut object, tools)?;
        }
        repair(object, tool)
    });
    match read {
        Ok(object) => call.arguments = object.into(),
        // That the tool does not exist is the more useful thing to be told.
        Err(ParseError::Malformed) if tool.is_none() => {}
        Err(error) => refuse(&mut call, error),
    }
    call
}

pub fn refuse(call: &mut RequestedCall, error: ParseError) {
    (call.arguments, call.fault) = (Arc::default(), Some(error.to_string().into()));
}

/// Arguments with a syntax: JSON, perhaps among prose or in a string, or `name = value` pairs.
pub fn structured(raw: &str, shape: &Shape) -> Result<Members, ParseError> {
    let raw = raw.trim();
    if matches!(raw, "" | "null" | "None" | "[]" | "()") {
        return Ok(Members::new());
    }
    if raw.starts_with(string::opens)
        && let Some(string) = json::whole(raw)
    {
        return from_value(string, shape);
    }
    if raw.starts_with("{\\\"") {
        // Escaped for a string, but without that string's quotes.
        return structured(&string::read(&format!("\"{raw}\""))?.0, shape);
    }
    let unfenced = fence::block(raw).map_or(raw, |block| block.body);
    if is_assignment(unfenced, shape) {
        return assignments(unfenced, shape);
    }
    let opens = |text: &str| json::opens_object(text) || text.len() == raw.len() && text.starts_with(['[', '{']);
    let mut found = json::embedded(raw, opens)?;
    if found.len() > 1 {
        found.retain(|value| value.as_object().is_none_or(|object| !object.is_empty()));
        found.dedup();
    }
    match <[Value; 1]>::try_from(found) {
        Ok([only]) => from_value(only, shape),
        Err(found) if found.is_empty() => Err(ParseError::Malformed),
        Err(_) => Err(ParseError::Several),
    }
}

/// Takes off the layers that models put around an object: an envelope, a string, a list of one.
pub fn from_value(value: Value, shape: &Shape) -> Result<Members, ParseError> {
    match value {
        Value::Null => Ok(Members::new()),
        _ if json::spelling(&value).is_some() => lone(value, shape),
        Value::Object(object) => {
            let inner = wrapped(&object, shape).filter(|_| shape.tool.is_some_and(|tool| !is_valid(&object, tool)));
            match inner.map(|inner| from_value(inner.clone(), shape)) {
                None | Some(Err(ParseError::Malformed)) => Ok(object),
                Some(read) => read,
            }
        }
        Value::String(text)
            if text.trim().is_empty() || json::opens_object(text.trim_start_matches([' ', '\n', '"'])) =>
        {
            structured(&text, shape)
        }
        Value::Array(mut items) if items.iter().all(Value::is_object) => {
            items.dedup();
            if items.len() > 1 { Err(ParseError::Several) } else { from_value(items.pop().unwrap_or_default(), shape) }
        }
        value => lone(value, shape),
    }
}

pub fn has_parameter(object: &Members, shape: &Shape) -> bool {
    object.keys().any(|key| shape.declares(key))
}

/// The arguments inside `object`, if it is not itself the arguments.
fn wrapped<'v>(object: &'v Members, shape: &Shape) -> Option<&'v Value> {
    if has_parameter(object, shape) {
        return None;
    }
    match Envelope::open(object) {
        Some(Envelope { name: Some(name), arguments }) => {
            arguments.filter(|_| shape.tool.is_some_and(|tool| means(name, tool)))
        }
        // A schema without properties may describe an object that takes any keys.
        Some(Envelope { arguments, .. }) => {
            arguments.filter(|inner| shape.has_properties() || inner.as_object().is_some_and(Map::is_empty))
        }
        None => {
            let mut inner =
                object.values().filter(|value| value.as_object().is_some_and(|it| has_parameter(it, shape)));
            inner.next().filter(|_| inner.next().is_none())
        }
    }
}

pub fn lone(value: Value, shape: &Shape) -> Result<Members, ParseError> {
    let name = shape.sole_property().ok_or(ParseError::Malformed)?;
    Ok(Members::from_iter([(name.to_owned(), value)]))
}

pub fn is_assignment(raw: &str, shape: &Shape) -> bool {
    json::key(raw).is_ok_and(|(name, rest)| shape.declares(&name) && !rest.starts_with('='))
}

/// `name = value` or `name: value`, separated by commas or line breaks.
pub fn assignments(mut text: &str, shape: &Shape) -> Result<Members, ParseError> {
    let mut object = Members::new();
    while !text.is_empty() {
        let (name, written) = json::key(text).map_err(|_| ParseError::Malformed)?;
        if !shape.declares(&name) {
            return Err(ParseError::Malformed);
        }
        let (value, rest) = assigned(written.trim_start(), shape)?;
        if object.insert(name, value).is_some() {
            return Err(ParseError::Several);
        }
        text = rest.trim_start_matches([',', ';', ' ', '\r', '\n']);
    }
    Ok(object)
}

fn assigned<'t>(text: &'t str, shape: &Shape) -> Result<(Value, &'t str), ParseError> {
    // Two quotes at the very end may be the start of three.
    if matches!(text, "" | "\"\"" | "''") {
        return Err(ParseError::CutOff);
    }
    if text.starts_with(|c| string::opens(c) || c == '[' || c == '{') {
        return json::value(text);
    }
    let ends = |&(at, mark): &(usize, &str)| {
        let next = text[at + 1..].trim_start_matches(' ');
        mark == "\n" || next.starts_with(char::is_alphabetic) && is_assignment(next, shape)
    };
    let (bare, rest) = text.split_at(text.match_indices([',', '\n']).find(ends).map_or(text.len(), |(at, _)| at));
    let literal = json::whole(bare).filter(|value| !value.is_array());
    Ok((literal.unwrap_or_else(|| bare.trim().into()), rest))
}
