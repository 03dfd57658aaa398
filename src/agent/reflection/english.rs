//! Finds where an answer in English announces a call, or claims that something has been done.
//!
//! A wrong find costs a model call, so only plain statements count: no question, condition, denial or quotation.

use std::sync::{Arc, LazyLock};

use rust_stemmers::{Algorithm, Stemmer};
use serde::Deserialize;

use crate::domain::ToolSpec;

/// Only this much of the end of an answer is read. A longer one is a piece of writing, and not a report.
const MAX_READ_BYTES: usize = 1500;

static WORDS: LazyLock<Vocabulary> =
    LazyLock::new(|| toml::from_str(include_str!("english.toml")).expect("the vocabulary is valid"));

/// `english.toml` says what each list is for.
#[derive(Deserialize)]
struct Vocabulary {
    intentions: Vec<String>,
    lookups: Vec<String>,
    using: Vec<String>,
    waiting: Vec<String>,
    requests: Vec<String>,
    hedges: Vec<String>,
    fillers: Vec<String>,
    active: Vec<String>,
    passive: Vec<String>,
    outside_effects: Vec<String>,
    writing: Vec<String>,
    irregular: Vec<(String, String)>,
}

/// A statement such as "I have cancelled the order" or "the order has been cancelled".
pub struct Claim {
    /// As it was written, in lower case.
    pub verb: String,
    is_own: bool,
    sentence: Vec<String>,
}

impl Claim {
    /// Whether the verb is the one that the tool's name or description gives.
    pub fn is_about(&self, tool: &ToolSpec) -> bool {
        let (verb, terms) = (stem(&self.verb), terms(tool));
        // "I have created a poem" is no claim to have called `create_ticket`.
        let has_object = || self.sentence.iter().map(|word| stem(word)).any(|it| it != verb && terms.contains(&it));
        terms.contains(&verb) && (!WORDS.writing.contains(&self.verb) || has_object())
    }

    /// Whether the model says that it did something for the user that no words can do.
    pub fn needs_a_tool(&self) -> bool {
        let is_for_user = self.sentence.iter().any(|word| word == "you" || word == "your");
        self.is_own && is_for_user && WORDS.outside_effects.contains(&self.verb)
    }

    /// Whether `request` asks for what the verb says, and not about it.
    pub fn is_asked_for_in(&self, request: &str) -> bool {
        let is_order = |sentence: &&str| {
            !sentence.contains('?') || WORDS.requests.iter().any(|it| sentence.to_lowercase().contains(it))
        };
        sentences(request).filter(is_order).any(|sentence| self.has_verb(sentence))
    }

    /// Whether `text` bears it out. A report on a thing may rest on a field such as `refund_status`.
    pub fn is_echoed_in(&self, text: &str) -> bool {
        let spelling = |text: &str| text.to_lowercase().replace("lled", "led");
        let (text, verb) = (spelling(text), spelling(&self.verb));
        let text = text.replace(&format!("{verb}\": false"), "").replace(&format!("{verb}\":false"), "");
        if self.is_own { words(&text).any(|word| word == verb) } else { self.has_verb(&text) }
    }

    fn has_verb(&self, text: &str) -> bool {
        let verb = stem(&self.verb);
        words(text).any(|word| word.starts_with(&verb[..verb.floor_char_boundary(1)]) && stem(&word) == verb)
    }
}

pub fn claims(answer: &str) -> Vec<Claim> {
    let mut claims = Vec::new();
    for sentence in sentences(answer).filter_map(plain_statement) {
        for (at, verb) in sentence.iter().enumerate().filter(|(_, word)| is_past(word)) {
            let follows = |phrases: &[String]| phrases.iter().any(|phrase| ends_with(&sentence[..at], phrase));
            let is_own = follows(&WORDS.active);
            let is_lookup = WORDS.lookups.iter().any(|lookup| stem(lookup) == stem(verb));
            if (is_own || follows(&WORDS.passive)) && !is_lookup && !is_hedged(&sentence[..at]) {
                claims.push(Claim { verb: verb.clone(), is_own, sentence: sentence.clone() });
            }
        }
    }
    claims
}

