//! What is kept of a conversation beside its messages.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a model has made of a conversation's older messages.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Notes {
    #[schema(required)]
    pub summary: String,
    #[schema(required)]
    pub facts: Vec<String>,
    #[schema(required)]
    pub open_tasks: Vec<String>,
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.summary.trim().is_empty() && self.facts.is_empty() && self.open_tasks.is_empty()
    }
}

/// What a tool call gave a run, for the turns that follow it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The tool and its arguments.
    pub call: String,
    pub output: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Arc<str>>,
}
