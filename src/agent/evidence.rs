//! Results of calls and steps, written out for a model.

use std::sync::Arc;

use serde_json::json;

use super::{
    Call, State, reflection,
    state::{StepState, Turn},
};
use crate::domain::{StepStatus, Verdict, fair_share, shorten};

/// Joins `entries` within about `budget` bytes. Short ones stay whole, and the long ones share what is left.
pub(super) fn within(budget: usize, entries: impl IntoIterator<Item = String>) -> String {
    let entries: Vec<_> = entries.into_iter().collect();
    let share = fair_share(entries.iter().map(String::len), budget);
    entries.iter().map(|entry| shorten(entry, share)).collect::<Vec<_>>().join("\n\n")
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
pub(super) fn sections<const N: usize>(parts: [(&str, &str); N]) -> Arc<str> {
    let present = parts.iter().filter(|(_, text)| !text.is_empty());
    present.map(|(heading, text)| format!("{heading}:\n{}", text.trim_end())).collect::<Vec<_>>().join("\n\n").into()
}
