//! Mistakes in the settings.

/// A mistake in the settings, in words for the operator. It never repeats a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl ConfigError {
    pub fn setting(name: &str, problem: impl std::fmt::Display) -> Self {
        Self(format!("{name}: {problem}"))
    }
}

pub(super) type Result<T, E = ConfigError> = std::result::Result<T, E>;
