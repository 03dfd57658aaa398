//! Starting the service, and stopping it in good order.

mod connections;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use self::connections::{Connections, listen};
use super::{
    ServerState, SharedState,
    auth::{Auth, EventsTokens},
    base_path::BasePath,
    middleware::Origins,
    routes::metrics,
};
use crate::{
    app::Scope,
    config::{Config, ConfigError, Env},
    tools::Registry,
};

const DEFAULT_READ_TIMEOUT: Duration = Duration::from_secs(30);
/// For replies that are being written when the last run has been handed over.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Server {
    listener: TcpListener,
    state: SharedState,
    read_timeout: Duration,
}

impl Server {
    /// `tools` are the calling program's own, offered beside the configured ones.
    pub async fn bind(config: &Config, tools: Registry) -> anyhow::Result<Self> {
        let env = &config.env;
        let (address, auth, base_path) =
            (address(env).await?, Auth::from_env(env, &config.network)?, BasePath::from_env(env)?);
        let origins = Origins::from_env(env, &auth)?;
        let read_timeout = env.seconds("ERRAND_READ_TIMEOUT_SECS")?.unwrap_or(DEFAULT_READ_TIMEOUT);
        if !address.ip().is_loopback() && !auth.is_required() {
            let problem =
                "without ERRAND_API_KEYS or a JWT setting anyone could call the service, so it binds only to loopback";
            return Err(ConfigError::setting("ERRAND_HOST", problem).into());
        }
        let listener =
            listen(address).with_context(|| format!("cannot listen on {address} (see --host and --port)"))?;
        metrics::recorder();
        let app = crate::app::App::open(config, tools, Scope::AnyRun).await?;
        let events_tokens = EventsTokens::load(&app).await?;
        Ok(Self {
            listener,
            state: Arc::new(ServerState {
                engine: app.engine,
                conversations: app.conversations,
                auth,
                origins,
                base_path,
                events_tokens,
            }),
            read_timeout,
        })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop` resolves. It keeps answering while runs drain, so that their readers get to the end.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let connections = Connections::new(self.state.clone(), self.read_timeout);
        let accepting = AbortOnDropHandle::new(tokio::spawn(connections.clone().accept(self.listener)));
        let _upkeep = AbortOnDropHandle::new(tokio::spawn(metrics::keep_up()));
        stop.await;
        tracing::info!("shutting down");
        self.state.engine.shutdown().await;
        drop(accepting);
        tokio::time::timeout(LAST_WORDS, connections.close()).await.ok();
    }
}

async fn address(env: &Env) -> Result<SocketAddr, ConfigError> {
    let host = env.get("ERRAND_HOST").unwrap_or("127.0.0.1").trim_matches(['[', ']']);
    let port = env.number("ERRAND_PORT", 0..=u16::MAX)?.unwrap_or(8000);
    let found = tokio::net::lookup_host((host, port)).await.ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| ConfigError::setting("ERRAND_HOST", format!("{host:?} is not an address of this machine")))
}
