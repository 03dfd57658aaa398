//! Merges the branches of an `allOf`, `anyOf` or `oneOf` into one object schema that allows all that they do.

use serde_json::{Map, Value, json};

/// Adds the properties of `branches` to `node`. `all_hold` is true for `allOf`, and false for alternatives.
pub fn branches(node: &mut Map<String, Value>, branches: &[Value], all_hold: bool) {
    let mut variants = Map::new();
    for (name, schema) in branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten() {
        if let Value::Array(known) = variants.entry(name).or_insert(json!([]))
            && !known.contains(schema)
        {
            known.push(schema.clone());
        }
    }
    for (name, mut schemas) in variants {
        let schema = if all_hold || schemas.get(1).is_none() { schemas[0].take() } else { json!({"anyOf": schemas}) };
        if let Value::Object(properties) = node.entry("properties").or_insert(json!({})) {
            properties.entry(name).or_insert(schema);
        }
    }
    if let Some(kind) = branches.iter().find_map(|branch| branch.get("type")) {
        node.entry("type").or_insert(kind.clone());
    }

    let sets: Vec<Vec<&str>> = branches.iter().map(required).collect();
    let is_needed = |name: &&&str| all_hold || sets.iter().all(|set| set.contains(name));
    for name in sets.iter().flatten().filter(is_needed).map(|name| Value::from(*name)) {
        if let Value::Array(names) = node.entry("required").or_insert(json!([]))
            && !names.contains(&name)
        {
            names.push(name);
        }
    }
    if !sets.iter().flatten().all(|name| is_needed(&name)) {
        let sets: Vec<_> = sets.iter().map(|set| format!("[{}]", set.join(", "))).collect();
        describe(node, &format!("Give one of these sets: {}.", sets.join(", ")));
    }
}

fn required(schema: &Value) -> Vec<&str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// Adds to the description what the schema cannot say.
pub fn describe(node: &mut Map<String, Value>, more: &str) {
    let description = node.get("description").and_then(Value::as_str).unwrap_or_default();
    node.insert("description".into(), format!("{description} {more}").trim_start().into());
}
