//! The `pattern` keyword. It pays for the worst case of each match first, since a match cannot be interrupted.

use std::{mem, sync::OnceLock};

use jsonschema::{Keyword, PatternOptions, ValidationError, error::ValidationErrorKind};
use serde_json::{Value, json};

use super::meter::{self, Counted, MeteredJson};

/// A match is tried under each limit in turn, so that only one which backtracks a lot pays a lot.
const BACKTRACKS: [usize; 3] = [16, 1 << 10, 1 << 16];
/// The limit for `patternProperties`, which `jsonschema` matches itself.
pub const NAME_BACKTRACKS: usize = 1 << 10;

struct Pattern {
    source: String,
    /// One for each of [`BACKTRACKS`]. `None` if the pattern does not compile.
    matchers: [OnceLock<Option<jsonschema::Validator>>; 3],
    price_per_byte: usize,
    /// A lookaround inside a repeated group can read the rest of the text again at every byte.
    is_quadratic: bool,
    /// Whether any text beyond ASCII passes, because `\w` and the like cover it in Python but not in JavaScript.
    ascii_only: bool,
}

pub fn keyword(
    source: &Value,
    lenient: bool,
) -> Result<Box<dyn for<'i> Keyword<'i, MeteredJson>>, ValidationError<'static>> {
    let source = source.as_str().unwrap_or_default();
    let has = |marks: &[&str]| marks.iter().any(|mark| source.contains(mark));
    let pattern = Pattern {
        source: source.into(),
        matchers: Default::default(),
        price_per_byte: price_per_byte(source),
        is_quadratic: may_backtrack(source) && has(&[")*", ")+", "){"]),
        ascii_only: lenient && has(&["\\w", "\\W", "\\d", "\\D", "\\s", "\\S", "\\b", "\\B"]),
    };
    if !lenient && pattern.matcher(0).is_none() {
        return Err(ValidationError::custom(format!("the pattern {source:?} is not a regular expression")));
    }
    Ok(Box::new(pattern))
}

impl Pattern {
    fn matcher(&self, tier: usize) -> Option<&jsonschema::Validator> {
        let compile = || {
            let limited = PatternOptions::fancy_regex().backtrack_limit(BACKTRACKS[tier]);
            jsonschema::options().with_pattern_options(limited).build(&json!({"pattern": self.source})).ok()
        };
        self.matchers[tier].get_or_init(compile).as_ref()
    }
}

impl<'i> Keyword<'i, MeteredJson> for Pattern {
    fn validate(&self, instance: Counted<&'i Value>) -> Result<(), ValidationError<'i>> {
        let mismatch = || ValidationError::custom(format!("{} does not match \"{}\"", instance.0, self.source));
        if self.is_valid(instance) { Ok(()) } else { Err(mismatch()) }
    }

    fn is_valid(&self, Counted(value): Counted<&'i Value>) -> bool {
        meter::spend(0);
        let Some(text) = value.as_str().filter(|text| !self.ascii_only || text.is_ascii()) else { return true };
        let per_byte = self.price_per_byte.saturating_add(if self.is_quadratic { text.len() / 4 } else { 0 });
        for (tier, backtracks) in BACKTRACKS.into_iter().enumerate() {
            meter::spend(text.len().saturating_mul(per_byte).saturating_add(backtracks * (32 + text.len() / 4)));
            match self.matcher(tier).map_or(Ok(()), |matcher| matcher.validate(value)) {
                Err(error) if matches!(error.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. }) => {}
                outcome => return outcome.is_ok(),
            }
        }
        meter::stop()
    }
}

/// The price of matching one byte of a member's name.
pub fn name_price(source: &str) -> usize {
    price_per_byte(source) + if may_backtrack(source) { 4 * NAME_BACKTRACKS } else { 0 }
}

/// About how many states the compiled pattern has. A Unicode class takes many.
pub fn compiled_size(source: &str) -> usize {
    50 + positions(source) * if source.contains("\\p") || source.contains("\\P") { 100 } else { 1 }
}

/// Only lookarounds and backreferences need the backtracking engine.
fn may_backtrack(source: &str) -> bool {
    let refers_back = |escaped: &str| escaped.starts_with(|c| matches!(c, '1'..='9' | 'k' | 'b' | 'B'));
    source.split("(?").skip(1).any(|group| !group.starts_with(':')) || source.split('\\').skip(1).any(refers_back)
}

/// A match may be at every position of the pattern at once, unless it is as plain as `^.{1,5000}$`.
fn price_per_byte(source: &str) -> usize {
    let is_plain =
        source.starts_with('^') && !source.contains(['(', '|']) && source.matches(['*', '+', '?', '{']).count() < 2;
    2 * if is_plain { 1 } else { positions(source) }
}

/// The number of characters in the pattern once each `{n,m}` is written out, up to a number that no budget covers.
fn positions(source: &str) -> usize {
    const MANY: usize = 1 << 24;
    let (mut outer, mut total, mut last) = (Vec::new(), 0_usize, 0_usize);
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        match c {
            '*' | '+' | '?' => {}
            '(' => outer.push(mem::take(&mut total)),
            ')' => (total, last) = (total + outer.pop().unwrap_or(0), total),
            '{' => {
                let counts = chars.as_str().split(|c: char| !c.is_ascii_digit() && c != ',').next().unwrap_or_default();
                let times = counts.split(',').filter_map(|count| count.parse().ok()).fold(1, usize::max);
                let repeated = last.saturating_mul(times).min(MANY);
                (total, last) = (total.saturating_sub(last) + repeated, repeated);
                chars = chars.as_str()[counts.len()..].trim_start_matches('}').chars();
            }
            _ => {
                let (mut in_class, mut escaped) = (c == '[', c == '\\');
                while (in_class || escaped)
                    && let Some(c) = chars.next()
                {
                    (in_class, escaped) = (in_class && (escaped || c != ']'), !escaped && c == '\\');
                }
                (total, last) = (total + 1, 1);
            }
        }
    }
    (total + outer.iter().sum::<usize>()).min(MANY)
}
