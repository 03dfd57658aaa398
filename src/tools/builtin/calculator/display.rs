//! Writes a result so that every digit shown is right.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, Zero};

use super::{
    CalcResult,
    number::{Estimate, IMPRECISE, Number},
    quantity::Quantity,
};
use crate::tools::Output;

const MAX_DIGITS: i32 = 15;
/// An inexact result with fewer good digits than this is refused.
const MIN_DIGITS: i32 = 6;
const MAX_DECIMAL_PLACES: u64 = 1_000;
/// A longer fraction helps no reader.
const MAX_FRACTION_CHARS: usize = 40;

pub fn output(quantity: Quantity) -> CalcResult<Output> {
    let (digits, note, number) = match &quantity.number {
        Number::Exact(ratio) => match terminating(ratio) {
            Some(digits) => (digits, None, None),
            None => {
                let fraction = Some(ratio.to_string()).filter(|fraction| fraction.len() <= MAX_FRACTION_CHARS);
                // The whole part is exact, so it is never rounded away.
                let digits = rounded(ratio, MAX_DIGITS.max(magnitude(ratio) + 4));
                (digits, fraction.as_ref().map(|fraction| format!("exactly {fraction}")), fraction)
            }
        },
        inexact => estimated(inexact.estimate()?)?,
    };
    let mut text = if quantity.has_units() { format!("{digits} {}", quantity.label()) } else { digits };
    if let Some(note) = note {
        text += &format!(" ({note})");
    }
    Ok(Output { text, number: number.filter(|_| !quantity.has_units()), ..Output::default() })
}

/// The digits, a note on them, and the number that they stand for.
fn estimated(Estimate { value, error }: Estimate) -> CalcResult<(String, Option<String>, Option<String>)> {
    let good_places = -(2.0 * error).log10().ceil() as i32;
    if value.abs() <= error && good_places > MIN_DIGITS {
        return Ok(("0".into(), Some(format!("to {} decimal places", good_places - 1)), Some("0".into())));
    }
    let ratio = BigRational::from_float(value).filter(|ratio| !ratio.is_zero()).ok_or(IMPRECISE)?;
    match magnitude(&ratio) + 1 + good_places {
        ..MIN_DIGITS => Err(IMPRECISE.into()),
        digits => Ok((rounded(&ratio, digits.min(MAX_DIGITS)), None, None)),
    }
}

/// The whole decimal, if it ends soon enough.
fn terminating(ratio: &BigRational) -> Option<String> {
    if ratio.is_integer() {
        return Some(ratio.numer().to_string());
    }
    let places = ratio.denom().bits().min(MAX_DECIMAL_PLACES) as u32;
    let scaled = ratio.numer() * BigInt::from(10).pow(places);
    (&scaled % ratio.denom()).is_zero().then(|| with_point(&(scaled / ratio.denom()), places as usize))
}

/// To that many significant digits, with an exponent where zeros would pass for digits or be hard to count.
fn rounded(ratio: &BigRational, digits: i32) -> String {
    let exponent = magnitude(ratio);
    let places = digits - 1 - exponent;
    let significant = (ratio * ten_to(places)).round().to_integer();
    match usize::try_from(places) {
        Ok(places) if exponent >= -7 => with_point(&significant, places),
        _ => format!("{}e{exponent}", with_point(&significant, digits as usize - 1)),
    }
}

fn with_point(scaled: &BigInt, places: usize) -> String {
    let digits = format!("{:0>width$}", scaled.magnitude().to_string(), width = places + 1);
    let (whole, decimals) = digits.split_at(digits.len() - places);
    let sign = if scaled.is_negative() { "-" } else { "" };
    match decimals.trim_end_matches('0') {
        "" => format!("{sign}{whole}"),
        decimals => format!("{sign}{whole}.{decimals}"),
    }
}

/// The power of ten of the first digit.
fn magnitude(ratio: &BigRational) -> i32 {
    let length = |whole: &BigInt| whole.magnitude().to_string().len() as i32;
    let upper = length(ratio.numer()) - length(ratio.denom());
    upper - i32::from(ratio.abs() < ten_to(upper))
}

fn ten_to(exponent: i32) -> BigRational {
    BigRational::from_integer(10.into()).pow(exponent)
}
