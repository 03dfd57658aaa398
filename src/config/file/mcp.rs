//! `[mcp.NAME]` in `errand.toml`: how to reach an MCP server, and how its tools are treated.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;

#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpSection {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Put before the name of each of its tools.
    pub prefix: String,
    pub approval: super::Approval,
    /// Unset, each tool's own annotations decide.
    pub idempotent: Option<bool>,
    pub timeout_secs: Option<f64>,
    /// How long start-up waits for its tools.
    pub wait_secs: Option<f64>,
}
