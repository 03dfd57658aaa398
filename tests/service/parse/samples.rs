//! `model-replies.jsonl` is re-created from public bug reports, and `variations.jsonl` has more of each kind.
//! Both are model-labelled.

use errand::llm::parse::Protocol;
use serde::Deserialize;
use serde_json::Value;

use super::{pieces, read, read_native_call, verdict};

#[derive(Debug, Clone, Deserialize)]
pub struct Sample {
    pub id: String,
    kind: String,
    /// Set if `raw` is the arguments of a native call, and not the reply's text.
    pub tool: Option<String>,
    pub raw: String,
    pub expect: Value,
}

impl Sample {
    pub fn protocols(&self) -> &'static [Protocol] {
        let has_labels = self.raw.contains("Action:") || self.raw.contains("Answer:");
        match self.kind.as_str() {
            _ if self.tool.is_some() => &[Protocol::Native],
            "leaked-call" | "lookalike" => &[Protocol::Text, Protocol::Native],
            "think" if !has_labels => &[Protocol::Text, Protocol::Native],
            _ => &[Protocol::Text],
        }
    }
}

pub const REPORTED: &str = include_str!("model-replies.jsonl");

pub fn parse(lines: &str) -> Vec<Sample> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn all() -> Vec<Sample> {
    [parse(REPORTED), parse(include_str!("variations.jsonl"))].concat()
}

#[test]
fn every_sample_is_read_as_labelled() {
    let mut misread = Vec::new();
    for sample in all() {
        for &protocol in sample.protocols() {
            let outcome = match &sample.tool {
                Some(tool) => read_native_call(tool, &sample.raw, false),
                None => read(&[&sample.raw], protocol, false).0,
            };
            if verdict(&outcome) != sample.expect {
                misread.push(format!("{} {protocol:?} {:?}: {outcome:?}", sample.id, sample.raw));
            }
        }
    }
    assert!(misread.is_empty(), "{}", misread.join("\n"));
}

#[test]
fn no_sample_depends_on_where_the_stream_is_cut() {
    for Sample { id, raw, .. } in all().iter().filter(|sample| sample.tool.is_none()) {
        let halves = raw.char_indices().map(|(at, _)| vec![raw[..at].to_owned(), raw[at..].to_owned()]);
        let cuts: Vec<_> = (1..=8).map(|size| pieces(raw, size)).chain(halves).collect();
        for protocol in [Protocol::Text, Protocol::Native] {
            let whole = read(&[raw], protocol, false);
            for cut in &cuts {
                assert_eq!(read(cut, protocol, false), whole, "{id} as {cut:?}");
            }
        }
    }
}

#[test]
fn no_sample_streams_protocol_text_even_for_a_moment() {
    for sample in parse(REPORTED).iter().filter(|sample| sample.tool.is_none() && sample.expect.get("answer").is_none())
    {
        let (_, heard) = read(&pieces(&sample.raw, 1), Protocol::Text, false);
        let streamed = heard.withdrawn + &heard.text;
        assert!(!streamed.contains([':', '<', '[', '{']), "{}: {streamed:?}", sample.id);
    }
}
