//! Tools in words, for prompts that cannot declare them.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::domain::ToolSpec;

/// One entry of a list for each tool.
pub(super) fn describe(tools: &[Arc<ToolSpec>]) -> String {
    let entry = |tool: &Arc<ToolSpec>| {
        let signature = signature(&tool.parameters);
        let parameters = signature.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(&signature);
        format!("- {}({parameters}): {}", tool.name, tool.description)
    };
    tools.iter().map(entry).collect::<Vec<_>>().join("\n")
}

/// A schema as `{city: string, days?: integer}`, which is shorter, and which models do not copy into their calls.
pub fn signature(schema: &Value) -> String {
    let Some(mut keywords) = schema.as_object().cloned() else { return schema.to_string() };
    let mut take = |keyword| keywords.shift_remove(keyword).unwrap_or_default();
    let (required, description) = (take("required"), take("description"));
    take("additionalProperties");
    let mut text = match (take("type"), take("properties"), take("items")) {
        (_, Value::Object(properties), _) => members(&properties, &required),
        (_, _, items @ Value::Object(_)) => format!("[{}]", signature(&items)),
        (Value::String(kind), ..) => kind,
        (Value::Null, ..) => "any".to_owned(),
        (kinds, ..) => kinds.to_string(),
    };
    if !keywords.is_empty() {
        text = format!("{text} {}", Value::Object(keywords));
    }
    match description {
        Value::String(description) => format!("{text} ({description})"),
        _ => text,
    }
}

fn members(properties: &Map<String, Value>, required: &Value) -> String {
    let member = |(name, schema): (&String, &Value)| {
        let is_required = required.as_array().is_some_and(|names| names.iter().any(|it| it == name));
        format!("{name}{}: {}", if is_required { "" } else { "?" }, signature(schema))
    };
    format!("{{{}}}", properties.iter().map(member).collect::<Vec<_>>().join(", "))
}
