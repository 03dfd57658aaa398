//! JSON as other programs write it.

use std::{borrow::Cow, ops::RangeInclusive};

const HIGH_SURROGATES: RangeInclusive<u32> = 0xd800..=0xdbff;
const LOW_SURROGATES: RangeInclusive<u32> = 0xdc00..=0xdfff;
const REPLACEMENT: &[u8] = br"\ufffd";

/// Replaces each escape of half a surrogate pair, such as `\ud83c`, by that of U+FFFD.
///
/// JavaScript and Python write one when a string is cut inside an emoji, and `serde_json` then refuses the whole text.
/// Every other byte keeps its place, so the positions in a parser's errors stay true.
pub fn replace_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut replaced, mut at) = (Cow::Borrowed(json), 0);
    while let Some(skipped) = json.get(at..).and_then(|rest| rest.iter().position(|&byte| byte == b'\\')) {
        at += skipped;
        let next = at + REPLACEMENT.len();
        if is_escape_of(HIGH_SURROGATES, json, at) && is_escape_of(LOW_SURROGATES, json, next) {
            at = next;
        } else if is_escape_of(HIGH_SURROGATES, json, at) || is_escape_of(LOW_SURROGATES, json, at) {
            replaced.to_mut()[at..next].copy_from_slice(REPLACEMENT);
        }
        // The escaped byte may be a backslash, which then starts no escape.
        at += 2;
    }
    replaced
}

fn is_escape_of(units: RangeInclusive<u32>, json: &[u8], at: usize) -> bool {
    let Some([b'\\', b'u', digits @ ..]) = json.get(at..at + REPLACEMENT.len()) else { return false };
    let unit = digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?));
    unit.is_some_and(|unit| units.contains(&unit))
}
