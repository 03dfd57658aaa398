//! Schemas as people and generators write them: OpenAPI's `nullable`, forms of older drafts, and plain mistakes.

use jsonschema::draft202012::meta;
use serde_json::{Value, json};

use super::walk::{self, Keywords};

/// Rewrites one subschema so that the validator reads it as its author meant it.
pub fn prepare(keywords: &mut Keywords, lenient: bool) {
    if keywords.get("nullable").is_some_and(|nullable| nullable == true) {
        allow_null(keywords);
    }
    // JavaScript and most other engines read the dash in `[\w-.]` as itself.
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        *pattern = ["\\w-", "\\d-", "\\s-"].iter().fold(pattern.clone(), |it, class| escape_dash(&it, class));
    }
    // Alternatives that only an unchecked keyword, such as `format`, tells apart would all match.
    if lenient && let Some(alternatives) = keywords.shift_remove("oneOf") {
        keywords.entry("anyOf").or_insert(alternatives);
    }
    // Only some engines know classes such as `[:alpha:]`.
    if lenient && keywords.get("pattern").and_then(Value::as_str).is_some_and(|it| it.contains(":]")) {
        keywords.shift_remove("pattern");
    }
    // Which names these patterns cover depends on the engine, and so does which names are left over.
    if lenient && keywords.shift_remove("patternProperties").is_some() {
        keywords.retain(|keyword, _| keyword != "additionalProperties" && keyword != "unevaluatedProperties");
    }
}

fn escape_dash(pattern: &str, class: &str) -> String {
    let pieces = pattern.split("\\\\").map(|piece| piece.replace(class, &class.replace('-', "\\x2D")));
    pieces.collect::<Vec<_>>().join("\\\\")
}

fn allow_null(keywords: &mut Keywords) {
    for (keyword, added) in [("type", json!("null")), ("enum", Value::Null)] {
        match keywords.get_mut(keyword) {
            Some(Value::Array(listed)) if !listed.contains(&added) => listed.push(added),
            Some(one) if one.is_string() && *one != added => *one = json!([one, added]),
            _ => {}
        }
    }
    let applied: Keywords =
        ["$ref", "allOf", "anyOf", "oneOf", "const"].iter().filter_map(|it| keywords.shift_remove_entry(*it)).collect();
    if !applied.is_empty() {
        keywords.insert("anyOf".into(), json!([applied, {"type": "null"}]));
    }
}

/// Makes a valid schema of another program's, keeping all that has one meaning. A valid one stays as it is.
pub fn standardize(mut schema: Value) -> Value {
    let (original, is_valid) =
        (schema.clone(), jsonschema::meta::validator_for(&schema).is_ok_and(|it| it.is_valid(&schema)));
    let mut required = Vec::new();
    walk::subschemas(&mut schema, "", &mut |keywords, pointer| {
        relink(keywords, pointer, &original);
        if !is_valid {
            required.extend(keywords.get("required").filter(|it| *it == true).map(|_| pointer.to_owned()));
            modernize(keywords);
        }
    });
    // Draft 3 says `required: true` on the property itself.
    for (owner, name) in required.iter().filter_map(|pointer| pointer.rsplit_once("/properties/")) {
        if let Some(Value::Object(owner)) = schema.pointer_mut(owner).filter(|_| !name.contains(['/', '~']))
            && let Value::Array(names) = owner.entry("required").or_insert(json!([]))
            && !names.contains(&name.into())
        {
            names.push(name.into());
        }
    }
    schema
}

/// A schema that was pasted into another still refers to its `$defs` as if it were the root.
fn relink(keywords: &mut Keywords, pointer: &str, root: &Value) {
    let Some(Value::String(reference)) = keywords.get("$ref") else { return };
    let is_anchor = reference.starts_with('#') && !reference.starts_with("#/");
    if is_anchor || walk::target(root, reference).is_some() {
        return;
    }
    let scopes = pointer.match_indices('/').map(|(at, _)| &pointer[..at]).chain([pointer]).rev();
    let mut meant = scopes.filter_map(|scope| Some(format!("#{scope}{}", reference.strip_prefix('#')?)));
    match meant.find(|reference| walk::target(root, reference).is_some()) {
        Some(reference) => keywords.insert("$ref".into(), reference.into()),
        None => keywords.shift_remove("$ref"),
    };
}

/// Translates the forms of older drafts, and drops each keyword that is still invalid.
fn modernize(keywords: &mut Keywords) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(flag).is_some_and(|flag| flag == true)
            && let Some(bound) = keywords.shift_remove(bound)
        {
            keywords.insert(flag.into(), bound);
        }
    }
    if let Some(tuple) = keywords.get_mut("items").filter(|items| items.is_array()).map(Value::take) {
        keywords.insert("prefixItems".into(), tuple);
        keywords["items"] = keywords.shift_remove("additionalItems").unwrap_or(json!({}));
    }
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        properties.values_mut().filter(|it| !it.is_object() && !it.is_boolean()).for_each(|it| *it = json!({}));
    }
    keywords.retain(|name, value| name != "$schema" && name != "$id" && meta::is_valid(&json!({name: value})));
}
