//! The settings that `scripts/start` fills in, unless the operator has.

use crate::config::{ConfigError, ConfigFile, Env};

pub struct StartSettings {
    pub has_python: bool,
    pub has_ollama_url: bool,
    pub has_embedding_model: bool,
}

impl StartSettings {
    pub fn read(env: &Env) -> Result<Self, ConfigError> {
        let is_in_file = ConfigFile::load(env)?.providers.get("ollama").is_some_and(|it| it.base_url.is_some());
        Ok(Self {
            has_python: env.get("ERRAND_PYTHON").is_some(),
            has_embedding_model: env.get("EMBEDDING_MODEL").is_some(),
            has_ollama_url: is_in_file || env.get("OLLAMA_API_BASE_URL").is_some(),
        })
    }
}