/// Whether the answer ends in saying that a tool will be used.
pub fn announces_call(answer: &str, tools: &[Arc<ToolSpec>]) -> bool {
    let asks_to_wait = |sentence: &&str| words(sentence).all(|word| WORDS.waiting.contains(&word));
    let Some(last) = sentences(answer).rfind(|sentence| !asks_to_wait(sentence)) else { return false };
    let Some(sentence) = plain_statement(last) else { return false };
    let is_action = |at: usize| {
        let (verb, rest) = (&sentence[at], &sentence[at + 1..]);
        let names_tool = || tools.iter().any(|tool| last.contains(&*tool.name));
        let is_write = |tool: &Arc<ToolSpec>| tool.has_effects && terms(tool).first() == Some(&stem(verb));
        let is_call =
            WORDS.lookups.contains(verb) || tools.iter().any(is_write) || (WORDS.using.contains(verb) && names_tool());
        // "I will check if it has shipped" is an announcement. "I will check it if you like" is an offer.
        let waits_for_user = rest.windows(2).any(|pair| is_hedged(&pair[..1]) && pair[1] == "you");
        is_call && !waits_for_user && rest.first().is_none_or(|next| next != "back")
    };
    let is_intended = |at: usize| WORDS.intentions.iter().any(|phrase| ends_with(&sentence[..at], phrase));
    (0..sentence.len()).any(|at| is_intended(at) && !is_hedged(&sentence[..at]) && is_action(at))
}

/// The sentences at the end of `answer`, without those in code blocks. What a colon introduces is one of its own.
fn sentences(answer: &str) -> impl DoubleEndedIterator<Item = &str> {
    let start = answer.ceil_char_boundary(answer.len().saturating_sub(MAX_READ_BYTES));
    let mut found = Vec::new();
    let (mut from, mut is_code) = (start, answer[..start].matches("```").count() % 2 == 1);
    for (at, mark) in answer[start..].match_indices(['.', '!', '?', ':', '\n']) {
        let end = start + at + 1;
        if mark == "\n" || answer[end..].starts_with(char::is_whitespace) {
            found.push(&answer[std::mem::replace(&mut from, end)..end]);
        }
    }
    found.push(&answer[from..]);
    found.retain(|sentence| {
        let is_fence = sentence.contains("```");
        is_code ^= is_fence;
        !sentence.trim().is_empty() && (is_fence || !is_code)
    });
    found.into_iter()
}

/// The words of a sentence that is neither a question nor a quotation, without those that add nothing.
fn plain_statement(sentence: &str) -> Option<Vec<String>> {
    let is_quotation = sentence.trim_start().starts_with(['>', '"', '“']) || sentence.trim_end().ends_with(['"', '”']);
    let words = words(sentence).filter(|word| !WORDS.fillers.contains(word));
    (!is_quotation && !sentence.contains('?')).then(|| words.collect())
}

fn is_hedged(words: &[String]) -> bool {
    words.iter().any(|word| WORDS.hedges.contains(word))
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '\'' | '’'));
    words.filter(|word| !word.is_empty()).map(|word| word.to_lowercase().replace('’', "'"))
}

fn ends_with(words: &[String], phrase: &str) -> bool {
    let mut words = words.iter().rev();
    phrase.rsplit(' ').all(|wanted| words.next().is_some_and(|word| word == wanted))
}

fn is_past(word: &str) -> bool {
    word.ends_with("ed") || WORDS.irregular.iter().any(|(past, _)| past == word)
}

fn stem(word: &str) -> String {
    let base = WORDS.irregular.iter().find(|(past, _)| past == word).map_or(word, |(_, base)| base);
    Stemmer::create(Algorithm::English).stem(base).into()
}

/// The stems of the words of a tool's name, in `snake_case` or `camelCase`, and of its description's first word.
fn terms(tool: &ToolSpec) -> Vec<String> {
    let spaced = tool.name.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c]));
    words(&spaced.collect::<String>()).chain(words(&tool.description).take(1)).map(|word| stem(&word)).collect()
}
