//! The `calculator` tool: arithmetic with Python's precedence, exact wherever the result is a fraction.
//!
//! It would rather refuse than guess. An expression with two common readings gets a message that shows how to
//! write each, and an inexact result is cut to the digits that its error bound supports.

mod commas;
mod dates;
mod display;
mod functions;
mod lexer;
mod number;
mod parser;
mod quantity;
mod scales;
#[cfg(test)]
mod tests;
mod units;

use schemars::JsonSchema;
use serde::Deserialize;

use self::parser::Answer;
use super::off_runtime;
use crate::tools::{About, Output, Tool, ToolContext, ToolError};

const MAX_CHARS: usize = 12_000;
const MAX_DEPTH: usize = 64;

/// An error is a sentence for the model.
type CalcResult<T> = Result<T, String>;

pub struct Calculator;

#[derive(Deserialize, JsonSchema)]
pub struct CalculatorArgs {
    expression: String,
}

impl Tool for Calculator {
    type Args = CalculatorArgs;

    fn about(&self) -> About {
        About::read_only(
            "calculator",
            "Exact arithmetic: + - * / // % ^ !, 15% of 80, sqrt, ln, log10, sin (radians), units (5 mi to km), \
             ISO dates (date - date, date + 9 days). No variables.",
        )
    }

    async fn call(&self, _: &ToolContext<'_>, CalculatorArgs { expression }: Self::Args) -> Result<Output, ToolError> {
        let is_light = is_light(&expression);
        let work = move || evaluate(&expression).map_err(ToolError::Failed);
        if is_light { work() } else { off_runtime(work).await? }
    }
}

/// Without powers or functions a result is no longer than its input, so this is cheaper than changing threads.
fn is_light(expression: &str) -> bool {
    expression.len() <= 120
        && !expression.contains("**")
        && expression.bytes().all(|byte| byte.is_ascii_digit() || b" .,+-*/%()".contains(&byte))
}

fn too_deep() -> String {
    format!("the expression is nested more than {MAX_DEPTH} deep")
}

fn evaluate(expression: &str) -> CalcResult<Output> {
    if expression.chars().count() > MAX_CHARS {
        return Err(format!("the expression is longer than {MAX_CHARS} characters: split it up"));
    }
    let expression = &expression.replace(['−', '–', '‑'], "-");
    dates::refuse_other_spellings(expression)?;
    match parser::evaluate(&lexer::tokens(expression)?)? {
        Answer::Quantity(quantity) => display::output(quantity),
        Answer::Date(date) => Ok(date.to_string().into()),
        // A later step can calculate with the count.
        Answer::Days(count) => {
            Ok(Output { number: count.integer().map(ToString::to_string), ..display::output(dates::days(count))? })
        }
    }
}
