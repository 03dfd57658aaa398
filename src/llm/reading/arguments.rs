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

/// The tool that `name` means, whatever its case, separators, quotes or namespace. A tie means none.
pub fn find_tool<'a>(name: &str, tools: &'a [Arc<ToolSpec>]) -> Option<&'a Arc<ToolSpec>> {
    tools.iter().find(|tool| *tool.name == *name).or_else(|| {
        // Some servers leave a control token after the name.
        let name = name.split("<|").next().unwrap_or(name);
        let plain = ["functions.", "function.", "tools.", "tool.", "default_api.", "functions:", "functions/"]
            .iter()
            .find_map(|namespace| Some(name.split_once(namespace)?.1))
            .map_or(name, |name| name.split(':').next().unwrap_or(name));
        let mut matches = tools.iter().filter(|tool| letters(&tool.name).eq(letters(plain)));
        matches.next().filter(|_| matches.next().is_none())
    })
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
}

/// Repairs and coerces a call's arguments. The error is in words for the model.
pub fn arguments(raw: &str, tool: &ToolSpec) -> Result<Object, String> {
    let mut object = structured(raw, Shape::of(&tool.parameters)).map_err(|flaw| flaw.to_string())?;
    coerce(&mut object, tool);
    Ok(object)
}

/// Brings values to the types in the tool's schema, at any depth. What has no such reading is left alone.
pub fn coerce(arguments: &mut Object, tool: &ToolSpec) {
    Shape::of(&tool.parameters).coerce_members(arguments);
}

/// A call to `name`, with the arguments that `read` finds for that tool's shape.
pub fn call(name: &str, tools: &[Arc<ToolSpec>], read: impl FnOnce(Shape) -> Result<Object, Flaw>) -> RequestedCall {
    let tool = find_tool(name, tools);
    let shape = tool.map_or(Shape::ANY, |tool| Shape::of(&tool.parameters));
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
    if is_assignment(raw, shape) {
        return assignments(raw, shape);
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

/// Arguments in the text protocol, where the bare value of a tool's one parameter will also do.
pub fn written(raw: &str, shape: Shape) -> Result<Object, Flaw> {
    let raw = raw.trim();
    if raw.starts_with("```") {
        let block = fence::block(raw).ok_or(Flaw::CutOff)?;
        return written(block.body, shape);
    }
    let raw = raw.strip_prefix('`').and_then(|raw| raw.strip_suffix('`')).unwrap_or(raw);
    if raw.starts_with(quoted::opens) {
        let (string, rest) = quoted::read(raw)?;
        if rest.is_empty() || !raw[1..].starts_with(&['"', '\''][..]) && rest.starts_with(['\r', '\n']) {
            return from_value(string.into(), shape);
        }
    } else if raw.is_empty() || loose::opens_object(raw.trim_start_matches(['[', ' ', '\n'])) {
        return structured(raw, shape);
    } else if is_assignment(raw, shape) {
        // Code may begin by assigning to a variable that has the parameter's name.
        match assignments(raw, shape) {
            Err(Flaw::Malformed) if raw.contains('\n') => {}
            read => return read,
        }
    } else if !shape.has_properties() || matches!(raw, "null" | "None") {
        return Ok(Object::new());
    }
    lone(raw.replace("\r\n", "\n").into(), shape)
}

/// Takes off the layers that models put around an object: an envelope, a string, a list of one.
pub fn from_value(value: Value, shape: Shape) -> Result<Object, Flaw> {
    match value {
        Value::Null => Ok(Object::new()),
        Value::Object(object) => {
            let has_parameter = object.keys().any(|key| shape.property(key).is_some());
            let inner = if has_parameter { None } else { Envelope::open(&object).and_then(|it| it.arguments) };
            // A schema without properties may describe an object that takes any keys.
            let inner = inner.filter(|inner| shape.has_properties() || inner.as_object().is_some_and(Map::is_empty));
            match inner.map(|inner| from_value(inner.clone(), shape)) {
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

fn lone(value: Value, shape: Shape) -> Result<Object, Flaw> {
    let name = shape.sole_property().ok_or(Flaw::Malformed)?;
    Ok(Object::from_iter([(name.to_owned(), value)]))
}

pub fn is_assignment(raw: &str, shape: Shape) -> bool {
    loose::key(raw).is_ok_and(|(name, rest)| shape.property(&name).is_some() && !rest.starts_with('='))
}

/// `name = value` or `name: value`, parted by commas or line breaks.
fn assignments(mut text: &str, shape: Shape) -> Result<Object, Flaw> {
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
