//! From what a model wrote for a call's arguments to the object that the tool's schema describes.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{
    envelope::Envelope,
    fence,
    loose::{self, Flaw},
    quoted,
    shape::Shape,
};
use crate::domain::{RequestedCall, ToolSpec};

pub type Object = Map<String, Value>;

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

/// Repairs and coerces a call's arguments. The error is in words for the model.
pub fn arguments(raw: &str, tool: &ToolSpec) -> Result<Object, String> {
    let mut object = structured(raw, Shape::of(tool)).map_err(|flaw| flaw.to_string())?;
    coerce(&mut object, tool);
    Ok(object)
}

/// Brings values to the types in the tool's schema, at any depth. What has no such reading is left alone.
pub fn coerce(arguments: &mut Object, tool: &ToolSpec) {
    Shape::of(tool).coerce_members(arguments);
}

/// A call to `name`, with the arguments that `read` finds for that tool's shape.
pub fn call(name: &str, tools: &[Arc<ToolSpec>], read: impl FnOnce(Shape) -> Result<Object, Flaw>) -> RequestedCall {
    let tool = find_tool(name, tools);
    let shape = tool.map_or(Shape::ANY, |tool| Shape::of(tool));
    let mut call = RequestedCall {
        id: String::new(),
        tool: tool.map_or_else(|| name.into(), |tool| tool.name.clone()),
        arguments: Arc::default(),
        fault: None,
    };
    match read(shape) {
        Ok(mut object) => {
            shape.coerce_members(&mut object);
            call.arguments = object.into();
        }
        // That the tool does not exist is the more useful thing to be told.
        Err(Flaw::Malformed) if tool.is_none() => {}
        Err(flaw) => refuse(&mut call, flaw),
    }
    call
}

pub fn refuse(call: &mut RequestedCall, flaw: Flaw) {
    (call.arguments, call.fault) = (Arc::default(), Some(flaw.to_string().into()));
}

/// Arguments with a syntax: JSON, perhaps among prose or in a string, or `name = value` pairs.
pub fn structured(raw: &str, shape: Shape) -> Result<Object, Flaw> {
    let raw = raw.trim();
    if matches!(raw, "" | "null" | "None" | "[]" | "()") {
        return Ok(Object::new());
    }
    if raw.starts_with(quoted::opens)
        && let Some(string) = loose::whole(raw, shape)
    {
        return from_value(string, shape);
    }
    if raw.starts_with("{\\\"") {
        // Escaped for a string, but without that string's quotes.
        return structured(&quoted::read(&format!("\"{raw}\""))?.0, shape);
    }
    let unfenced = fence::block(raw).map_or(raw, |block| block.body);
    if is_assignment(unfenced, shape) {
        return assignments(unfenced, shape);
    }
    let opens = |text: &str| loose::opens_object(text) || text.len() == raw.len() && text.starts_with(['[', '{']);
    let mut found = loose::embedded(raw, shape, opens)?;
    if found.len() > 1 {
        found.retain(|value| value.as_object().is_none_or(|object| !object.is_empty()));
        found.dedup();
    }
    match <[Value; 1]>::try_from(found) {
        Ok([only]) => from_value(only, shape),
        Err(found) if found.is_empty() => Err(Flaw::Malformed),
        Err(_) => Err(Flaw::Several),
    }
}

/// Takes off the layers that models put around an object: an envelope, a string, a list of one.
pub fn from_value(value: Value, shape: Shape) -> Result<Object, Flaw> {
    match value {
        Value::Null => Ok(Object::new()),
        Value::Object(mut object) => {
            // Some models fill an empty object with an empty key.
            object.shift_remove("");
            match wrapped(&object, shape).map(|inner| from_value(inner.clone(), shape)) {
                None | Some(Err(Flaw::Malformed)) => Ok(object),
                Some(read) => read,
            }
        }
        Value::String(text)
            if text.trim().is_empty() || loose::opens_object(text.trim_start_matches([' ', '\n', '"'])) =>
        {
            structured(&text, shape)
        }
        Value::Array(mut items) if items.iter().all(Value::is_object) => {
            items.dedup();
            if items.len() > 1 { Err(Flaw::Several) } else { from_value(items.pop().unwrap_or_default(), shape) }
        }
        value => lone(value, shape),
    }
}

pub fn has_parameter(object: &Object, shape: Shape) -> bool {
    object.keys().any(|key| shape.property(key).is_some())
}

/// The arguments inside `object`, if it is not itself the arguments.
fn wrapped<'v>(object: &'v Object, shape: Shape) -> Option<&'v Value> {
    if has_parameter(object, shape) {
        return None;
    }
    match Envelope::open(object) {
        Some(Envelope { name: Some(name), arguments }) => {
            arguments.filter(|_| shape.tool().is_some_and(|tool| means(name, tool)))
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

pub fn lone(value: Value, shape: Shape) -> Result<Object, Flaw> {
    let name = shape.sole_property().ok_or(Flaw::Malformed)?;
    Ok(Object::from_iter([(name.to_owned(), value)]))
}

pub fn is_assignment(raw: &str, shape: Shape) -> bool {
    loose::key(raw).is_ok_and(|(name, rest)| shape.property(&name).is_some() && !rest.starts_with('='))
}

/// `name = value` or `name: value`, parted by commas or line breaks.
pub fn assignments(mut text: &str, shape: Shape) -> Result<Object, Flaw> {
    let mut object = Object::new();
    while !text.is_empty() {
        let (name, written) = loose::key(text).map_err(|_| Flaw::Malformed)?;
        let property = shape.property(&name).ok_or(Flaw::Malformed)?;
        let (value, rest) = assigned(written.trim_start(), property, shape)?;
        if object.insert(name, value).is_some() {
            return Err(Flaw::Several);
        }
        text = rest.trim_start_matches([',', ';', ' ', '\r', '\n']);
    }
    Ok(object)
}

fn assigned<'t>(text: &'t str, property: Shape, shape: Shape) -> Result<(Value, &'t str), Flaw> {
    // Two quotes at the very end may be the start of three.
    if matches!(text, "" | "\"\"" | "''") {
        return Err(Flaw::CutOff);
    }
    if text.starts_with(|c| quoted::opens(c) || c == '[' || c == '{') {
        return loose::value(text, property);
    }
    let ends = |&(at, mark): &(usize, &str)| {
        let next = text[at + 1..].trim_start_matches(' ');
        mark == "\n" || next.starts_with(char::is_alphabetic) && is_assignment(next, shape)
    };
    let (bare, rest) = text.split_at(text.match_indices([',', '\n']).find(ends).map_or(text.len(), |(at, _)| at));
    let literal = loose::whole(bare, property).filter(|value| !value.is_array());
    Ok((literal.unwrap_or_else(|| bare.trim().into()), rest))
}
