//! Text as search terms: folded, without English endings, and in pairs of characters where a script has no spaces.
//! Nothing in a passage or a query is ever query syntax. A change to the terms needs a migration that empties the index.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::char::is_combining_mark;

use super::folding::spellings;

/// Ranking keeps the terms that a passage holds as the bits of a `u64`.
const MOST_QUERY_TERMS: usize = u64::BITS as usize;
/// How much is read of each end of a long request, which is where people put their question.
const QUERY_END_BYTES: usize = 1000;

static COMMON: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("words/common.txt").split_whitespace().collect());

/// Forms that no stemmer connects, each with the first word on its line.
static IRREGULAR: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("words/irregular.txt").lines().filter_map(|line| line.split_once(' '));
    lines.flat_map(|(base, forms)| forms.split(' ').map(move |form| (form, base))).collect()
});

/// Every term of `text`, once.
pub(super) fn of_passage(text: &str) -> Vec<String> {
    counted(text).into_keys().collect()
}

/// Every term of `text`, with how often it occurs.
pub fn counted(text: &str) -> HashMap<String, usize> {
    let spellings = spellings(&format!("{text} {}", camel_case_parts(text)));
    let mut terms = HashMap::new();
    for spelling in &spellings {
        // A word is stemmed once, however often it occurs.
        let (mut occurrences, mut counts) = (HashMap::new(), HashMap::new());
        words(spelling).for_each(|word| *occurrences.entry(word).or_insert(0) += 1);
        for ((script, word), count) in occurrences {
            let mut add = |term| *counts.entry(term).or_insert(0) += count;
            match script {
                Script::Spaced => add(stem(word)),
                Script::Unspaced => pairs(word).chain(word.chars().map(String::from)).for_each(add),
            }
        }
        terms.extend(counts);
    }
    terms
}

/// The terms to look for. Words as common as "what" count only if `or_common` and there are no others.
pub fn of_query(text: &str, or_common: bool) -> Vec<String> {
    let (start, rest) = text.split_at(text.floor_char_boundary(QUERY_END_BYTES));
    let end = &rest[rest.ceil_char_boundary(rest.len().saturating_sub(QUERY_END_BYTES))..];
    let spellings = spellings(&[start, end].concat());
    let (mut terms, mut common) = (Vec::new(), Vec::new());
    for (script, word) in spellings.iter().flat_map(|text| words(text)) {
        match (script, word.chars().count()) {
            (Script::Spaced, _) if COMMON.contains(word) => common.push(stem(word)),
            (Script::Spaced, _) => terms.push(stem(word)),
            (Script::Unspaced, ..=2) => terms.push(word.to_owned()),
            // In a sentence, an ideograph may be a word by itself.
            (Script::Unspaced, _) => {
                terms.extend(pairs(word).chain(word.chars().filter(|&c| is_ideograph(c)).map(String::from)));
            }
        }
    }
    if terms.is_empty() && or_common {
        terms = common;
    }
    let mut seen = HashSet::new();
    terms.retain(|term| seen.insert(term.clone()));
    let excess = terms.len().saturating_sub(MOST_QUERY_TERMS);
    let middle = (terms.len() - excess) / 2;
    terms.drain(middle..middle + excess);
    terms
}

/// The names in `text` such as `trackingNumber`, with a space between their parts.
fn camel_case_parts(text: &str) -> String {
    let starts_part = |word: &[u8], at: usize| word[at].is_ascii_uppercase() && word[at - 1].is_ascii_lowercase();
    let mut parts = String::new();
    // Longer words are encoded data.
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() <= 40) {
        let mut start = 0;
        for end in (1..word.len()).filter(|&at| starts_part(word.as_bytes(), at)) {
            parts.extend([&word[start..end], " "]);
            start = end;
        }
        if start > 0 {
            parts.extend([&word[start..], " "]);
        }
    }
    parts
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Script {
    Spaced,
    Unspaced,
}

