//! Rewrites JSON Schemas into what a provider accepts. Arguments and outputs are still checked against the original.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock, Weak},
};

use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::estimate_tokens;
use crate::domain::ToolSpec;

/// References stop being inlined beyond these, as they may be circular or multiply.
const MAX_DEPTH: usize = 10;
const MAX_REFERENCES: usize = 200;

const BASIC_KEYWORDS: [&str; 7] = ["type", "description", "enum", "properties", "required", "items", "anyOf"];
const BOUNDS: [&str; 4] = ["minimum", "maximum", "minItems", "maxItems"];
const STRING_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SchemaRules {
    /// All of JSON Schema.
    Full,
    /// A few keywords. Bounds move into the description.
    Basic,
    /// As `Basic`, and every object lists its properties: an open one is asked for as a string of JSON.
    Closed,
}

/// A tool as it stands in a request's `tools`.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Declaration {
    json: Box<RawValue>,
    #[serde(skip)]
    pub tokens: usize,
}

/// Each tool's declaration, written once.
pub struct ToolSchemas {
    pub rules: SchemaRules,
    /// By the spec's address, which the weak pointer keeps from being reused.
    written: RwLock<HashMap<usize, Written>>,
}

type Written = (Weak<ToolSpec>, Arc<Declaration>);

impl ToolSchemas {
    pub fn new(rules: SchemaRules) -> Self {
        Self { rules, written: RwLock::default() }
    }

    pub fn get(&self, tool: &Arc<ToolSpec>) -> Arc<Declaration> {
        let address = Arc::as_ptr(tool).addr();
        if let Some((_, declaration)) = self.written.read().unwrap_or_else(PoisonError::into_inner).get(&address) {
            return declaration.clone();
        }
        let declaration = Arc::new(self.declare(tool));
        let mut written = self.written.write().unwrap_or_else(PoisonError::into_inner);
        written.retain(|_, (spec, _)| spec.strong_count() > 0);
        written.insert(address, (Arc::downgrade(tool), declaration.clone()));
        declaration
    }

    fn declare(&self, tool: &ToolSpec) -> Declaration {
        let mut parameters = Adapter::new(&tool.parameters, self.rules).adapt(&tool.parameters, 0);
        if let Some(parameters) = parameters.as_object_mut() {
            parameters.insert("type".into(), "object".into());
            parameters.entry("properties").or_insert(json!({}));
        }
        let function = json!({"name": tool.name, "description": tool.description, "parameters": parameters});
        let json = serde_json::value::to_raw_value(&json!({"type": "function", "function": function}))
            .expect("a JSON value can be written");
        Declaration { tokens: estimate_tokens(json.get()), json }
    }
}

/// The schema to send for a reply, and whether the provider may be told to enforce it.
pub fn for_format(schema: &Value, rules: SchemaRules) -> (Value, bool) {
    // Nothing would turn a string back into an open object here.
    let rules = if rules == SchemaRules::Closed { SchemaRules::Basic } else { rules };
    let loose = Adapter::new(schema, rules).adapt(schema, 0);
    let mut closed = loose.clone();
    let strict = rules == SchemaRules::Full && loose["type"] == "object" && close(&mut closed);
    (if strict { closed } else { loose }, strict)
}

