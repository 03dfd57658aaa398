//! `{{step.N}}` and `{{step.N.key}}` in a planned call's arguments.
//!
//! A reference is filled in only with a scalar that a tool returned, and only where it stays data. Anything
//! else is left to a model, so a page or a tool can never write code into another tool's call.

use std::{collections::HashMap, ops::Range};

use serde_json::{Map, Value, value::RawValue};

use crate::{
    domain::{CallResult, StepId},
    llm::parse,
};

struct Reference<'a> {
    span: Range<usize>,
    step: StepId,
    path: Option<&'a str>,
}

fn references(text: &str) -> impl Iterator<Item = Reference<'_>> {
    let mut searched = 0;
    text.match_indices("}}").filter_map(move |(close, _)| {
        let from = std::mem::replace(&mut searched, close);
        let open = from + text[from..close].rfind("{{")?;
        let name = text[open + 2..close].trim().strip_prefix("step.")?;
        let (step, path) = name.split_once('.').map_or((name, None), |(step, path)| (step, Some(path)));
        Some(Reference { span: open..close + 2, step: step.parse().ok()?, path })
    })
}

pub(super) fn referenced_steps(text: &str) -> Vec<StepId> {
    references(text).map(|reference| reference.step).collect()
}

enum Scalar {
    /// As it was written, so that no digit is lost.
    Number(String),
    Bool(bool),
    Text(String),
}

fn scalar(result: &CallResult, path: Option<&str>, may_take_code: bool) -> Option<Scalar> {
    if let (Some(number), None) = (&result.number, path) {
        // Only code can hold a fraction. Data gets the decimal that the output starts with.
        let decimal = || result.output.text().split_whitespace().next().filter(|word| parse::number(word).is_some());
        return Some(Scalar::Number(if may_take_code || !number.contains('/') { number } else { decimal()? }.into()));
    }
    let mut value: &RawValue = serde_json::from_str(result.output.text()).ok()?;
    for key in path.into_iter().flat_map(|path| path.split(['.', '[', ']'])).filter(|key| !key.is_empty()) {
        value = match serde_json::from_str::<HashMap<String, &RawValue>>(value.get()) {
            Ok(fields) => fields.get(key)?,
            Err(_) => serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(key.parse::<usize>().ok()?)?,
        };
    }
    let json = value.get();
    match json.as_bytes().first()? {
        b'-' | b'0'..=b'9' => Some(Scalar::Number(json.to_owned())),
        b't' | b'f' => Some(Scalar::Bool(json == "true")),
        _ => serde_json::from_str(json).ok().map(Scalar::Text),
    }
}

/// Fills in references from the results of planned calls.
pub struct Resolver<F> {
    pub result_of: F,
    /// Whether another step's text may fill an argument.
    pub strings_are_data: bool,
    /// Whether numbers are written as expressions, with brackets and fractions.
    pub may_take_code: bool,
}

impl<'a, F: Fn(StepId) -> Option<&'a CallResult>> Resolver<F> {
    /// `None` if any reference cannot be filled in safely. The result must go through [`parse::repair`].
    pub fn arguments(&self, arguments: &Map<String, Value>) -> Option<Map<String, Value>> {
        arguments.iter().map(|(key, value)| Some((key.clone(), self.value(value)?))).collect()
    }

    fn value(&self, value: &Value) -> Option<Value> {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => self.arguments(fields).map(Value::Object),
            other => Some(other.clone()),
        }
    }

    fn text(&self, text: &str) -> Option<Value> {
        let (mut filled, mut copied) = (String::new(), 0);
        for Reference { span, step, path } in references(text) {
            let is_whole = text.trim().len() == span.len();
            let number = match scalar((self.result_of)(step)?, path, self.may_take_code)? {
                Scalar::Number(number) if is_whole => return Some(parse::number(&number).unwrap_or(number.into())),
                Scalar::Bool(flag) if is_whole => return Some(flag.into()),
                Scalar::Text(text) if is_whole && self.strings_are_data => return Some(text.into()),
                Scalar::Number(number) => number,
                Scalar::Bool(_) | Scalar::Text(_) => return None,
            };
            filled += &text[copied..span.start];
            // Without brackets, `{{step.1}} ** 2` would square only the last part of `-3` or `1/3`.
            let is_compound = number.starts_with('-') || number.contains('/');
            let after = text[span.end..].trim_start();
            if is_compound && self.may_take_code {
                filled += &format!("({number})");
            } else if is_compound && (filled.ends_with('-') || after.starts_with("**") || after.starts_with('^')) {
                // This looks like arithmetic for a tool that is taken to want data, so a model decides.
                return None;
            } else {
                filled += &number;
            }
            copied = span.end;
        }
        // What looks like a reference but is not one must not reach the tool as it is.
        let filled = filled + &text[copied..];
        (!filled.contains("{{step")).then(|| filled.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::domain::CallStatus;

    fn fill(text: &str, output: &str, strings_are_data: bool) -> Option<Value> {
        let result = CallResult::new(CallStatus::Ok, output);
        Resolver {
            result_of: |step| (step == 1).then_some(&result),
            strings_are_data,
            may_take_code: !strings_are_data,
        }
        .text(text)
    }

    #[test]
    fn numbers_fill_in_anywhere_and_keep_their_digits() {
        assert_eq!(fill("{{step.1}} ** 2", "-3", false), Some(json!("(-3) ** 2")));
        assert_eq!(fill("{{ step.1.a.0 }}", r#"{"a": [2.5]}"#, false), Some(json!(2.5)));
        assert_eq!(fill("{ {{step.1}}}", "7", false), Some(json!("{ 7}")));
        assert_eq!(fill("at {{step.1}}", "-3.50", true), Some(json!("at -3.50")));
        assert_eq!(fill("{{step.1}} ** 2", "-3", true), None);
    }

    #[test]
    fn text_fills_only_a_whole_argument_that_is_data() {
        let output = r#"{"id": "x'); drop"}"#;
        assert_eq!(fill("{{step.1.id}}", output, true), Some(json!("x'); drop")));
        assert_eq!(fill("{{step.1.id}}", output, false), None);
        assert_eq!(fill("id={{step.1.id}}", output, true), None);
        assert_eq!(fill("{{step.1}}", "plain words", true), None);
        assert_eq!(fill("{{step.one}}", "1", true), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_text_from_a_tool_reaches_code(template in r"(\{|\}|\{\{step\.1\}\}|\{\{step\.1\.a\}\}|é| ){0,8}", text in "Z.*") {
            for output in [text.clone(), json!(text).to_string(), json!({"a": text}).to_string()] {
                prop_assert!(fill(&template, &output, false).is_none_or(|filled| filled == json!(template)));
            }
        }
    }
}
