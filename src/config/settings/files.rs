//! How much may be stored as files, and for how long.

use std::time::Duration;

use crate::config::{ConfigError, Env};

#[derive(Clone, Copy)]
pub struct FileLimits {
    pub max_file_bytes: u64,
    /// For all of one owner's files together, where 0 is no limit. If unset, the local owner has none.
    pub owner_bytes: Option<u64>,
    /// How long an upload is kept that no run has used.
    pub upload_lifetime: Duration,
}

impl FileLimits {
    pub(super) fn read(env: &Env) -> Result<Self, ConfigError> {
        let upload_hours = env.number("ERRAND_UPLOAD_HOURS", 0.000_01..=87_600.0)?.unwrap_or(24.0);
        Ok(Self {
            max_file_bytes: env.number("ERRAND_MAX_FILE_MIB", 1..=10_240_u64)?.unwrap_or(50) << 20,
            owner_bytes: env.number("ERRAND_OWNER_STORAGE_MIB", 0..=1_000_000_000_u64)?.map(|mib| mib << 20),
            upload_lifetime: Duration::from_secs_f64(upload_hours * 3600.0),
        })
    }
}
