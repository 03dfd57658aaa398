//! The database, the limits of one process, and memory.

use std::time::Duration;

use secrecy::SecretString;

use super::DailyCaps;
use super::FileLimits;
use crate::config::{ConfigError, Env};

pub struct DatabaseSettings {
    pub url: SecretString,
    /// How long a process may be silent before its runs are taken over.
    pub lease: Duration,
    pub files: FileLimits,
}

impl DatabaseSettings {
    pub fn read(env: &Env) -> Result<Self, ConfigError> {
        Ok(Self {
            url: env.get("DATABASE_URL").unwrap_or("sqlite://data/errand.db").into(),
            lease: Duration::from_secs_f64(env.number("ERRAND_LEASE_SECS", 0.5..=86_400.0)?.unwrap_or(10.0)),
            files: FileLimits::read(env)?,
        })
    }
}

#[derive(Clone, Copy)]
pub struct EngineSettings {
    pub max_runs: usize,
    /// Open streams, and requests that wait for a run.
    pub max_readers: usize,
    /// Runs a minute for each owner, where 0 is no limit. If unset, the local owner has none.
    pub rate_limit: Option<u32>,
    pub tool_timeout: Duration,
    /// How long running work has to finish when the process stops.
    pub shutdown_grace: Duration,
    pub retention: Option<Duration>,
    pub daily_caps: DailyCaps,
    pub records_model_calls: bool,
}

#[derive(PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Switch {
    #[serde(alias = "true", alias = "1")]
    On,
    #[serde(alias = "false", alias = "0")]
    Off,
}

impl EngineSettings {
    pub(in crate::config) fn read(env: &Env) -> Result<Self, ConfigError> {
        let shutdown_secs = env.number("ERRAND_SHUTDOWN_SECS", 0.0..=86_400.0)?.unwrap_or(25.0);
        let retention_days = env.number("ERRAND_RETENTION_DAYS", 0.000_01..=36_500.0)?;
        Ok(Self {
            max_runs: env.number("ERRAND_MAX_RUNS", 1..=1_000_000)?.unwrap_or(8000),
            max_readers: env.number("ERRAND_MAX_STREAMS", 1..=1_000_000)?.unwrap_or(8000),
            rate_limit: env.number("ERRAND_RATE_LIMIT", 0..=1_000_000_000)?,
            tool_timeout: env.seconds("ERRAND_TOOL_TIMEOUT_SECS")?.unwrap_or(Duration::from_secs(60)),
            shutdown_grace: Duration::from_secs_f64(shutdown_secs),
            daily_caps: DailyCaps::read(env)?,
            records_model_calls: env.choice("ERRAND_RECORD_MODEL_CALLS")? != Some(Switch::Off),
            retention: retention_days.map(|days: f64| Duration::from_secs_f64(days * 86_400.0)),
        })
    }
}

/// Once more than `threshold` messages are unsummarized, all but the newest `window` are summarized.
#[derive(Clone, Copy)]
pub struct MemorySettings {
    pub threshold: i64,
    pub window: i64,
}

impl MemorySettings {
    pub(in crate::config) fn read(env: &Env) -> Result<Self, ConfigError> {
        let window = env.number("CONTEXT_WINDOW_SIZE", 0..=1_000_000)?.unwrap_or(10);
        let threshold = env.number("CONVERSATION_MEMORY_THRESHOLD", 0..=1_000_000_000)?.unwrap_or(20).max(window);
        Ok(Self { threshold, window })
    }
}
