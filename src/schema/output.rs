//! Limits on a caller's `output_schema`, so that compiling it is always quick.

use serde_json::Value;

use super::{Validator, pattern, walk};
use crate::domain::headline;

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
/// Forty definitions that each refer twice to the next are a small text, and a trillion checks.
const MAX_VALUES_WRITTEN_OUT: usize = 100_000;
const MAX_PATTERN_STATES: usize = 100_000;

pub fn check(schema: &Value) -> Result<(), String> {
    if !schema.is_object() {
        return Err("must be a JSON Schema object".into());
    }
    if depth(schema) > MAX_DEPTH || schema.to_string().len() > MAX_BYTES {
        return Err(format!("must be within {MAX_BYTES} bytes and {MAX_DEPTH} levels"));
    }
    WrittenOut { root: schema, within: Vec::new(), values: 0 }.count(schema)?;
    if pattern_states(schema) > MAX_PATTERN_STATES {
        return Err("has too many patterns, or patterns with too many repeats".into());
    }
    Validator::new(schema).map(drop).map_err(|error| format!("is not a valid JSON Schema: {}", headline(&error, 200)))
}

fn pattern_states(schema: &Value) -> usize {
    let names = schema["patternProperties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let own = names.chain(schema["pattern"].as_str()).map(pattern::compiled_size);
    own.chain(children(schema).map(pattern_states)).sum()
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

fn depth(value: &Value) -> usize {
    children(value).map(depth).max().unwrap_or(0) + usize::from(value.is_array() || value.is_object())
}

/// Measures a schema as if each `$ref` were replaced by its target, recursion aside.
struct WrittenOut<'a> {
    root: &'a Value,
    /// The references that are being followed.
    within: Vec<&'a str>,
    values: usize,
}

impl<'a> WrittenOut<'a> {
    fn count(&mut self, value: &'a Value) -> Result<(), String> {
        self.values += 1;
        if self.values > MAX_VALUES_WRITTEN_OUT || self.within.len() > MAX_DEPTH {
            return Err(format!(
                "must be within {MAX_VALUES_WRITTEN_OUT} values and {MAX_DEPTH} nested references once each $ref is written out"
            ));
        }
        let unfollowable = || "may refer only to its own parts, as in \"$ref\": \"#/$defs/name\"".to_owned();
        let has = |keyword: &str| value[keyword].is_string();
        // An inner `$id` would change what the references below it mean.
        if has("$dynamicRef") || has("$recursiveRef") || (has("$id") && !std::ptr::eq(value, self.root)) {
            return Err(unfollowable());
        }
        if let Some(reference) = value["$ref"].as_str().filter(|reference| !self.within.contains(reference)) {
            self.within.push(reference);
            self.count(walk::target(self.root, reference).ok_or_else(unfollowable)?)?;
            self.within.pop();
        }
        children(value).try_for_each(|child| self.count(child))
    }
}
