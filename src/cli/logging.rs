//! Logs go to standard error: coloured on a terminal, and as JSON lines elsewhere.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

use crate::config::{ConfigError, Env};

pub(super) fn start(env: &Env, default_level: &str) -> Result<(), ConfigError> {
    let wanted = env.get("RUST_LOG").map_or_else(|| format!("error,errand={default_level}"), str::to_owned);
    let filter = EnvFilter::try_new(wanted).map_err(|error| ConfigError::setting("RUST_LOG", error))?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
    if stderr().is_terminal() {
        logs.init()
    } else {
        logs.json().flatten_event(true).init()
    }
    Ok(())
}
