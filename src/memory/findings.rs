//! What tools returned, kept so that a follow-up can use it. Later turns get it as quoted text and never as calls,
//! so no cut in the history can part a call from its result.

use super::size::{clip, cost};
use crate::{
    domain::{Arguments, CallResult, CallStatus, Finding, fair_share, headline, shorten},
    store::StoredMessage,
};

const CALLS_A_RUN: usize = 32;
const BYTES_A_RUN: usize = 12_000;
const LINKS_A_RUN: usize = 200;
/// A result that is given less room than this is not worth its label.
const LEAST_TOKENS: usize = 40;

/// What a conversation keeps of a run's calls, each given as its tool, arguments and result.
pub fn findings<'a>(calls: impl Iterator<Item = (&'a str, &'a Arguments, &'a CallResult)>) -> Vec<Finding> {
    let calls: Vec<_> = calls.filter(|(.., result)| result.status != CallStatus::Rejected).collect();
    let calls = &calls[calls.len().saturating_sub(CALLS_A_RUN)..];
    let bytes = fair_share(calls.iter().map(|(.., result)| result.output.text().len()), BYTES_A_RUN);
    let links = fair_share(calls.iter().map(|(.., result)| result.links.len()), LINKS_A_RUN);
    let finding = |(tool, arguments, result): &(&str, &Arguments, &CallResult)| {
        let arguments = headline(&serde_json::to_string(arguments).unwrap_or_default(), 200);
        let call = match result.status {
            CallStatus::Ok => format!("{tool} {arguments}"),
            status => format!("{tool} {arguments} ({status})"),
        };
        let links = result.links.iter().take(links).cloned().collect();
        Finding { call, output: shorten(result.output.text(), bytes).into_owned(), links }
    };
    calls.iter().map(finding).collect()
}

/// The findings of `messages` in about `room` tokens. Each run may take most of what the later ones have left.
pub(super) fn lines(messages: &[StoredMessage], mut room: usize) -> Option<String> {
    let mut entries: Vec<String> = Vec::new();
    for findings in messages.iter().rev().map(|message| &message.findings) {
        let share = fair_share(findings.iter().map(|finding| cost(&finding.output)), room * 3 / 4).max(LEAST_TOKENS);
        for finding in findings.iter().rev() {
            let entry = format!("{}:\n{}", finding.call, clip(&finding.output, share));
            if let Some(rest) = room.checked_sub(cost(&entry)).filter(|_| !entries.contains(&entry)) {
                room = rest;
                entries.push(entry);
            }
        }
    }
    entries.reverse();
    (!entries.is_empty()).then(|| entries.join("\n\n"))
}
