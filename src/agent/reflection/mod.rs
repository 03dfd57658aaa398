//! Reviews: those that follow from rules, and reading those that a model wrote.

mod english;
mod unfinished;

use std::{
    fmt::Write,
    ops::ControlFlow::Continue,
    sync::{Arc, LazyLock},
};

use serde::de::DeserializeOwned;
use serde_json::Value;
pub use unfinished::goes_on_after_answer;
pub(super) use unfinished::{is_too_early_to_give_up, owes_call};

use super::{
    decide::{Flow, Walk, send_back},
    state::Thread,
};
use crate::{
    domain::{Correction, CorrectionAction, Issue, IssueKind, Review, Severity, Task, Verdict, headline},
    llm::{Format, parse},
};

pub(super) static FORMAT: LazyLock<Format> = LazyLock::new(|| Format {
    name: "reflection",
    schema: Arc::new(serde_json::from_str(include_str!("../prompts/review.json")).expect("valid JSON")),
});

impl Walk<'_> {
    /// Gives the model's review once there is one. A reviewer's trouble never costs the result.
    pub(super) fn review(&mut self, task: Task, reviewer: &Thread) -> Flow<Option<Review>> {
        let unread =
            || Some(Review { score: 0.0, ..pass("The review could not be read, so the result stands unchecked.") });
        match reviewer.current().map(|turn| read(&turn.reply.text)) {
            Some(Some(review)) => Continue(Some(review)),
            Some(None) if reviewer.turns.len() == 1 => send_back(
                task,
                r#"That could not be read. Reply with one JSON object whose "status" is "pass", "revise" or "failed"."#,
            ),
            Some(None) => Continue(unread()),
            None if reviewer.failure.is_some() => Continue(unread()),
            None => self.ask(task).map_continue(|()| None),
        }
    }
}

pub(super) fn pass(summary: &str) -> Review {
    Review { status: Verdict::Pass, score: 1.0, summary: summary.into(), issues: Vec::new(), corrections: Vec::new() }
}

pub(super) fn failure(error: &str) -> Review {
    let issue =
        Issue { kind: IssueKind::ExecutionFailure, description: headline(error, 400), severity: Severity::High };
    let description = "Correct what the error names, or reach the result another way.".into();
    Review {
        status: Verdict::Failed,
        score: 0.0,
        summary: "The step did not produce its result.".into(),
        issues: vec![issue],
        corrections: vec![Correction { action: CorrectionAction::Retry, description }],
    }
}

/// Only the verdict is essential: models that ignore the schema still give usable reviews.
fn read(text: &str) -> Option<Review> {
    let json = parse::json(text)?;
    let status = variant(&json["status"])?;
    let items = |key: &str| json[key].as_array().into_iter().flatten();
    let described = |item: &Value| item.as_str().or(item["description"].as_str()).map(str::to_owned);
    let issue = |item: &Value| {
        let kind = variant(&item["type"]).unwrap_or(IssueKind::IncompleteOutput);
        Some(Issue {
            kind,
            description: described(item)?,
            severity: variant(&item["severity"]).unwrap_or(Severity::Medium),
        })
    };
    let correction = |item: &Value| {
        Some(Correction {
            action: variant(&item["action"]).unwrap_or(CorrectionAction::Modify),
            description: described(item)?,
        })
    };
    Some(Review {
        status,
        score: json["score"].as_f64().unwrap_or(f64::from(status == Verdict::Pass)).clamp(0.0, 1.0),
        summary: json["summary"].as_str().unwrap_or_default().to_owned(),
        issues: items("issues").filter_map(issue).collect(),
        corrections: items("corrections").filter_map(correction).collect(),
    })
}

fn variant<T: DeserializeOwned>(name: &Value) -> Option<T> {
    serde_json::from_value(name.as_str()?.trim().to_lowercase().into()).ok()
}

/// A review that did not pass, as a model is told of it.
pub(super) fn remarks(review: &Review) -> String {
    let mut text = format!("Review: {}", review.summary);
    for issue in &review.issues {
        write!(text, "\n- Issue: {}", issue.description).ok();
    }
    for correction in &review.corrections {
        write!(text, "\n- Correction: {}", correction.description).ok();
    }
    text
}
