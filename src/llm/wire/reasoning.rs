//! A reply's reasoning: what is reported as thoughts, and what the provider wants back with the tools' results.

use std::mem;

use serde_json::{Map, Value};

#[derive(Default)]
pub struct Reasoning {
    text: String,
    /// How much of the text has been reported.
    reported: usize,
    /// The field that the text came in, if the provider wants it back there.
    field: Option<&'static str>,
    details: Vec<Value>,
}

impl Reasoning {
    pub fn push(&mut self, piece: &str, field: Option<&'static str>) {
        self.text.push_str(piece);
        self.field = field;
    }

    /// The text that has come since the last time, if any.
    pub fn take_unreported(&mut self) -> Option<&str> {
        let start = mem::replace(&mut self.reported, self.text.len());
        Some(self.text[start..].trim()).filter(|thought| !thought.is_empty())
    }

    pub fn detail_count(&self) -> usize {
        self.details.len()
    }

    /// OpenRouter streams an entry of `reasoning_details` in fragments, and takes it back only whole.
    pub fn push_detail(&mut self, fragment: Value) {
        let same_entry = |entry: &&mut Value| {
            entry["type"] == fragment["type"]
                && entry["index"] == fragment["index"]
                && entry["type"] != "reasoning.encrypted"
        };
        match (self.details.iter_mut().rfind(same_entry), fragment) {
            (Some(Value::Object(entry)), Value::Object(fragment)) => {
                for (field, value) in fragment {
                    match (field.as_str(), entry.get_mut(&field), value) {
                        ("text" | "summary", Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
                        (_, Some(_), value) if value.is_null() || value == "" => {}
                        (_, _, value) => drop(entry.insert(field, value)),
                    }
                }
            }
            (_, fragment) => self.details.push(fragment),
        }
    }

    /// The fields to put on the assistant's message when it is sent back.
    pub fn into_fields(self) -> Map<String, Value> {
        let details = (!self.details.is_empty()).then(|| ("reasoning_details".into(), self.details.into()));
        details.into_iter().chain(self.field.map(|field| (field.into(), self.text.into()))).collect()
    }
}
