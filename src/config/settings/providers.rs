//! The fallback chain.

use crate::config::{ConfigError, ConfigFile, Env};

pub struct ProviderSettings {}

impl ProviderSettings {
    pub(in crate::config) fn read(_env: &Env, _file: &ConfigFile) -> Result<Self, ConfigError> {
        Ok(Self {})
    }
}
