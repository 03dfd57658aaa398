//! Plans, their steps, and reviews of what the steps produced.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{Arguments, StepId};

/// A step as the planner asked for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepSpec {
    pub id: StepId,
    pub description: Arc<str>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub expected_output: Arc<str>,
    /// Includes the steps that `{{step.N}}` refers to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<StepId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Arguments>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub goal: Arc<str>,
    pub summary: Arc<str>,
    pub steps: Vec<Step>,
}

impl Plan {
    pub fn pending(goal: &Arc<str>, summary: &Arc<str>, steps: &[StepSpec]) -> Self {
        let pending = |spec: &StepSpec| Step {
            id: spec.id,
            description: spec.description.clone(),
            expected_output: spec.expected_output.clone(),
            depends_on: spec.depends_on.clone(),
            tool: spec.tool.clone(),
            status: StepStatus::Pending,
            attempts: 0,
            result: None,
            reflection: None,
        };
        Self { goal: goal.clone(), summary: summary.clone(), steps: steps.iter().map(pending).collect() }
    }

    /// Whether it says nothing that its tool calls do not, as when the planner called tools directly.
    pub fn is_only_calls(&self) -> bool {
        self.summary.is_empty() && self.steps.iter().all(|step| step.tool.is_some() && step.depends_on.is_empty())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub id: i64,
    pub description: Arc<str>,
    pub expected_output: Arc<str>,
    pub depends_on: Vec<i64>,
    pub tool: Option<Arc<str>>,
    pub status: StepStatus,
    pub attempts: u32,
    pub result: Option<Arc<str>>,
    /// The latest review.
    pub reflection: Option<Arc<Review>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepStatus {
    Pending,
    Running,
    Completed,
    Failed,
    /// A step that it depends on failed, or the run ended first.
    Skipped,
}

/// The verdict comes first: small models that give their reasons first reject right answers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Review {
    pub status: Verdict,
    /// From 0 to 1.
    pub score: f64,
    pub summary: String,
    pub issues: Vec<Issue>,
    pub corrections: Vec<Correction>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Revise,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Issue {
    #[serde(rename = "type")]
    pub kind: IssueKind,
    pub description: String,
    pub severity: Severity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IssueKind {
    MissingOutput,
    IncompleteOutput,
    IncorrectInformation,
    UnsupportedClaim,
    IrrelevantOutput,
    ExecutionFailure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Low,
    Medium,
    High,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Correction {
    pub action: CorrectionAction,
    pub description: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CorrectionAction {
    Retry,
    Reexecute,
    Add,
    Modify,
}
