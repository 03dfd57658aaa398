//! What a JSON Schema expects at one place, and bringing values to it. Validation is left to the action executor.

use serde_json::{Map, Number, Value};

use super::{envelope, loose};
use crate::domain::ToolSpec;

/// Bounds the walk through `$ref` and `anyOf`, which may form a cycle.
const MAX_LINKS: u8 = 4;

#[derive(Clone, Copy)]
pub struct Shape<'s> {
    node: &'s Value,
    tool: Option<&'s ToolSpec>,
}

impl<'s> Shape<'s> {
    pub const ANY: Shape<'static> = Shape { node: &Value::Null, tool: None };

    pub fn of(tool: &'s ToolSpec) -> Self {
        Self { node: &tool.parameters, tool: Some(tool) }
    }

    pub fn tool(self) -> Option<&'s ToolSpec> {
        self.tool
    }

    /// The first thing that `pick` finds in this schema or in one that it links to.
    fn find<T>(self, links: u8, pick: &impl Fn(&'s Value) -> Option<T>) -> Option<T> {
        pick(self.node).or_else(|| {
            let links = links.checked_sub(1)?;
            let target =
                self.node["$ref"].as_str().and_then(|path| self.tool?.parameters.pointer(path.strip_prefix('#')?));
            let choices = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| self.node[key].as_array());
            target.into_iter().chain(choices.flatten()).find_map(|node| Self { node, ..self }.find(links, pick))
        })
    }

    fn child(self, pick: impl Fn(&'s Value) -> Option<&'s Value>) -> Option<Self> {
        self.find(MAX_LINKS, &pick).map(|node| Self { node, ..self })
    }

    /// Whether `keyword` is `name`, or a list with it.
    fn lists(self, keyword: &str, name: &str) -> bool {
        let has = |node: &Value| node == name || node.as_array().is_some_and(|all| all.iter().any(|one| one == name));
        self.child(|node| node.get(keyword).filter(|listed| has(listed))).is_some()
    }

    fn allows(self, kind: &str) -> bool {
        self.lists("type", kind)
    }

    pub fn wants_text(self) -> bool {
        self.allows("string") && !self.allows("number") && !self.allows("integer")
    }

    pub fn property(self, name: &str) -> Option<Self> {
        self.child(|node| node["properties"].get(name))
    }

    /// The shape of an object's member, looking through the wrappers that models put around arguments.
    pub fn member(self, key: &str) -> Self {
        self.property(key).unwrap_or(if envelope::is_wrapper(key) { self } else { Shape::ANY })
    }

    pub fn item(self) -> Self {
        self.child(|node| node.get("items")).unwrap_or(Shape::ANY)
    }

    pub fn has_properties(self) -> bool {
        self.node["properties"].as_object().is_some_and(|all| !all.is_empty())
    }

    /// The parameter that a lone value must be meant for: the only required one, or else the only one.
    pub fn sole_property(self) -> Option<&'s str> {
        match self.node["required"].as_array().map_or(&[][..], Vec::as_slice) {
            [only] => only.as_str(),
            [] => self.node["properties"].as_object().filter(|all| all.len() == 1)?.keys().next().map(String::as_str),
            _ => None,
        }
    }

    pub fn coerce_members(self, members: &mut Map<String, Value>) {
        members.retain(|name, value| {
            let Some(shape) = self.property(name) else { return true };
            if shape.means_absent(value) && !self.lists("required", name) {
                return false;
            }
            shape.coerce(value);
            true
        });
    }

    fn means_absent(self, value: &Value) -> bool {
        match value {
            Value::Null => !self.allows("null"),
            Value::String(text) => matches!(text.as_str(), "" | "null" | "None") && self.refuses(value),
            _ => false,
        }
    }

    fn refuses(self, value: &Value) -> bool {
        let allowed = match value {
            Value::Null => self.allows("null"),
            Value::Bool(_) => self.allows("boolean"),
            Value::Number(number) => self.allows("number") || !number.is_f64() && self.allows("integer"),
            Value::String(_) => self.allows("string"),
            Value::Array(_) => self.allows("array"),
            Value::Object(_) => self.allows("object"),
        };
        !allowed && self.child(|node| node.get("type")).is_some()
    }

    fn coerce(self, value: &mut Value) {
        if self.refuses(value)
            && let Some(converted) = self.convert(value).or_else(|| self.list_of_one(value))
        {
            *value = converted;
        }
        match value {
            Value::Object(members) => self.coerce_members(members),
            Value::Array(items) => items.iter_mut().for_each(|item| self.item().coerce(item)),
            Value::String(text) if !self.lists("enum", text) => {
                let same = |choice: &&str| choice.eq_ignore_ascii_case(text);
                let pick = |node: &'s Value| node["enum"].as_array()?.iter().filter_map(Value::as_str).find(same);
                if let Some(choice) = self.find(MAX_LINKS, &pick) {
                    *text = choice.to_owned();
                }
            }
            _ => {}
        }
    }

    /// The same value in a type that this shape takes.
    fn convert(self, value: &Value) -> Option<Value> {
        let converted = match value {
            Value::Number(number) if self.allows("integer") => whole_number(number)?,
            Value::Number(_) | Value::Bool(_) => value.to_string().into(),
            Value::String(text) if text.eq_ignore_ascii_case("true") => true.into(),
            Value::String(text) if text.eq_ignore_ascii_case("false") => false.into(),
            Value::String(text) => match text.parse::<i64>().map(Value::from).ok().or(loose::whole(text, self))? {
                Value::Number(number) if !self.allows("number") => whole_number(&number)?,
                parsed => parsed,
            },
            _ => return None,
        };
        (!self.refuses(&converted)).then_some(converted)
    }

    /// One item where a list is expected, unless it may be several items or a broken list.
    fn list_of_one(self, value: &Value) -> Option<Value> {
        let doubtful = value.is_null() || value.as_str().is_some_and(|text| text.contains([',', '[']));
        if doubtful || !self.allows("array") {
            return None;
        }
        let item = if self.item().refuses(value) { self.item().convert(value)? } else { value.clone() };
        Some(vec![item].into())
    }
}

/// `3.0` as `3`, within the range where a float is exact.
fn whole_number(number: &Number) -> Option<Value> {
    if !number.is_f64() {
        return Some(number.clone().into());
    }
    number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e15).map(|float| (float as i64).into())
}
