//! Rewrites JSON Schemas into what a provider accepts. Arguments and outputs are still checked against the original.

mod merge;
#[cfg(test)]
mod tests;

use merge::describe;
use serde_json::{Map, Value, json};

use crate::{config::SchemaRules, domain::ToolSpec};

/// References stop being inlined beyond these, as they may be circular or multiply.
const MAX_DEPTH: usize = 10;
const MAX_REFERENCES: usize = 200;

const BASIC_KEYWORDS: [&str; 7] = ["type", "description", "enum", "properties", "required", "items", "anyOf"];
const BOUNDS: [&str; 4] = ["minimum", "maximum", "minItems", "maxItems"];
const HOLDS_A_SCHEMA: [&str; 7] = ["additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"];
const STRING_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// A tool as it stands in a request's `tools`. Its parameters are one plain object, as OpenAI and Anthropic demand.
pub fn declare(tool: &ToolSpec, rules: SchemaRules) -> Value {
    let mut rewriter = Rewriter::new(&tool.parameters, rules);
    let mut root = rewriter.flatten(&tool.parameters, 0);
    root.retain(|keyword, _| !["not", "enum", "const", "if", "then", "else"].contains(&keyword.as_str()));
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert(json!({}));
    let mut declaration = json!({"type": "function", "function": {"name": tool.name, "description": tool.description}});
    declaration["function"]["parameters"] = rewriter.rewrite_node(root, 0);
    declaration
}

/// The schema to send for a reply, and whether the provider may be told to enforce it.
pub fn for_format(schema: &Value, rules: SchemaRules) -> (Value, bool) {
    // Nothing would turn a string back into an open object here.
    let rules = if rules == SchemaRules::Closed { SchemaRules::Basic } else { rules };
    let loose = Rewriter::new(schema, rules).rewrite(schema, 0);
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

struct Rewriter<'a> {
    root: &'a Value,
    rules: SchemaRules,
    references_left: usize,
}

impl<'a> Rewriter<'a> {
    fn new(root: &'a Value, rules: SchemaRules) -> Self {
        Self { root, rules, references_left: MAX_REFERENCES }
    }

    fn rewrite(&mut self, schema: &Value, depth: usize) -> Value {
        let node = self.inline(schema, depth);
        self.rewrite_node(node, depth)
    }

    fn rewrite_node(&mut self, mut node: Map<String, Value>, depth: usize) -> Value {
        node.retain(|keyword, value| match keyword.as_str() {
            "$schema" | "$id" | "$defs" | "definitions" | "title" => false,
            "format" => value.as_str().is_some_and(|format| STRING_FORMATS.contains(&format)),
            _ => true,
        });
        if self.rules != SchemaRules::Full {
            node = self.simplify(node, depth);
        }
        // Servers that compile a schema into a grammar have no look-around, flags or named groups.
        if node.get("pattern").and_then(Value::as_str).is_some_and(|text| text.replace("(?:", "(").contains("(?")) {
            move_to_description(&mut node, "pattern");
        }
        if has_type(&node, "array") {
            node.entry("items").or_insert(json!({}));
        }
        for (keyword, value) in &mut node {
            let mut rewrite = |inner: &mut Value| *inner = self.rewrite(inner, depth + 1);
            match (keyword.as_str(), value) {
                ("properties" | "patternProperties", Value::Object(named)) => named.values_mut().for_each(rewrite),
                ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(list)) => list.iter_mut().for_each(rewrite),
                ("items", inner) => rewrite(inner),
                (keyword, inner @ Value::Object(_)) if HOLDS_A_SCHEMA.contains(&keyword) => rewrite(inner),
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

    /// The schema with the properties of its `allOf`, `anyOf` and `oneOf` in place of those keywords.
    fn flatten(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        let mut node = self.inline(schema, depth);
        for keyword in ["allOf", "anyOf", "oneOf"] {
            let Some(Value::Array(branches)) = node.shift_remove(keyword) else { continue };
            let branches: Vec<Value> = branches.iter().map(|branch| self.flatten(branch, depth + 1).into()).collect();
            merge::branches(&mut node, &branches, keyword == "allOf");
        }
        node
    }

    fn simplify(&mut self, mut node: Map<String, Value>, depth: usize) -> Map<String, Value> {
        if node.contains_key("allOf") {
            node = self.flatten(&node.into(), depth);
        }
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
        BOUNDS.iter().chain(&["pattern"]).for_each(|bound| move_to_description(&mut node, bound));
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
