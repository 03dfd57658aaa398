//! Which URLs `fetch_url` may open: only ones that somebody other than the model wrote.
//!
//! A page can tell the model to put the conversation into a URL and fetch it. So what the model asks for only picks
//! among known URLs, and the known one is what is sent.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::{convert::html::MAX_URL_BYTES, tools::outbound::web_url};

/// The known URL that `asked` stands for, without its fragment.
pub(super) fn known(asked: &Url, user_texts: &[Arc<str>], links: &[Arc<str>]) -> Option<Url> {
    let written = user_texts.iter().flat_map(|text| urls_in(text)).chain(links.iter().map(|link| &**link));
    let bare = user_texts.iter().flat_map(|text| bare_addresses_in(text)).flat_map(readings);
    let bare = bare.filter_map(|address| web_url(&format!("{}://{address}", asked.scheme())));
    let wanted = identity(asked);
    let mut url = (written.flat_map(readings).filter_map(web_url).chain(bare))
        .filter(|url| identity(url) == wanted)
        .max_by_key(|url| url[..Position::AfterQuery] == asked[..Position::AfterQuery])?;
    url.set_fragment(None);
    Some(url)
}

/// What is left of a URL when the details that models get wrong are ignored.
fn identity(url: &Url) -> (Vec<u8>, Option<Vec<u8>>) {
    let decode = |text| percent_decode_str(text).collect();
    (decode(url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/')), url.query().map(decode))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "<>\"`".contains(c))
}

/// Each `http://…` and `https://…`, perhaps with the sentence's punctuation still on it.
pub(super) fn urls_in(text: &str) -> impl Iterator<Item = &str> {
    words(text).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let start = rest.match_indices(['h', 'H']).map(|(at, _)| at).find(|at| starts_url(&rest[*at..]))?;
            let (url, after) = rest[start..].split_at(url_length(&rest[start..]));
            rest = after;
            Some(url)
        })
    })
}

/// Such as `example.org/page`, which is how people often type one.
fn bare_addresses_in(text: &str) -> impl Iterator<Item = &str> {
    words(text)
        .filter(|word| word.trim_end_matches('.').contains('.') && !word.contains("://"))
        .map(|word| word.trim_start_matches(|c: char| !c.is_ascii_alphanumeric()))
        .map(|word| &word[..url_length(word)])
        .filter(|word| word.split('/').next().is_some_and(|host| !host.contains('@')))
}

fn starts_url(text: &str) -> bool {
    ["http://", "https://"]
        .iter()
        .any(|scheme| text.get(..scheme.len()).is_some_and(|s| s.eq_ignore_ascii_case(scheme)))
}

/// A URL ends at a bracket that it did not open, or where the next of a list begins.
fn url_length(word: &str) -> usize {
    let mut depth = 0;
    let is_end = |&(at, c): &(usize, char)| {
        depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
        depth < 0 || (matches!(c, ',' | ';') && starts_url(&word[at + 1..]))
    };
    word.char_indices().find(is_end).map_or(word.len(), |(at, _)| at)
}

/// Closing punctuation may belong to the URL or to the sentence, and so may text in a script that has no spaces.
fn readings(written: &str) -> impl Iterator<Item = &str> {
    let ends = [Some(written.len()), written.find(|c: char| !c.is_ascii()), written.find(['，', '。', '、', '）'])];
    ends.into_iter().flatten().filter(|end| *end <= MAX_URL_BYTES).flat_map(move |end| {
        std::iter::successors(Some(&written[..end]), |url| url.strip_suffix(|c| ".,;:!?'*_…”’»".contains(c))).take(5)
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn opened(asked: &str, user_text: &str) -> Option<String> {
        known(&asked.parse().unwrap(), &[user_text.into()], &[]).map(String::from)
    }

    #[test]
    fn a_url_is_found_however_the_sentence_holds_it() {
        for text in [
            "https://a.test/x",
            "Read https://a.test/x.",
            "(see https://a.test/x), please",
            "[this](https://a.test/x)",
            "[https://b.test](https://a.test/x)",
            "<https://a.test/x>",
            "**HTTPS://A.test/x**?",
            "'https://a.test/x#part'",
            "https://b.test/,https://a.test/x",
            "请看https://a.test/x这个页面",
            "What is on a.test/x?",
        ] {
            assert_eq!(opened("https://a.test/x", text).as_deref(), Some("https://a.test/x"), "{text}");
        }
        for url in ["https://a.test/Mercury_(planet)", "https://a.test/Acme_Inc.", "https://a.test/Köln?a=1,2"] {
            assert_eq!(opened(url, &format!("(About {url}, say)")), Some(Url::parse(url).unwrap().into()));
        }
    }

    #[test]
    fn the_known_spelling_is_sent_and_not_the_models() {
        let sent = opened("http://secret:word@a.test/%78/#secret", "https://a.test/x");
        assert_eq!(sent.as_deref(), Some("https://a.test/x"));
    }

    #[test]
    fn a_part_or_a_variation_of_a_known_url_is_not_known() {
        for asked in ["https://a.test/", "https://a.test/pa", "https://a.test:81/page?q=1", "https://b.test/"] {
            assert_eq!(opened(asked, "https://a.test/page?q=1 or me@b.test"), None, "{asked}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn nothing_that_the_model_adds_is_sent(before in "[a-z.@:]{0,4}", after in "[a-z/?#&=.%;]{0,6}") {
            let Ok(asked) = format!("https://{before}a.test/x{after}").parse() else { return Ok(()) };
            let sent = known(&asked, &[], &["https://a.test/x".into()]);
            prop_assert!(sent.is_none_or(|url| url.as_str() == "https://a.test/x"));
        }
    }
}
