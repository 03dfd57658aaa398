//! Lists the fields that a schema describes, for telling a model what a tool returns.

use std::collections::VecDeque;

use serde_json::Value;

use super::walk::target;

/// Each field costs tokens in every prompt.
const MAX_FIELDS: usize = 24;
const MAX_PATH_BYTES: usize = 80;
/// A schema may refer to itself.
const MAX_VISITS: usize = 200;

/// The paths to the values that `root` describes, such as `items.0.sku`. The shallowest come first.
pub fn fields(root: &Value) -> Vec<String> {
    let (mut found, mut queue) = (Vec::new(), VecDeque::from([(String::new(), root)]));
    for _ in 0..MAX_VISITS {
        let Some((path, schema)) = queue.pop_front().filter(|_| found.len() < MAX_FIELDS) else { break };
        let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        let referred = schema["$ref"].as_str().and_then(|reference| target(root, reference));
        let choices = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array());
        let same = referred.into_iter().chain(choices.flatten()).map(|inner| (path.clone(), inner));
        let members = schema["properties"].as_object().into_iter().flatten().map(|(name, inner)| (below(name), inner));
        let items = schema.get("items").map(|inner| (below("0"), inner));

        let waiting = queue.len();
        queue.extend(same.chain(members).chain(items).filter(|(_, inner)| inner["type"] != "null").take(MAX_VISITS));
        if queue.len() == waiting && (1..=MAX_PATH_BYTES).contains(&path.len()) && !found.contains(&path) {
            found.push(path);
        }
    }
    found
}