/// Forbids unlisted properties throughout. False if the schema does not qualify for strict mode.
fn close(schema: &mut Value) -> bool {
    let Some(node) = schema.as_object_mut() else { return false };
    let allowed = |keyword: &str| {
        BASIC_KEYWORDS.contains(&keyword) || BOUNDS.contains(&keyword) || keyword == "additionalProperties"
    };
    if !node.keys().all(|keyword| allowed(keyword)) || !(node.contains_key("type") || node.contains_key("anyOf")) {
        return false;
    }
    if has_type(node, "object") {
        let Some(Value::Object(properties)) = node.get("properties") else { return false };
        let required = node.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let all_required = required.len() == properties.len()
            && required.iter().all(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
        if !all_required || *node.entry("additionalProperties").or_insert(false.into()) != false {
            return false;
        }
    }
    node.iter_mut().all(|(keyword, value)| match (keyword.as_str(), value) {
        ("properties", Value::Object(properties)) => properties.values_mut().all(close),
        ("anyOf", Value::Array(choices)) => choices.iter_mut().all(close),
        ("items", items) => close(items),
        _ => true,
    })
}

fn has_type(node: &Map<String, Value>, name: &str) -> bool {
    node.get("type").is_some_and(|kind| kind == name || kind.as_array().is_some_and(|all| all.contains(&name.into())))
}

struct Adapter<'a> {
    root: &'a Value,
    rules: SchemaRules,
    references_left: usize,
}

impl<'a> Adapter<'a> {
    fn new(root: &'a Value, rules: SchemaRules) -> Self {
        Self { root, rules, references_left: MAX_REFERENCES }
    }

    fn adapt(&mut self, schema: &Value, depth: usize) -> Value {
        let mut node = self.inline(schema, depth);
        node.retain(|keyword, value| match keyword.as_str() {
            "$schema" | "$id" | "$defs" | "definitions" | "title" => false,
            "format" => value.as_str().is_some_and(|format| STRING_FORMATS.contains(&format)),
            _ => true,
        });
        if self.rules != SchemaRules::Full {
            node = self.simplify(node, depth);
        }
        if has_type(&node, "array") {
            node.entry("items").or_insert(json!({}));
        }
        for (keyword, value) in &mut node {
            let mut adapt = |inner: &mut Value| *inner = self.adapt(inner, depth + 1);
            match (keyword.as_str(), value) {
                ("properties" | "patternProperties", Value::Object(named)) => named.values_mut().for_each(adapt),
                ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(list)) => list.iter_mut().for_each(adapt),
                ("items", inner) | ("additionalProperties" | "not", inner @ Value::Object(_)) => adapt(inner),
                _ => {}
            }
        }
        if self.rules == SchemaRules::Closed && depth > 0 {
            name_a_type(&mut node);
        }
        node.into()
    }

    /// The schema's keywords, with those of a local `$ref` or a lone `allOf` in place of it.
    fn inline(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        let mut node = schema.as_object().cloned().unwrap_or_default();
        loop {
            let other = if let Some(reference) = node.shift_remove("$ref") {
                self.references_left = self.references_left.saturating_sub(1);
                let pointer = reference.as_str().and_then(|reference| reference.strip_prefix('#'));
                let within_limits = depth < MAX_DEPTH && self.references_left > 0;
                pointer.and_then(|pointer| self.root.pointer(pointer)).filter(|_| within_limits).cloned()
            } else if node.get("allOf").and_then(Value::as_array).is_some_and(|all| all.len() == 1) {
                node.shift_remove("allOf").map(|mut all| all[0].take())
            } else {
                return node;
            };
            if let Some(Value::Object(other)) = other {
                for (keyword, value) in other {
                    node.entry(keyword).or_insert(value);
                }
            }
        }
    }

    fn simplify(&mut self, mut node: Map<String, Value>, depth: usize) -> Map<String, Value> {
        if let Some(only) = node.shift_remove("const") {
            node.insert("enum".into(), json!([only]));
        }
        if let Some(Value::Array(mut choices)) = node.shift_remove("anyOf").or_else(|| node.shift_remove("oneOf")) {
            choices.retain(|choice| choice["type"] != "null");
            match &choices[..] {
                [] => {}
                [only] => {
                    let mut only = self.inline(only, depth);
                    only.extend(node);
                    return self.simplify(only, depth + 1);
                }
                _ => drop(node.insert("anyOf".into(), choices.into())),
            }
        }
        if let Some(Value::Array(kinds)) = node.get("type") {
            let kind = kinds.iter().find(|kind| *kind != "null").cloned();
            node.insert("type".into(), kind.unwrap_or("string".into()));
        }
        if let Some(Value::Array(values)) = node.get_mut("enum") {
            values.retain(|value| !value.is_null());
            if values.is_empty() || !values.iter().all(Value::is_string) {
                move_to_description(&mut node, "enum");
            }
        }
        let listed = node.get("properties").cloned().unwrap_or_default();
        if let Some(Value::Array(required)) = node.get_mut("required") {
            required.retain(|name| name.as_str().is_some_and(|name| listed.get(name).is_some()));
        }
        BOUNDS.iter().for_each(|bound| move_to_description(&mut node, bound));
        node.retain(|keyword, _| BASIC_KEYWORDS.contains(&keyword.as_str()));
        node
    }
}

