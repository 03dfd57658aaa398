//! `errand.toml`: agents, tools, MCP servers and further providers.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{ConfigError, Env, ProviderSection};
use crate::domain::{Mode, Reflection};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigFile {
    pub agents: BTreeMap<String, AgentSection>,
    pub providers: BTreeMap<String, ProviderSection>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSection {
    pub description: String,
    pub instructions: String,
    pub tools: Option<Vec<String>>,
    pub mode: Option<Mode>,
    pub reflection: Option<Reflection>,
    pub max_steps: Option<u32>,
    pub max_retry: Option<u32>,
    pub token_budget: Option<u64>,
    pub timeout_secs: Option<u64>,
    pub require_tool: bool,
    pub callers: Option<Vec<String>>,
}

impl ConfigFile {
    pub fn load(env: &Env) -> Result<Self, ConfigError> {
        let named = env.get("ERRAND_CONFIG");
        let path = named.unwrap_or("errand.toml");
        match std::fs::read_to_string(path) {
            Ok(text) => toml::from_str(&text).map_err(|error| ConfigError::setting(path, error)),
            Err(error) if named.is_none() && error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(ConfigError::setting(path, error)),
        }
    }
}
