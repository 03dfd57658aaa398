//! Where settings come from: the environment, `.env` and `errand.toml`.
//!
//! Each module reads its own settings from a [`Config`] as it is built, so a bad value stops start-up, by name.

mod dotenv;
mod env;
mod file;
mod mcp;
mod outbound;
mod providers;
mod source;
mod text;

pub use env::Env;
pub use file::*;
pub use mcp::McpSection;
pub use providers::*;

#[derive(Default)]
pub struct Config {
    pub env: Env,
    pub file: ConfigFile,
}

impl Config {
    /// Reads the process's environment, `.env` in the working folder, and the file that `ERRAND_CONFIG` names.
    pub fn load() -> Result<Self, ConfigError> {
        Self::from_env(Env::load()?)
    }

    pub fn from_env(env: Env) -> Result<Self, ConfigError> {
        Ok(Self { file: ConfigFile::load(&env)?, env })
    }
}

/// A mistake in the settings, in words for the operator. It never repeats a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl ConfigError {
    pub fn setting(name: &str, problem: impl std::fmt::Display) -> Self {
        Self(format!("{name}: {problem}"))
    }
}
