//! Results of calls and steps, written out for a model.

use serde_json::json;

use super::{
    Call, State, reflection,
    state::{StepState, Turn},
};
use crate::{
    domain::{Content, StepStatus, Verdict, fair_share, shorten},
    llm::Passages,
};

/// The most that one section of a message quotes, however large the window: every call pays for it in tokens.
const MAX_QUOTED_BYTES: usize = 128_000;

/// `entries` as paragraphs, each of which `llm` may shorten further to fit the provider that it asks.
pub(super) fn quoted(entries: impl IntoIterator<Item: Into<Content>>) -> Passages {
    let entries: Vec<Content> = entries.into_iter().map(Into::into).collect();
    let share = fair_share(entries.iter().map(|entry| entry.text().len()), MAX_QUOTED_BYTES);
    let quote = |entry: &Content| Passages::quoted(entry.with_text(shorten(entry.text(), share)));
    Passages::join(entries.iter().map(quote), "\n\n")
}

pub(super) fn of_call(call: &Call) -> String {
    let (status, output) = call.result().map_or(("pending", ""), |result| (result.status.into(), result.output.text()));
    let arguments = json!(call.arguments).to_string();
    format!("Called {} {} ({status}):\n{output}", call.tool, shorten(&arguments, 2000))
}

pub(super) fn of_step(state: &State, step: &StepState) -> String {
    let mut lines = vec![format!("Step {} ({}): {}", step.spec.id, step.status, step.spec.description)];
    lines.extend(step.result.iter().map(|result| format!("Result: {result}")));
    if step.status == StepStatus::Failed {
        lines.extend(step.review().filter(|review| review.status != Verdict::Pass).map(reflection::remarks));
        // So that the planner knows what has been done already, and does not do it again.
        lines.extend(step.calls().map(|call| shorten(&of_call(&state.calls[call]), 600).into_owned()));
    }
    lines.join("\n")
}

/// Everything that the run has found out so far.
pub(super) fn of_run(state: &State) -> impl Iterator<Item = String> {
    let of_turn = move |turn: &'_ Turn| -> Vec<String> {
        match turn.plan.filter(|plan| !plan.direct) {
            Some(plan) => state.plans[plan.index].iter().map(|step| of_step(state, step)).collect(),
            None => turn.calls.iter().map(|&call| of_call(&state.calls[call])).collect(),
        }
    };
    state.lead.turns.iter().flat_map(of_turn)
}

/// Paragraphs under their headings, leaving out those that are empty.
pub(super) fn sections<const N: usize>(parts: [(&str, Passages); N]) -> Passages {
    let present = parts.into_iter().filter(|(_, body)| !body.is_empty());
    Passages::join(present.map(|(heading, body)| Passages::join([heading.into(), body], ":\n")), "\n\n")
}
