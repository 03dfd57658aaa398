//! Whether an answer has what a task expects: a number by its value, a phrase as whole words in any case.

/// Thousands separators, with LaTeX's commas and typographic spaces among them.
const GROUPERS: &[&str] = &[",", "{,}", "\\,", "_", "'", "\u{a0}", "\u{2009}", "\u{202f}"];

/// The items of `expect` that `answer` does not have.
pub fn missing(mut expect: Vec<String>, answer: &str) -> Vec<String> {
    // `12 144` may be one number or two.
    let found = [numbers(answer), numbers(&answer.replace(' ', "\u{a0}"))].concat();
    let words = plain(answer);
    expect.retain(|item| match number(item.strip_prefix('-').unwrap_or(item), item.starts_with('-')) {
        Some((wanted, "")) => !found.contains(&wanted),
        _ => !has_phrase(&words, &plain(item)),
    });
    expect
}

fn plain(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

fn has_phrase(text: &str, phrase: &str) -> bool {
    // The scripts from Thai on may have no spaces between words.
    let in_word = |c: char| c.is_alphanumeric() && c < '\u{e00}';
    text.match_indices(phrase)
        .any(|(at, _)| !text[..at].ends_with(in_word) && !text[at + phrase.len()..].starts_with(in_word))
}

fn numbers(text: &str) -> Vec<String> {
    let (mut found, mut from) = (Vec::new(), 0);
    let starts =
        |at: &usize| text[*at..].strip_prefix('.').unwrap_or(&text[*at..]).starts_with(|c: char| c.is_ascii_digit());
    for at in text.char_indices().map(|(at, _)| at).filter(starts) {
        let before = &text[..at];
        // After a word or a number, a dash or a full stop is punctuation.
        let attached = |text: &str| text.ends_with(|c: char| c.is_alphanumeric() || c == '.');
        if at < from || text[at..].starts_with('.') && attached(before) {
            continue;
        }
        let negative = before.strip_suffix(['-', '−']).is_some_and(|before| !attached(before));
        if let Some((value, rest)) = number(&text[at..], negative) {
            found.push(value);
            from = text.len() - rest.len();
        }
    }
    found
}

fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
}

/// The number that `text` starts with, in one spelling for each value, and what follows it.
fn number(text: &str, negative: bool) -> Option<(String, &str)> {
    let (first, mut rest) = digits(text);
    let mut whole = first.to_owned();
    while (1..=3).contains(&first.len())
        && let Some((group, after)) = GROUPERS.iter().find_map(|mark| rest.strip_prefix(mark)).map(digits)
        && group.len() == 3
    {
        whole.push_str(group);
        rest = after;
    }
    let (fraction, rest) = rest.strip_prefix('.').map(digits).filter(|it| !it.0.is_empty()).unwrap_or(("", rest));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let value = format!("{}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    Some((if negative && value != "." { format!("-{value}") } else { value }, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has(answer: &str, item: &str) -> bool {
        missing(vec![item.to_owned()], answer).is_empty()
    }

    #[test]
    fn a_number_matches_however_it_is_written() {
        for answer in
            ["47104101", "It is 47,104,101.", "47 104 101", "$47{,}104{,}101$", "**47104101.00**", "1-47104101"]
        {
            assert!(has(answer, "47104101") && has(answer, "47,104,101"), "{answer}");
        }
        for (answer, item) in [("31,43", "43"), ("12 144", "12"), ("−5 °C", "-5"), (".50", "0.5"), ("- 7", "7")] {
            assert!(has(answer, item), "{answer}");
        }
    }

    #[test]
    fn part_of_another_number_does_not_match() {
        for answer in ["120", "312", "12.5", "0.12", "-12", "12,000", "1,012", "twelve", ""] {
            assert!(!has(answer, "12"), "{answer}");
        }
        assert!(!has("123456789012345678901234567891", "123456789012345678901234567890"));
    }

    #[test]
    fn a_phrase_matches_as_whole_words() {
        assert!(
            has("It is in NEW\nYork.", "new york")
                && has("首都是东京。", "东京")
                && has("On 2027-01-02.", "2027-01-02")
        );
        assert!(!has("I know.", "no") && !has("Никогда", "да"));
    }
}
