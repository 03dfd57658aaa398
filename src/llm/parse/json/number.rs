//! Keeps every digit of a number, or refuses it.
//!
//! A [`Value`] holds 64 bits of a number and not its spelling. So a number that would be printed differently, such as
//! `1.10` or `25000000000000000001`, is first wrapped with its spelling. A schema that wants a string takes that
//! spelling, and [`exact`] unwraps the rest.
//!
//! The `arbitrary_precision` feature of `serde_json` is no way out: it applies to every crate in the program, and
//! `jsonwebtoken` then refuses any token whose `exp` has a fraction.

use serde_json::{Number, Value, json};

use super::error::ParseError;
use crate::domain::headline;

/// The key of the wrapper. `serde_json` reserves it too, and would misread a stored object that had it.
pub const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// `text` as a number, wrapped if that is needed to keep its spelling. Such a value must go through a repair.
pub fn number(text: &str) -> Option<Value> {
    text.parse::<f64>().ok().filter(|_| text.contains(|c: char| c.is_ascii_digit()))?;
    let plain = text.parse::<Number>().ok().filter(|number| number.to_string() == text);
    Some(plain.map_or_else(|| json!({RESERVED_KEY: text}), Value::Number))
}

/// The spelling of a wrapped number.
pub fn spelling(value: &Value) -> Option<&str> {
    value.get(RESERVED_KEY)?.as_str()
}

/// `value` with each wrapped number as an equal plain one: `19.90` becomes `19.9`.
pub fn exact(value: &Value) -> Result<Value, ParseError> {
    if let Some(text) = spelling(value) {
        serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|_| ParseError::Malformed)?;
        // An integer beyond 64 bits would arrive as a float, even if it is round.
        let may_be_float = text.contains(['.', 'e', 'E']) || text == "-0";
        let equal = text.parse::<Number>().ok().filter(|it| may_be_float && digits(&it.to_string()) == digits(text));
        return equal.map(Value::Number).ok_or_else(|| ParseError::Inexact(headline(text, 80)));
    }
    match value {
        Value::Array(items) => items.iter().map(exact).collect(),
        Value::Object(members) => members.iter().map(|(name, value)| Ok((name.clone(), exact(value)?))).collect(),
        _ => Ok(value.clone()),
    }
}

/// The significant digits. A float that has the same ones as the text it was read from also has the same exponent.
fn digits(text: &str) -> String {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}
