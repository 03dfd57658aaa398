//! What tools returned, kept so that later turns can use it and search it. They get it as quoted text and never as
//! calls, so no cut in the history can part a call from its result.

use super::size::{clip, cost};
use crate::{
    domain::{Arguments, CallResult, CallStatus, Finding, fair_share, headline, shorten},
    store::StoredMessage,
};

/// The name of the tool that searches a conversation.
pub const RECALL_TOOL: &str = "recall";

const BYTES_A_RUN: usize = 1 << 20;
const LINKS_A_RUN: usize = 200;
/// A result that is given less room than this is not worth its label.
const LEAST_TOKENS: usize = 40;

/// What a conversation keeps of a run's calls, each given as its tool, arguments and result.
pub fn findings<'a>(calls: impl Iterator<Item = (&'a str, &'a Arguments, &'a CallResult)>) -> Vec<Finding> {
    let calls: Vec<_> = calls.collect();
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

/// What the `recall` tool returned is in the index already.
pub(super) fn is_searchable(finding: &Finding) -> bool {
    finding.call.split(' ').next() != Some(RECALL_TOOL)
}

/// The findings of the messages in a run's history, as its prompt shows them.
pub(super) struct RecentFindings {
    /// Oldest first.
    pub entries: Vec<String>,
    /// Whether none is cut or left out.
    pub is_complete: bool,
}

impl RecentFindings {
    /// In about `room` tokens. Each run may take most of what the later ones have left.
    pub fn of(messages: &[StoredMessage], mut room: usize) -> Self {
        let (mut entries, mut is_complete) = (Vec::new(), true);
        for findings in messages.iter().rev().map(|message| &message.findings) {
            let needs = findings.iter().map(|finding| cost(&finding.output));
            let share = fair_share(needs, room * 3 / 4).max(LEAST_TOKENS);
            for finding in findings.iter().rev() {
                let output = clip(&finding.output, share);
                let entry = format!("{}:\n{output}", finding.call);
                is_complete &= output == finding.output;
                match room.checked_sub(cost(&entry)) {
                    _ if entries.contains(&entry) => {}
                    Some(rest) => {
                        room = rest;
                        entries.push(entry);
                    }
                    None => is_complete = false,
                }
            }
        }
        entries.reverse();
        Self { entries, is_complete }
    }

    /// Whether this excerpt of the result of `call` is among them.
    pub fn shows(&self, call: &str, excerpt: &str) -> bool {
        self.entries.iter().any(|entry| entry.starts_with(call) && entry.contains(excerpt.trim_matches(['…', ' '])))
    }
}
