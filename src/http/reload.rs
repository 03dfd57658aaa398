//! Gives a running service the settings that its files have now. If they have a mistake, nothing changes.

use std::sync::Arc;

use super::{ServerState, auth::Auth};
use crate::{
    app::App,
    config::{Config, ConfigError, SettingsSource},
    tools::Registry,
};

/// What a reload starts from. It is locked meanwhile, so that an earlier reload cannot overwrite a later one.
pub(super) struct Reloader {
    app: App,
    source: SettingsSource,
    /// The calling program's own, without any that were configured.
    tools: Registry,
}

impl Reloader {
    pub fn new(app: App, config: &Config, tools: Registry) -> Self {
        Self { app, source: config.source.clone(), tools }
    }
}

impl ServerState {
    pub(super) fn auth(&self) -> Arc<Auth> {
        self.auth.read().expect("never poisoned").clone()
    }

    /// Returns the names of the changed settings that need a restart.
    pub(super) async fn reload(&self) -> Result<Vec<String>, ConfigError> {
        let reloaded = self.try_reload().await;
        match &reloaded {
            Ok(names) if names.is_empty() => tracing::info!("reloaded the settings"),
            Ok(names) => tracing::warn!(needs_restart = names.join(", "), "reloaded the settings"),
            Err(error) => tracing::error!(%error, "the reload failed, so the old settings stay"),
        }
        reloaded
    }

    async fn try_reload(&self) -> Result<Vec<String>, ConfigError> {
        let Reloader { app, source, tools } = &*self.reloader.lock().await;
        let (config, needs_restart) = source.read_again()?;
        let auth = Auth::new(&config.http, &config.network)?.succeeding(&self.auth())?;
        app.reconfigure(&config, tools.duplicate()).await?;
        *self.auth.write().expect("never poisoned") = auth.into();
        Ok(needs_restart)
    }
}
