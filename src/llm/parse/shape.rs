//! What a JSON Schema expects at one place, and converting to it a value that no alternative there allows.

use std::ptr;

use serde_json::{Map, Value};

use super::json;
use crate::{domain::ToolSpec, schema};

/// Bounds the work for each value. A place with more alternatives than this is taken to allow anything.
const MAX_NODES: usize = 256;
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
const CONSTRAINTS: [&str; 6] = ["type", "enum", "const", "$ref", "properties", "required"];

#[derive(Default)]
pub struct Shape<'s> {
    /// Every subschema that may apply here. With none, any value is allowed.
    nodes: Vec<&'s Value>,
    pub tool: Option<&'s ToolSpec>,
}

impl<'s> Shape<'s> {
    pub fn of(tool: &'s ToolSpec) -> Self {
        Self::linked(vec![&tool.parameters], Some(tool))
    }

    /// `pending`, and all that they link to.
    fn linked(mut pending: Vec<&'s Value>, tool: Option<&'s ToolSpec>) -> Self {
        let mut nodes: Vec<&Value> = Vec::new();
        while let Some(node) = pending.pop() {
            if nodes.len() == MAX_NODES {
                return Self { nodes: Vec::new(), tool };
            } else if !nodes.iter().any(|seen| ptr::eq(*seen, node)) {
                nodes.push(node);
                pending.extend(node["$ref"].as_str().and_then(|path| schema::referenced(&tool?.parameters, path)));
                pending.extend(COMBINATORS.iter().filter_map(|key| node[key].as_array()).flatten());
            }
        }
        Self { nodes, tool }
    }

    fn child(&self, pick: impl Fn(&'s Value) -> Option<&'s Value>) -> Self {
        Self::linked(self.nodes.iter().copied().filter_map(pick).collect(), self.tool)
    }

    pub fn declares(&self, name: &str) -> bool {
        self.nodes.iter().any(|node| node["properties"].get(name).is_some())
    }

    pub fn has_properties(&self) -> bool {
        self.nodes.iter().any(|node| node["properties"].as_object().is_some_and(|all| !all.is_empty()))
    }

    /// The parameter that a lone value must be meant for: the only required one, or else the only one.
    pub fn sole_property(&self) -> Option<&'s str> {
        let node = self.nodes.first()?;
        match node["required"].as_array().map_or(&[][..], Vec::as_slice) {
            [only] => only.as_str(),
            [] => node["properties"].as_object().filter(|all| all.len() == 1)?.keys().next().map(String::as_str),
            _ => None,
        }
    }

    /// Whether some alternative allows a value of this one's type.
    fn allows(&self, value: &Value) -> bool {
        let is_open = |node: &&Value| CONSTRAINTS.iter().chain(&COMBINATORS).all(|key| node.get(key).is_none());
        self.nodes.iter().all(|node| !has_type(node))
            || self.nodes.iter().any(|node| is_open(node) || allows(node, value))
    }

    pub fn coerce_members(&self, members: &mut Map<String, Value>) {
        members.retain(|name, value| {
            let shape = self.child(|node| node["properties"].get(name));
            let is_blank = value.is_null() || matches!(value.as_str(), Some("" | "null" | "None"));
            if is_blank && !shape.allows(value) && !self.nodes.iter().any(|node| lists(&node["required"], name)) {
                return false;
            }
            shape.coerce(value);
            true
        });
    }

    fn coerce(&self, value: &mut Value) {
        if !self.allows(value)
            && let Some(converted) = conversions(value).find(|converted| self.allows(converted))
        {
            *value = converted;
        }
        match value {
            Value::Object(members) => self.coerce_members(members),
            Value::Array(items) if self.nodes.iter().all(|node| node.get("prefixItems").is_none()) => {
                let shape = self.child(|node| node.get("items"));
                items.iter_mut().for_each(|item| shape.coerce(item));
            }
            Value::String(text) => self.correct_case(text),
            _ => {}
        }
    }

    fn correct_case(&self, text: &mut String) {
        let takes_any_text = |node: &&Value| lists(&node["type"], "string") && choices(node).is_none();
        let listed = || self.nodes.iter().filter_map(|node| choices(node)).flatten().filter_map(Value::as_str);
        if !self.nodes.iter().any(takes_any_text)
            && listed().all(|choice| choice != text)
            && let Some(choice) = listed().find(|choice| choice.eq_ignore_ascii_case(text))
        {
            *text = choice.to_owned();
        }
    }
}

/// Whether `keyword` is `name`, or a list with it.
fn lists(keyword: &Value, name: &str) -> bool {
    keyword == name || keyword.as_array().is_some_and(|all| all.iter().any(|one| one == name))
}

fn choices(node: &Value) -> Option<&[Value]> {
    node.get("const").map(std::slice::from_ref).or(node["enum"].as_array().map(Vec::as_slice))
}

fn has_type(node: &Value) -> bool {
    node.get("type").is_some() || choices(node).is_some()
}

fn allows(node: &Value, value: &Value) -> bool {
    let kind = type_of(value);
    let typed = |types: &Value| lists(types, kind) || kind == "integer" && lists(types, "number");
    let listed = |choices: &[Value]| choices.iter().any(|choice| type_of(choice) == kind);
    value.is_null() && node["nullable"] == true
        || has_type(node) && node.get("type").is_none_or(typed) && choices(node).is_none_or(listed)
}

fn type_of(value: &Value) -> &'static str {
    match (value, json::spelling(value)) {
        (_, Some(spelling)) if spelling.contains(['.', 'e', 'E']) => "number",
        (_, Some(_)) => "integer",
        (Value::Number(number), _) if number.is_f64() => "number",
        (Value::Number(_), _) => "integer",
        (Value::Null, _) => "null",
        (Value::Bool(_), _) => "boolean",
        (Value::String(_), _) => "string",
        (Value::Array(_), _) => "array",
        (Value::Object(_), _) => "object",
    }
}

/// The same value in other types, likeliest first.
fn conversions(value: &Value) -> impl Iterator<Item = Value> + use<> {
    let (parsed, text) = match value {
        Value::String(text) if text.eq_ignore_ascii_case("true") => (Some(true.into()), None),
        Value::String(text) if text.eq_ignore_ascii_case("false") => (Some(false.into()), None),
        Value::String(text) => (text.parse::<i64>().map(Value::from).ok().or_else(|| json::whole(text)), None),
        Value::Number(_) | Value::Bool(_) => (None, Some(value.to_string())),
        _ => (None, json::spelling(value).map(str::to_owned)),
    };
    let integer = json::exact(parsed.as_ref().unwrap_or(value)).ok().and_then(|it| schema::as_integer(&it));
    // Text with these may be several items, or a broken list.
    let is_one_item = !value.is_null() && !value.as_str().is_some_and(|text| text.contains([',', '[']));
    [parsed, integer, text.map(Value::String), is_one_item.then(|| vec![value.clone()].into())].into_iter().flatten()
}
