//! Visits the subschemas of a schema, but not the data in keywords such as `enum` and `default`.

use serde_json::{Map, Value};

pub type Keywords = Map<String, Value>;

const DATA: &[&str] = &["enum", "const", "default", "examples", "dependentRequired"];
/// Keywords whose value maps names to subschemas.
const BY_NAME: &[&str] =
    &["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];

/// Calls `visit` with each subschema and its JSON Pointer, inner ones first. A `$ref` may point into a keyword that
/// no draft knows, so objects there count too. A boolean subschema is visited as an empty one that is thrown away.
pub fn subschemas(schema: &mut Value, pointer: &str, visit: &mut impl FnMut(&mut Keywords, &str)) {
    let below = |pointer: &str, name: &str| format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
    match schema {
        Value::Bool(_) => visit(&mut Keywords::new(), pointer),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, item)| subschemas(item, &format!("{pointer}/{at}"), visit));
        }
        Value::Object(keywords) => {
            for (keyword, value) in keywords.iter_mut().filter(|(keyword, _)| !DATA.contains(&keyword.as_str())) {
                let pointer = below(pointer, keyword);
                match value {
                    Value::Object(named) if BY_NAME.contains(&keyword.as_str()) => {
                        named.iter_mut().for_each(|(name, inner)| subschemas(inner, &below(&pointer, name), visit));
                    }
                    _ => subschemas(value, &pointer, visit),
                }
            }
            visit(keywords, pointer);
        }
        _ => {}
    }
}

/// What a `$ref` such as `#/$defs/name` points to in `root`.
pub fn target<'s>(root: &'s Value, reference: &str) -> Option<&'s Value> {
    root.pointer(percent_encoding::percent_decode_str(reference).decode_utf8_lossy().strip_prefix('#')?)
}
