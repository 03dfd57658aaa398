//! Starting the service, and stopping it in good order.

mod base_path;
mod connections;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{net::TcpListener, sync::Notify};
use tokio_util::task::AbortOnDropHandle;

use self::connections::{Connections, listen};
use super::{
    ServerState, SharedState,
    auth::{Auth, UrlTokens},
    reload::Reloader,
    routes::metrics,
};
use crate::{
    app::{App, Scope},
    config::{Config, ConfigError, CorsOrigins, HttpSettings},
    tools::Registry,
};

/// For replies that are still being written when the last run has been handed over.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const EVENTS_URL_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Server {
    listener: TcpListener,
    state: SharedState,
    read_timeout: Duration,
}

impl Server {
    /// `tools` are the calling program's own, offered beside the configured ones.
    pub async fn bind(config: &Config, tools: Registry) -> anyhow::Result<Self> {
        let settings = &config.http;
        let (address, auth) = (resolve(settings).await?, Auth::new(settings, &config.network)?);
        if !auth.is_required() {
            check_local_only(address, &settings.cors_origins)?;
        }
        let listener =
            listen(address).with_context(|| format!("cannot listen on {address} (see --host and --port)"))?;
        metrics::recorder();
        let app = App::open(config, tools.duplicate(), Scope::AnyRun).await?;
        let state = ServerState {
            events_tokens: UrlTokens::load(&app, "events_url", EVENTS_URL_LIFETIME).await?,
            file_tokens: UrlTokens::load(&app, "file_url", settings.link_lifetime).await?,
            reloader: Reloader::new(app.clone(), config, tools).into(),
            engine: app.engine,
            conversations: app.conversations,
            administration: app.administration,
            files: app.files,
            auth: Arc::new(auth).into(),
            cors_origins: settings.cors_origins.clone(),
            base_path: settings.base_path.clone(),
            public_url: settings.public_url.clone(),
            heartbeat: settings.heartbeat,
        };
        Ok(Self { listener, state: Arc::new(state), read_timeout: settings.read_timeout })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Notifying it makes the running service read its settings again.
    pub fn reload_trigger(&self) -> Arc<Notify> {
        self.state.engine.reload_requests()
    }

    /// Serves until `stop` resolves. It keeps answering while runs drain, so that their readers get to the end.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let connections = Connections::new(self.state.clone(), self.read_timeout);
        let (state, requests) = (self.state.clone(), self.reload_trigger());
        let reloading = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                requests.notified().await;
                state.reload().await.ok();
            }
        }));
        let stopped = async {
            stop.await;
            drop(reloading);
            tracing::info!("shutting down");
            self.state.engine.shutdown().await;
        };
        // The two loops are not spawned, so a panic in either reaches the caller and cannot leave a deaf process.
        tokio::select! {
            () = stopped => {}
            never = connections.accept(self.listener) => match never {},
            never = metrics::run_upkeep() => match never {},
        }
        tokio::time::timeout(CLOSE_TIMEOUT, connections.close()).await.ok();
    }
}

async fn resolve(HttpSettings { host, port, .. }: &HttpSettings) -> Result<SocketAddr, ConfigError> {
    let found =
        tokio::net::lookup_host((&**host, *port)).await.ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| ConfigError::setting("ERRAND_HOST", format!("{host:?} is not an address of this machine")))
}

/// A service that asks for no credentials must be out of reach of other machines and of strangers' web pages.
fn check_local_only(address: SocketAddr, origins: &CorsOrigins) -> Result<(), ConfigError> {
    if *origins == CorsOrigins::Any {
        let problem = "without keys, * would let every web page call the service";
        return Err(ConfigError::setting("ERRAND_CORS_ORIGINS", problem));
    }
    if !address.ip().is_loopback() {
        let problem =
            "without ERRAND_API_KEYS or a JWT setting anyone could call the service, so it binds only to loopback";
        return Err(ConfigError::setting("ERRAND_HOST", problem));
    }
    Ok(())
}
