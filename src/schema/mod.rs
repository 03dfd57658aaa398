//! Checks JSON against a JSON Schema: a tool's arguments, and a run's `output`.
//!
//! A check runs on the caller's thread and does a bounded amount of work, whatever the schema and the value.

mod dialect;
mod fields;
mod meter;
mod output;
mod pattern;
mod walk;

pub use dialect::standardize;
pub use fields::fields;
use jsonschema::{PatternOptions, ValidationError};
use meter::{Counted, MeteredJson, Prices};
pub use output::check as check_output_schema;
use serde_json::Value;
pub use walk::target as referenced;

use crate::domain::headline;

const TOO_COSTLY: &str = "it is too large or too complex to be checked against the schema";
const UNEXPLAINED: &str = "it matches none of the schema's alternatives";

pub struct Validator {
    compiled: jsonschema::Validator<MeteredJson>,
    prices: Prices,
    lenient: bool,
}

impl Validator {
    /// Enforces the whole schema, and refuses one that cannot be enforced.
    pub fn new(schema: &Value) -> Result<Self, String> {
        Self::compile(schema, false)
    }

    /// For a schema whose server checks its own input. What we cannot check, or may read differently, passes.
    pub fn lenient(schema: &Value) -> Self {
        Self::compile(&standardize(schema.clone()), true)
            .or_else(|_| Self::compile(&true.into(), true))
            .expect("`true` is a schema")
    }

    fn compile(schema: &Value, lenient: bool) -> Result<Self, String> {
        let mut schema = schema.clone();
        let mut prices = Prices { per_error: meter::size(&schema), ..Prices::default() };
        walk::subschemas(&mut schema, "", &mut |keywords, _| {
            dialect::prepare(keywords, lenient);
            let names = keywords.get("patternProperties").and_then(Value::as_object);
            prices.per_name_byte += names.into_iter().flatten().map(|(it, _)| pattern::name_price(it)).sum::<usize>();
            prices.per_child += 1;
        });
        let options = jsonschema::options_for::<MeteredJson>()
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(pattern::NAME_BACKTRACKS))
            .with_keyword("pattern", move |_, source, _| pattern::keyword(source, lenient));
        let options = if lenient { options.should_validate_formats(false) } else { options };
        Ok(Self { compiled: options.build(&schema).map_err(|error| error.to_string())?, prices, lenient })
    }

    /// Whether `value` passes. It is quicker than [`Self::check`] for one that does not.
    pub fn accepts(&self, value: &Value) -> bool {
        self.verdict(value).unwrap_or(self.lenient)
    }

    /// Says what is wrong with `value`, in words for a model.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        match self.verdict(value) {
            Some(false) => Err(self.explain(value)),
            None if !self.lenient => Err(TOO_COSTLY.into()),
            _ => Ok(()),
        }
    }

    fn verdict(&self, value: &Value) -> Option<bool> {
        meter::run(Prices { per_error: 0, ..self.prices }, || self.compiled.is_valid(Counted(value)))
    }

    /// Explaining can cost far more than deciding: a failed `anyOf` holds the errors of every branch, at every depth.
    fn explain(&self, value: &Value) -> String {
        // An error may copy a part of the schema, and its path a part of the value.
        let prices = Prices { per_error: 20_000 + self.prices.per_error + meter::size(value), ..self.prices };
        let describe = |error: ValidationError| headline(&format!("{} {error}", error.instance_path()), 200);
        let several = || self.compiled.iter_errors(Counted(value)).take(5).map(describe).collect::<Vec<_>>().join("; ");
        let first = || self.compiled.validate(Counted(value)).err().map(describe);
        meter::run(prices, several).or_else(|| meter::run(prices, first)?).unwrap_or_else(|| UNEXPLAINED.into())
    }
}

/// `3.0` as `3`, within the range where a float is exact.
pub fn as_integer(value: &Value) -> Option<Value> {
    value.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e15).map(|float| (float as i64).into())
}