fn script(c: char) -> Option<Script> {
    match c {
        _ if c.is_ascii() => c.is_ascii_alphanumeric().then_some(Script::Spaced),
        _ if !c.is_alphanumeric() && !is_combining_mark(c) => None,
        // Thai and Lao, Burmese, Khmer, kana, and Hangul, whose words carry their particles.
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => Some(Script::Unspaced),
        '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}' => Some(Script::Unspaced),
        _ if is_ideograph(c) => Some(Script::Unspaced),
        _ => Some(Script::Spaced),
    }
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '々' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{323af}')
}

/// The stretches of letters and digits that are in one kind of script.
fn words(mut text: &str) -> impl Iterator<Item = (Script, &str)> {
    std::iter::from_fn(move || {
        let (start, kind) = text.char_indices().find_map(|(at, c)| Some((at, script(c)?)))?;
        let rest = &text[start..];
        let (word, after) = rest.split_at(rest.find(|c| script(c) != Some(kind)).unwrap_or(rest.len()));
        text = after;
        Some((kind, word))
    })
}

fn pairs(word: &str) -> impl Iterator<Item = String> {
    word.chars().zip(word.chars().skip(1)).map(|(first, second)| String::from_iter([first, second]))
}

fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(IRREGULAR.get(word).unwrap_or(&word)).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn finds(query: &str, passage: &str) -> bool {
        let terms = of_passage(passage);
        of_query(query, true).iter().any(|term| terms.contains(term))
    }

    #[test]
    fn a_word_is_found_however_it_is_written() {
        for (query, passage) in [
            ("buying", "I bought it"),
            ("ZURICH", "in Zu\u{308}rich"),
            ("Straße", "STRASSE"),
            ("lodz", "Łódź"),
            ("οδος", "ΟΔΌΣ"),
            ("abc123", "ＡＢＣ１２３"),
            ("猫", "我的猫叫小白"),
            ("iphone", "新しいiPhoneを買った"),
            ("ガイド", "ｶﾞｲﾄﾞブック"),
            ("서울", "서울에서 만나요"),
            ("the who", "The Who played"),
            ("احمد", "أحمد"),
            ("إسلام", "اسلام"),
            ("امال", "آمال"),
            ("مصطفي", "مصطفى"),
            ("فاطمه", "فاطمة"),
            ("محمد", "مُحَمَّـــد"),
            ("كتابي", "کتابی"),
            ("الرحمن", "ٱلرَّحْمَٰنِ"),
            ("שלום", "שָׁלוֹם"),
            ("427", "٤٢٧"),
            ("۴۲۷", "४२७"),
            ("1090", "ห้อง๑๐๙๐"),
            ("Muenchen", "München"),
            ("MÜNCHEN", "Muenchen"),
            ("Munchen", "München"),
            ("Groesse", "Größe"),
            ("Aarhus", "Århus"),
            ("Tromsø", "Tromsoe"),
            ("Thor", "Þór"),
            ("जरूर", "ज़रूर"),
            ("りんご", "リンゴ"),
            ("kayak", "ka\u{2060}yak\u{200b}tour"),
            ("tracking", r#"{"trackingNumber":7}"#),
        ] {
            assert!(finds(query, passage), "{query} in {passage}");
        }
    }

    #[test]
    fn other_words_are_not() {
        for (query, passage) in [
            ("东京", "买东西"),
            ("バス", "パス"),
            ("काम", "कम"),
            ("pot", "poet"),
            ("427", "٤٢٨"),
            ("what is the code", "what is the time"),
        ] {
            assert!(!finds(query, passage), "{query} in {passage}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_text_holds_every_term_of_its_own_query(text in "(\\PC|[a-z é日本の]){0,200}") {
            let (query, passage) = (of_query(&text, true), of_passage(&text));
            prop_assert!(query.len() <= MOST_QUERY_TERMS);
            prop_assert!(query.iter().all(|term| passage.contains(term)));
        }
    }
}
