//! The `[providers.*]` tables of `errand.toml`. The environment's `<P>_*` settings override them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::Price;

#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSection {
    /// The built-in provider whose rules this one follows. Default: the one of the same name, else `openai`.
    pub dialect: Option<String>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub model: Option<String>,
    pub tool_protocol: Option<ToolProtocol>,
    pub context_tokens: Option<usize>,
    pub max_output_tokens: Option<usize>,
    pub first_token_timeout_secs: Option<f64>,
    pub idle_timeout_secs: Option<f64>,
    pub price: Option<Price>,
    /// Further fields of each request's body.
    pub extras: Map<String, Value>,
    /// Overrides for single models, by name.
    pub models: BTreeMap<String, ModelSection>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSection {
    pub tool_protocol: Option<ToolProtocol>,
    pub context_tokens: Option<usize>,
    pub max_output_tokens: Option<usize>,
    pub price: Option<Price>,
    pub extras: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolProtocol {
    Native,
    Text,
    Guided,
}
