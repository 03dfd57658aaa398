//! Tells a provider's own words from those that it quotes: keys, the prompt's text, and the names of tools.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    ops::Range,
};

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{
    domain::headline,
    llm::prompt::{Message, Prompt},
};

const REMOVED: &str = "[…]";
const MAX_REASON_CHARS: usize = 500;
/// This many words in a row that are also in the request are a quotation, even without quotation marks.
const QUOTE_WORDS: usize = 4;
/// A shorter key is a placeholder such as `none`, and is only removed where it is a whole word.
const LEAST_KEY_BYTES: usize = 8;
const ID_PREFIXES: [&str; 9] = ["sk-", "sk_", "gsk_", "xai-", "aiza", "org-", "org_", "user_", "proj_"];
/// Errors put these in quotation marks as parts of the API, whether or not a prompt holds them too.
const API_WORDS: &str = "model messages role content system user assistant tool tools function tool_choice stop stream \
    stream_options max_tokens max_completion_tokens reasoning_effort reasoning_content response_format none type object";

/// Knows what was sent in one request.
pub struct Redactor<'a> {
    secrets: &'a [SecretString],
    /// What users, tools and the model wrote.
    private: Vec<Cow<'a, str>>,
    /// Instructions and descriptions. They are full of ordinary words, so only a run of them counts as a quotation.
    prose: Vec<&'a str>,
    /// Of the model, the tools and their parameters, in lower case.
    names: HashSet<String>,
}

/// An error's message, with the source of each word.
pub struct ScannedMessage {
    text: String,
    pub lower_case: String,
    /// It holds a whole message of the request.
    pub repeats_a_text: bool,
    words: Vec<(Range<usize>, WordOrigin)>,
}

#[derive(Clone, Copy, PartialEq)]
enum WordOrigin {
    Provider,
    /// The operator may see it, but it does not say what kind of error this is.
    Name,
    Hidden,
}

impl<'a> Redactor<'a> {
    pub fn new(secrets: &'a [SecretString], model: &str, prompt: Option<&'a Prompt>) -> Self {
        let private = secrets.iter().map(|secret| secret.expose_secret().into()).collect();
        let mut redactor = Self { secrets, private, prose: Vec::new(), names: HashSet::new() };
        redactor.add_name(model);
        let Some(prompt) = prompt else { return redactor };

        redactor.prose.push(&prompt.instructions);
        for tool in &prompt.tools {
            redactor.add_name(&tool.name);
            redactor.prose.push(&tool.description);
            redactor.add_schema(&tool.parameters);
        }
        let private = &mut redactor.private;
        private.extend([&prompt.memory, &prompt.recalled].into_iter().flatten().map(|text| Cow::from(&**text)));
        private.extend(prompt.files.iter().map(|files| files.text_naming_files()));
        for message in prompt.history.iter().chain(&prompt.turn) {
            match message {
                Message::User(passages) => private.push(passages.text_naming_files()),
                Message::Assistant(content) => private.push(Cow::from(&**content.text())),
                Message::Round { reply, results, .. } => {
                    private.push(Cow::from(&*reply.text));
                    let arguments = reply.calls.iter().flat_map(|call| call.arguments.values());
                    private.extend(arguments.map(|value| value.to_string().into()));
                    private.extend(results.iter().map(|result| result.text()));
                }
            }
        }
        redactor
    }

    fn add_name(&mut self, name: &str) {
        self.names.extend(words(name).map(|word| name[word].to_ascii_lowercase()));
    }

    fn add_schema(&mut self, schema: &'a Value) {
        match schema {
            Value::Object(fields) => fields.iter().for_each(|(key, value)| {
                self.add_name(key);
                self.add_schema(value);
            }),
            Value::Array(items) => items.iter().for_each(|item| self.add_schema(item)),
            Value::String(text) if text.contains(' ') => self.prose.push(text),
            Value::String(text) => self.add_name(text),
            _ => {}
        }
    }

    pub fn scan(&self, message: &str) -> ScannedMessage {
        let keys = self.secrets.iter().map(ExposeSecret::expose_secret).filter(|key| key.len() >= LEAST_KEY_BYTES);
        let text = keys.clone().fold(unescaped(message), |text, key| text.replace(key, REMOVED));
        let lower_case = text.to_ascii_lowercase();
        let places: Vec<_> = words(&text).collect();
        let said: Vec<&str> = places.iter().map(|place| &lower_case[place.clone()]).collect();
        let (is_in_run, is_private) = self.compare(&said);

        let mut in_quotes = false;
        let source = |at: usize| {
            let (word, place) = (said[at], &places[at]);
            let before = &text[at.checked_sub(1).map_or(0, |previous| places[previous].end)..place.start];
            let marks = ['\'', '"', '`', '“', '”', '‘', '’', '«', '»'];
            let is_apostrophe = at > 0 && matches!(before, "'" | "’");
            if before.contains(marks) && !is_apostrophe {
                in_quotes = before.ends_with(marks);
            }
            // A quotation that was cut short may end or go on in the middle of a word.
            let is_cut = ["...", "…"].iter().any(|dots| before.ends_with(dots) || text[place.end..].starts_with(dots));
            let is_number_or_code = word.len() >= 4 && word.contains(|c: char| c.is_ascii_digit() || "-_".contains(c));
            let is_quoted = (in_quotes && (is_private[at] || is_cut)) || (is_private[at] && is_number_or_code);
            let is_key_part =
                word.len() >= LEAST_KEY_BYTES && keys.clone().any(|key| key.contains(&text[place.clone()]));
            let is_escape = before.ends_with('\\');
            match () {
                _ if is_in_run[at] >= QUOTE_WORDS => WordOrigin::Hidden,
                _ if API_WORDS.split(' ').any(|known| known == word) => WordOrigin::Provider,
                _ if self.names.contains(word) => WordOrigin::Name,
                _ if is_in_run[at] > 0 || is_quoted || is_key_part || is_escape || is_credential(word) => {
                    WordOrigin::Hidden
                }
                _ => WordOrigin::Provider,
            }
        };
        let words = places.iter().cloned().zip((0..said.len()).map(source)).collect();
        let repeats_a_text = self.private.iter().any(|sent| sent.len() >= LEAST_KEY_BYTES && text.contains(&**sent));
        ScannedMessage { text, lower_case, repeats_a_text, words }
    }