/// Gives an untyped value or an open object the one type that can stand for anything.
fn name_a_type(node: &mut Map<String, Value>) {
    let has_properties = node.get("properties").and_then(Value::as_object).is_some_and(|listed| !listed.is_empty());
    if has_type(node, "object") && !has_properties {
        node.retain(|keyword, _| keyword == "description");
        describe(node, "A JSON object, written as a string.");
    }
    if !node.contains_key("anyOf") {
        node.entry("type").or_insert(if has_properties { "object" } else { "string" }.into());
    }
}

fn move_to_description(node: &mut Map<String, Value>, keyword: &str) {
    if let Some(value) = node.shift_remove(keyword) {
        describe(node, &format!("({keyword}: {value})"));
    }
}

fn describe(node: &mut Map<String, Value>, more: &str) {
    let description = node.get("description").and_then(Value::as_str).unwrap_or_default();
    node.insert("description".into(), format!("{description} {more}").trim_start().into());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(schema: &Value, rules: SchemaRules) -> Value {
        Adapter::new(schema, rules).adapt(schema, 0)
    }

    #[test]
    fn closed_rules_leave_only_what_every_provider_takes() {
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "additionalProperties": false,
            "$defs": {"Unit": {"const": "km"}},
            "required": ["title", "unlisted"],
            "properties": {
                "title": {"anyOf": [{"$ref": "#/$defs/Unit"}, {"type": "null"}]},
                "days": {"type": ["integer", "null"], "format": "uint32", "minimum": 1},
                "arguments": {"type": "object"},
                "tags": {"type": "array"},
            },
        });
        let expected = json!({"type": "object", "required": ["title"], "properties": {
            "title": {"type": "string", "enum": ["km"]},
            "days": {"type": "integer", "description": "(minimum: 1)"},
            "arguments": {"type": "string", "description": "A JSON object, written as a string."},
            "tags": {"type": "array", "items": {"type": "string"}},
        }});
        assert_eq!(adapted(&schema, SchemaRules::Closed), expected);
    }

    #[test]
    fn circular_references_come_to_an_end() {
        let again = json!({"$ref": "#"});
        let tree = json!({"type": "object", "properties": {"a": again, "b": again, "c": again, "d": again}});
        for schema in [json!({"allOf": [again]}), json!({"anyOf": [again]}), again, tree] {
            for rules in [SchemaRules::Full, SchemaRules::Closed] {
                let text = adapted(&schema, rules).to_string();
                assert!(!text.contains("$ref") && text.len() < 32_000, "{schema}");
            }
        }
    }

    #[test]
    fn a_format_is_strict_only_if_closing_it_loses_nothing() {
        let strict = |property: Value, required: Value| {
            let schema = json!({"type": "object", "properties": {"a": property}, "required": required});
            let (sent, strict) = for_format(&schema, SchemaRules::Full);
            assert_eq!(sent == schema, !strict);
            strict
        };
        assert!(strict(json!({"type": "array", "items": {"type": "string"}}), json!(["a"])));
        assert!(!strict(json!({"type": "string"}), json!([])));
        assert!(!strict(json!({"type": "string", "minLength": 2}), json!(["a"])));
        assert!(!strict(json!({"type": "object"}), json!(["a"])));
    }
}
