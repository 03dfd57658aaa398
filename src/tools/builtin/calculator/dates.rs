//! Days between ISO dates, and a date plus or minus some days. A date in any other spelling is refused, because it
//! would otherwise pass for a division or a subtraction.

use jiff::{Span, civil::Date};
use num_traits::ToPrimitive;

use super::{CalcResult, number::Number, quantity::Quantity, units::Unit};

pub const HELP: &str = "a date is a real YYYY-MM-DD, used as in `2027-12-25 - 2027-01-04` or `2027-01-04 + 30 days`. \
                        If this is no date, put spaces around its operators";

/// The ISO date that `text` starts with, and the text after it.
pub fn split_off(text: &str) -> Option<(Date, &str)> {
    let (date, rest) = text.split_at_checked("YYYY-MM-DD".len())?;
    let is_shaped = date.split('-').map(str::len).eq([4, 2, 2]) && !rest.starts_with(|c: char| c.is_ascii_digit());
    Some((is_shaped.then(|| date.parse().ok())??, rest))
}

pub fn days(count: Number) -> Quantity {
    let name = if count.abs().is(1) { "day" } else { "days" };
    Quantity::from(Unit::named(name).expect("the table has days")).with(count)
}

pub fn days_between(from: Date, to: Date) -> Number {
    i64::from((to - from).get_days()).into()
}

pub fn shifted(date: Date, by: &Quantity) -> CalcResult<Date> {
    let count = by.converted(&days(1.into())).ok();
    let count = count.as_ref().and_then(|count| count.number.integer());
    let count = count.ok_or("a date moves by whole days or weeks, as in `2027-01-04 + 30 days`")?;
    let shifted = count.to_i64().and_then(|count| date.checked_add(Span::new().try_days(count).ok()?).ok());
    shifted.filter(|date| date.year() > 0).ok_or_else(|| "the date is outside the years 1 to 9999".into())
}

/// Refuses `12/25/2027` and its like. What is often plain arithmetic, such as `2000/4/5`, is refused only where it is
/// used as a date would be.
pub fn refuse_other_spellings(expression: &str) -> CalcResult<()> {
    let mut possible = 0;
    let mut rest = expression;
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        if let Some((_, after)) = split_off(&rest[start..]) {
            rest = after;
            continue;
        }
        let text = &rest[start..];
        let separator = text.chars().find(|c| !c.is_ascii_digit()).filter(|c| "/-.".contains(*c)).unwrap_or('/');
        let written = text.split(|c: char| !c.is_ascii_digit() && c != separator).next().unwrap_or(text);
        rest = &text[written.len()..];
        let parts: Vec<_> = written.trim_end_matches(separator).split(separator).collect();
        let is_in_sum = rest.trim_start().starts_with(['+', '-']);
        possible += match parts[..] {
            [a, b, year, ..] if is_year(year) && is_day_and_month(a, b) => 2,
            [year, a, b, ..] if is_year(year) && is_day(a) && is_day(b) => {
                if is_in_sum || parts.len() > 3 || a.len() + b.len() == 4 { 2 } else { 1 }
            }
            [a, b, year] | [year, a, b] if year.len() == 4 && is_day_and_month(a, b) => 1,
            [a, b, year] if year.len() == 2 && is_day_and_month(a, b) => {
                let is_alone = written == expression.trim();
                1 + u32::from(if separator == '/' { is_in_sum || is_alone } else { is_alone && year >= "20" })
            }
            [month, year] | [year, month] if separator != '.' && is_year(year) && is_month(month) => {
                // `2000/12` is a monthly amount.
                u32::from(separator == '-' || parts[0] == month)
            }
            _ => 0,
        };
    }
    let without_years = expression.split_once('-').and_then(|(to, from)| Some(day_score(to)? + day_score(from)?));
    if possible < 2 && without_years < Some(2) { Ok(()) } else { Err(HELP.into()) }
}

/// How much more `a/b` looks like a day of the year than a fraction: 0 for `3/4` and `5/16`, and 2 for `12/25`.
fn day_score(text: &str) -> Option<usize> {
    let (a, b) = text.trim().split_once('/').filter(|(a, b)| is_day_and_month(a, b))?;
    Some(if (is_month(a) && is_month(b)) || b == "16" { 0 } else { a.len().min(b.len()) })
}

/// Whether a word that the calculator does not know shows that a date was meant.
pub fn is_date_word(word: &str) -> bool {
    let starts = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec", "today", "date"];
    starts.iter().any(|start| word.to_lowercase().starts_with(start))
}

fn is_year(digits: &str) -> bool {
    matches!(digits.parse(), Ok(1900..=2199))
}

fn is_month(digits: &str) -> bool {
    matches!(digits.parse(), Ok(1..=12))
}

fn is_day(digits: &str) -> bool {
    matches!(digits.parse(), Ok(1..=31))
}

fn is_day_and_month(a: &str, b: &str) -> bool {
    (is_day(a) && is_month(b)) || (is_month(a) && is_day(b))
}
