//! The HTTP service and its callers.

use crate::config::{ConfigError, Env};

pub struct HttpSettings {}

impl HttpSettings {
    pub(in crate::config) fn read(_env: &Env) -> Result<Self, ConfigError> {
        Ok(Self {})
    }
}