    /// For each word of a message: the length of a run of the request that it is in, if that is `QUOTE_WORDS` or a
    /// whole shorter text; and whether a private text holds it anywhere. Each text is read once.
    fn compare(&self, said: &[&str]) -> (Vec<usize>, Vec<bool>) {
        let ids: HashMap<&str, usize> = said.iter().enumerate().map(|(id, word)| (*word, id)).collect();
        let said: Vec<Option<usize>> = said.iter().map(|word| Some(ids[word])).collect();
        let mut was_sent: HashMap<&[Option<usize>], bool> =
            (1..=QUOTE_WORDS).flat_map(|length| said.windows(length)).map(|run| (run, false)).collect();
        let mut private_ids = HashSet::new();

        let texts = self.private.iter().map(|text| (&**text, true)).chain(self.prose.iter().map(|text| (*text, false)));
        for (text, is_private) in texts {
            let text = unescaped(text).to_ascii_lowercase();
            let sent: Vec<Option<usize>> = words(&text).map(|word| ids.get(&text[word]).copied()).collect();
            let length = if is_private { sent.len().clamp(1, QUOTE_WORDS) } else { QUOTE_WORDS };
            for run in sent.windows(length).filter(|run| !run.contains(&None)) {
                if let Some((&run, _)) = was_sent.get_key_value(run) {
                    was_sent.insert(run, true);
                }
            }
            private_ids.extend(sent.into_iter().flatten().filter(|_| is_private));
        }

        let mut run_lengths = vec![0; said.len()];
        for length in 1..=QUOTE_WORDS {
            for (at, _) in said.windows(length).enumerate().filter(|(_, run)| was_sent[run]) {
                run_lengths[at..at + length].fill(length);
            }
        }
        (run_lengths, said.iter().flatten().map(|id| private_ids.contains(id)).collect())
    }
}

impl ScannedMessage {
    /// Whether the message holds `fragment` outside a name and, unless `with_shared`, not wholly in a quotation.
    pub fn says(&self, fragment: &str, with_shared: bool) -> bool {
        self.lower_case.match_indices(fragment).any(|(start, _)| {
            let first = self.words.partition_point(|(place, _)| place.end <= start);
            let sources = self.words[first..].iter().take_while(|(place, _)| place.start < start + fragment.len());
            let sources: Vec<WordOrigin> = sources.map(|(_, source)| *source).collect();
            // Several names in a row, such as "context length", are the provider's phrase.
            sources.contains(&WordOrigin::Provider)
                || if sources.contains(&WordOrigin::Hidden) { with_shared } else { sources.len() != 1 }
        })
    }

    /// The message as one line, without what is hidden.
    pub fn reason(&self) -> String {
        let (mut reason, mut shown_to, mut is_hiding) = (String::new(), 0, false);
        for (place, source) in &self.words {
            let is_hidden = *source == WordOrigin::Hidden;
            match (is_hidden, is_hiding) {
                (true, true) => {}
                (true, false) => reason.extend([&self.text[shown_to..place.start], REMOVED]),
                (false, _) => reason += &self.text[shown_to..place.end],
            }
            (shown_to, is_hiding) = (place.end, is_hidden);
        }
        headline(&(reason + &self.text[shown_to..]).replace(char::is_control, " "), MAX_REASON_CHARS)
    }
}

/// Servers quote text with its line breaks written as escapes.
fn unescaped(text: &str) -> String {
    ["\\n", "\\r", "\\t"].iter().fold(text.to_owned(), |text, escape| text.replace(escape, " "))
}

/// Where the words of `text` are. In scripts without spaces, each character is a word.
fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_alone = |c: char| c >= '\u{2e80}' || ('\u{e00}'..'\u{1100}').contains(&c);
    let is_letter = |c: char| c.is_alphanumeric() || "_-*@".contains(c);
    let mut letters = text.char_indices().filter(move |(_, c)| is_letter(*c)).peekable();
    std::iter::from_fn(move || {
        let (start, first) = letters.next()?;
        let mut end = start + first.len_utf8();
        while let Some((_, c)) = letters.next_if(|(at, c)| *at == end && !is_alone(first) && !is_alone(*c)) {
            end += c.len_utf8();
        }
        Some(start..end)
    })
}

/// A key, whole or masked, an account's id or an e-mail address.
fn is_credential(word: &str) -> bool {
    let is_random = |part: &str| part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit());
    word.contains("**")
        || word.contains('@')
        || ID_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        || word.split(['-', '_']).any(is_random)
}
