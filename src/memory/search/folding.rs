//! Removes the differences between ways of writing the same word: case, accents, variants of a letter, and the
//! script of digits.

use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{DefaultIgnorableCodePoint, GeneralCategory},
};
use unicode_normalization::UnicodeNormalization;

/// `text` folded. If it has umlauts or Nordic vowels, a second spelling follows with those written out, so that
/// München matches both Munchen and Muenchen. Folding `ue` to `u` instead would confuse words such as Sue and Su.
pub(super) fn spellings(text: &str) -> Vec<String> {
    if text.is_ascii() {
        return vec![text.to_ascii_lowercase()];
    }
    let (mut plain, mut written_out) = (String::with_capacity(text.len()), String::with_capacity(text.len()));
    for c in text.nfkd().flat_map(char::to_lowercase) {
        let start = plain.len();
        fold(c, &mut plain);
        written_out += &plain[start..];
        match (c, plain.chars().next_back()) {
            ('\u{308}', Some('a' | 'o' | 'u')) | ('ø', _) => written_out.push('e'),
            ('\u{30a}', Some('a')) => written_out.push('a'),
            _ => {}
        }
    }
    let second = (written_out != plain).then_some(written_out);
    [plain].into_iter().chain(second).map(|spelling| spelling.nfc().collect()).collect()
}

/// Adds what stands for `c`, which is decomposed and in lower case.
fn fold(c: char, folded: &mut String) {
    let letter = match c {
        _ if c.is_ascii() => c,
        // Accents, and the Devanagari nukta. Most other marks tell words apart.
        '\u{300}'..='\u{36f}' | '\u{93c}' => return,
        // Hebrew vowel points and cantillation marks.
        '\u{591}'..='\u{5bd}' | '\u{5bf}' | '\u{5c1}' | '\u{5c2}' | '\u{5c4}' | '\u{5c5}' | '\u{5c7}' => return,
        // Arabic vowel signs, hamza and madda on a letter, Quranic marks, and the stroke that stretches a word.
        '\u{610}'..='\u{61a}' | '\u{64b}'..='\u{65f}' | '\u{670}' | '\u{6d6}'..='\u{6ed}' | '\u{640}' => return,
        'ß' => return *folded += "ss",
        'æ' => return *folded += "ae",
        'œ' => return *folded += "oe",
        'þ' => return *folded += "th",
        'ø' => 'o',
        'ł' => 'l',
        'đ' | 'ð' => 'd',
        'ħ' => 'h',
        'ı' => 'i',
        'ς' => 'σ',
        // Apostrophes that Unicode counts as letters.
        'ʻ' | 'ʼ' => '\'',
        // Arabic, Persian and Urdu keyboards and writers differ on alef, yeh, kaf and heh.
        '\u{671}'..='\u{673}' => '\u{627}',
        '\u{649}' | '\u{6cc}' | '\u{6d2}' => '\u{64a}',
        '\u{6a9}' | '\u{6aa}' => '\u{643}',
        '\u{629}' | '\u{6be}' | '\u{6c1}' | '\u{6c3}' | '\u{6d5}' => '\u{647}',
        // Devanagari's two signs for a nasal vowel.
        '\u{901}' => '\u{902}',
        // Katakana, as hiragana.
        '\u{30a1}'..='\u{30f6}' => char::from_u32(u32::from(c) - 0x60).unwrap_or(c),
        // The zero-width space parts words. Other invisible characters stand inside them.
        '\u{200b}' => ' ',
        _ if CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c) => return,
        _ => ascii_digit(c).unwrap_or(c),
    };
    folded.push(letter);
}

/// Unicode lists each script's digits in a row from 0 to 9, and some rows directly after another.
fn ascii_digit(c: char) -> Option<char> {
    let is_digit = |c: &char| CodePointMapData::<GeneralCategory>::new().get(*c) == GeneralCategory::DecimalNumber;
    let place = ('\0'..=c).rev().take_while(is_digit).count().checked_sub(1)?;
    char::from_digit(place as u32 % 10, 10)
}
