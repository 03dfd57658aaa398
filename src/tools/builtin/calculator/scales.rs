//! What multiplies a number: words such as `million`, and letters such as the `K` of `$50K`, which are also units.

use super::{CalcResult, units::Unit};

pub const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// The power of ten that a word stands for.
pub fn of_word(word: &str) -> Option<i64> {
    let words = [("thousand", 3), ("million", 6), ("billion", 9), ("trillion", 12)];
    words.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(word)).map(|(_, power)| power)
}

/// If `text`, which follows a number, starts with letters that scale it: their power of ten, and the text after them.
/// `is_price` says that a currency sign came before the number, and `has_money` that there is one anywhere.
pub fn split_off(text: &str, is_price: bool, has_money: bool) -> CalcResult<Option<(i64, &str)>> {
    let is_attached = !text.starts_with(char::is_whitespace);
    let text = text.trim_start();
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()));
    let is_price = is_price || (!word.is_empty() && rest.trim_start().starts_with(CURRENCIES));
    let power = match word.to_lowercase().as_str() {
        "k" => Some(3),
        "m" | "mm" | "mn" => Some(6),
        "b" | "bn" => Some(9),
        "t" | "tn" => Some(12),
        _ => None,
    };
    if let Some(power) = power.filter(|_| is_price || (is_attached && word == "k") || word == "bn") {
        return Ok(Some((power, rest)));
    }
    let is_converted = ["to ", "in ", "as "].iter().any(|word| rest.trim_start().starts_with(word));
    let is_ambiguous = match word {
        "K" | "B" | "b" | "M" => (is_attached || has_money) && !is_converted,
        _ if power.is_some() => is_attached && has_money,
        _ => is_price && Unit::named(word).is_some(),
    };
    if is_ambiguous {
        return Err(format!(
            "`{word}` is ambiguous here: write the number out, as in `50 thousand` or `2 million`, or name the unit \
             in full after a number that is no price"
        ));
    }
    Ok(None)
}
