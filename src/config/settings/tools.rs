//! Built-in tools, HTTP tools and MCP servers.

use crate::config::{ConfigError, ConfigFile, Env};

pub struct ToolSettings {}

impl ToolSettings {
    pub(in crate::config) fn read(_env: &Env, _file: &ConfigFile) -> Result<Self, ConfigError> {
        Ok(Self {})
    }
}
