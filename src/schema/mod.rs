//! Checking JSON against a JSON Schema: a tool's arguments, and a run's `output`.

mod output;

pub use output::check as check_output_schema;
use serde_json::Value;

use crate::domain::headline;

pub struct Validator(jsonschema::Validator);

impl Validator {
    pub fn new(schema: &Value) -> Result<Self, String> {
        jsonschema::validator_for(schema).map(Self).map_err(|error| error.to_string())
    }

    /// Says what is wrong with `value`, in words for a model.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let describe =
            |error: jsonschema::ValidationError| headline(&format!("{} {error}", error.instance_path()), 200);
        Err(self.0.iter_errors(value).take(5).map(describe).collect::<Vec<_>>().join("; "))
    }
}
