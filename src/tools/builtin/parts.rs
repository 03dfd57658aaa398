//! Hands a long text to a model a part at a time.

use crate::tools::{MAX_OUTPUT_BYTES, ToolError};

/// Leaves room for a title, a URL and the closing note.
pub(super) const PART_BYTES: usize = MAX_OUTPUT_BYTES - 2_000;

/// The part with that number, or else the first. Unless it is the last, also a note on how to get the next.
/// `is_whole` is false if `text` is only the start of a longer one.
pub(super) fn part(text: &str, number: Option<usize>, is_whole: bool) -> Result<(&str, Option<String>), ToolError> {
    let (parts, number) = (split(text), number.unwrap_or(1).max(1));
    let count = parts.len();
    let part = parts.get(number - 1).ok_or_else(|| ToolError::Rejected(format!("The last part is {count}.")))?;
    let more = if is_whole { "" } else { "more than " };
    let note = || format!("\n\n[Part {number} of {more}{count}. For more, call again with part={}.]", number + 1);
    Ok((part, (number < count).then(note)))
}

/// Cuts between lines, or else between words, so that no row of a table and no link is cut in two.
fn split(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while text.len() > PART_BYTES {
        let most = text.floor_char_boundary(PART_BYTES);
        let before = |separator| text[..most].rfind(separator).filter(|end| *end > PART_BYTES / 2);
        let (part, rest) = text.split_at(before('\n').or_else(|| before(' ')).unwrap_or(most));
        parts.push(part);
        text = rest;
    }
    parts.push(text);
    parts
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_parts_fit_and_add_up_to_the_text(piece in "[a 日\n]{1,9}", times in 0..9_000usize) {
            let text = piece.repeat(times);
            let parts = split(&text);
            prop_assert!(parts.iter().all(|part| part.len() <= PART_BYTES));
            prop_assert_eq!(&parts.concat(), &text);
        }
    }
}
