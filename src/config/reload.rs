//! Reading the settings again, and naming those that a running process cannot change.

use std::collections::BTreeSet;

use super::{Config, ConfigError, Env};

/// They size or open something once, at start-up. So do the `OTEL_*` settings.
const FIXED_AT_START: [&str; 19] = [
    "DATABASE_URL",
    "ERRAND_BASE_PATH",
    "ERRAND_CORS_ORIGINS",
    "ERRAND_FILE_LINK_DAYS",
    "ERRAND_HEARTBEAT_SECS",
    "ERRAND_HOST",
    "ERRAND_LEASE_SECS",
    "ERRAND_MAX_FILE_MIB",
    "ERRAND_MAX_RUNS",
    "ERRAND_MAX_STREAMS",
    "ERRAND_OWNER_STORAGE_MIB",
    "ERRAND_PORT",
    "ERRAND_PUBLIC_URL",
    "ERRAND_RATE_LIMIT",
    "ERRAND_READ_TIMEOUT_SECS",
    "ERRAND_RETENTION_DAYS",
    "ERRAND_SHUTDOWN_SECS",
    "ERRAND_UPLOAD_HOURS",
    "RUST_LOG",
];

/// Where a [`Config`] came from.
#[derive(Clone)]
pub struct SettingsSource {
    pub(super) env: Env,
    pub(super) has_file: bool,
}

impl SettingsSource {
    /// The settings as the files have them now, and the names of those whose change needs a restart.
    pub fn read_again(&self) -> Result<(Config, Vec<String>), ConfigError> {
        let (before, now) = (&self.env, self.env.reload()?);
        let names = before.iter().chain(now.iter()).map(|(name, _)| name);
        let fixed = names.filter(|name| FIXED_AT_START.contains(name) || name.starts_with("OTEL_"));
        let changed: BTreeSet<_> = fixed.filter(|name| before.get(name) != now.get(name)).map(str::to_owned).collect();
        let config = Config::from_env(now)?;
        // An editor or a deploy may have moved it for a moment, and approvals must not lapse with it.
        if self.has_file && !config.source.has_file {
            return Err(ConfigError("errand.toml is gone; to do without it, empty it or restart".into()));
        }
        Ok((config, changed.into_iter().collect()))
    }
}
