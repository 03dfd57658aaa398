//! An HTTP tool's URL, whose `{argument}` places take values that can never change its shape.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};
use url::Url;

use crate::tools::outbound::web_url;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct UrlTemplate {
    /// Each place's name, after the text that comes before it.
    places: Vec<(String, String)>,
    tail: String,
}

impl UrlTemplate {
    /// The error does not quote `text`, which may hold a key.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (mut places, mut rest) = (Vec::new(), text.trim());
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').ok_or("a `{` has no `}`")?;
            places.push((before.to_owned(), name.to_owned()));
            rest = after;
        }
        if places.first().is_some_and(|(before, _)| before.matches('/').count() < 3 && !before.contains('?')) {
            return Err("an {argument} may stand in the path or the query, not in the host");
        }
        let template = Self { places, tail: rest.to_owned() };
        let sample = template.names().map(|name| (name.to_owned(), "x".into())).collect();
        match template.fill(&sample) {
            Ok(_) if text.contains("://") && !text.contains(":///") => Ok(template),
            _ => Err("expected a URL that starts with http:// or https://"),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.places.iter().map(|(_, name)| name.as_str())
    }

    /// The error is for the model.
    pub fn fill(&self, arguments: &Map<String, Value>) -> Result<Url, String> {
        let mut url = String::new();
        for (before, name) in &self.places {
            url.push_str(before);
            let value = arguments.get(name).map(as_text).unwrap_or_default();
            // No encoding keeps these from meaning "this folder" or "the one above".
            if !url.contains('?') && matches!(&*value, "" | "." | "..") {
                return Err(format!("`{name}` cannot be {value:?}."));
            }
            url.extend(utf8_percent_encode(&value, RESERVED));
        }
        web_url(&(url + &self.tail)).ok_or_else(|| "The arguments do not make a URL.".into())
    }
}

/// A string as it is, null as nothing, a number without an exponent, and any other value as JSON.
pub(super) fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        Value::Number(number) if number.to_string().contains('e') => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn no_argument_can_choose_the_host() {
        for url in ["{a}", "http://{a}/x", "http://h.test{a}", "http://h.test:{a}/", "http:///{a}", "ftp://h.test/{a}"]
        {
            assert!(UrlTemplate::parse(url).is_err(), "{url}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_value_arrives_whole_or_is_refused(value in r"[./\\?#&=%2eE{}@+ é\n]{0,5}") {
            let template = UrlTemplate::parse("http://h.test/a/{id}/b?q={id}").unwrap();
            match template.fill(&Map::from_iter([("id".to_owned(), value.as_str().into())])) {
                Ok(url) => {
                    let path = url.path_segments().unwrap().map(|part| percent_decode_str(part).decode_utf8_lossy());
                    prop_assert_eq!(path.collect::<Vec<_>>(), ["a", &value, "b"]);
                    prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), value.as_str().into())]);
                }
                Err(_) => prop_assert!(matches!(&*value, "" | "." | "..")),
            }
        }
    }
}
