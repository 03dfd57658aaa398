//! The object that models put around a call's arguments: `{"name": …, "arguments": …}` and its relatives.

use serde_json::{Map, Value};

pub const NAME_KEYS: &[&str] = &["name", "tool", "tool_name", "function", "action", "recipient_name"];
pub const ARGUMENT_KEYS: &[&str] =
    &["arguments", "parameters", "args", "params", "kwargs", "properties", "input", "action_input", "tool_input"];
const OTHER_KEYS: &[&str] = &["id", "call_id", "type", "index", "thought"];

pub struct Envelope<'v> {
    pub name: Option<&'v str>,
    pub arguments: Option<&'v Value>,
}

impl<'v> Envelope<'v> {
    /// `None` if the object has any member that an envelope would not have.
    pub fn open(object: &'v Map<String, Value>) -> Option<Self> {
        let mut envelope = Self { name: None, arguments: None };
        for (key, value) in object {
            match (key.as_str(), value) {
                ("function", Value::Object(inner)) => envelope = Self::open(inner)?,
                (key, Value::String(name)) if NAME_KEYS.contains(&key) => envelope.name = Some(name),
                (key, _) if ARGUMENT_KEYS.contains(&key) && envelope.arguments.is_none() => {
                    envelope.arguments = Some(value);
                }
                (key, _) if OTHER_KEYS.contains(&key) => {}
                _ => return None,
            }
        }
        Some(envelope)
    }
}
