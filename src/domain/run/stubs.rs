//! Results that stand in for tools, so that an evaluation touches nothing real.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::domain::{CallResult, CallStatus};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stubs {
    /// The first that fits a call gives its result.
    pub results: Vec<Stub>,
    /// The tools that really run when no stub fits. Any other call fails.
    pub live_tools: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stub {
    pub tool: String,
    /// Those that the call must have, among others.
    #[serde(default)]
    pub arguments: Map<String, Value>,
    /// Text, or JSON that the model is given as text.
    pub output: Value,
    /// Whether the call fails, with `output` as its error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails: bool,
}

impl Stubs {
    /// The result of a call to a tool that is neither stubbed nor live.
    pub const MISSING: &str = "The tool is not available in this test.";

    /// None if the tool is to run.
    pub fn result(&self, tool: &str, arguments: &Map<String, Value>) -> Option<CallResult> {
        let Some(stub) = self.results.iter().find(|stub| stub.tool == tool && has_members(arguments, &stub.arguments))
        else {
            let is_live = self.live_tools.iter().any(|live| live == tool);
            return (!is_live).then(|| CallResult::new(CallStatus::Error, Self::MISSING));
        };
        let output = stub.output.as_str().map_or_else(|| stub.output.to_string(), str::to_owned);
        Some(CallResult::new(if stub.fails { CallStatus::Error } else { CallStatus::Ok }, output))
    }
}

/// Whether `object` has all of `members`, at any depth. `2` and `2.0` are the same.
pub fn has_members(object: &Map<String, Value>, members: &Map<String, Value>) -> bool {
    members.iter().all(|(name, wanted)| object.get(name).is_some_and(|value| fits(value, wanted)))
}

fn fits(value: &Value, wanted: &Value) -> bool {
    match (value, wanted) {
        (Value::Object(object), Value::Object(members)) => has_members(object, members),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| fits(item, wanted))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => value == wanted,
    }
}
