//! Listening, and stopping in good order.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::serve::ListenerExt;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::oneshot,
};

use super::{App, AppState, EventsTokens, auth::Auth, cors::Origins, router};
use crate::{
    config::{Config, ConfigError},
    engine::Engine,
    store::Scope,
    tools::Registry,
};

/// A burst of a thousand streams must not overflow the queue of new connections.
const BACKLOG: u32 = 4096;
/// For replies that are being written when the last run has been handed over.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Server {
    listener: TcpListener,
    app: App,
}

impl Server {
    /// `tools` are the calling program's own, offered beside the configured ones.
    pub async fn bind(config: &Config, tools: Registry) -> anyhow::Result<Self> {
        let address = address(config).await?;
        let auth = Auth::from_env(&config.env)?;
        let origins = Origins::from_env(&config.env, &auth)?;
        if !address.ip().is_loopback() && !auth.is_required() {
            let problem =
                "without ERRAND_API_KEYS or a JWT setting anyone could call the service, so it binds only to loopback";
            return Err(ConfigError::setting("ERRAND_HOST", problem).into());
        }
        let listener =
            listen(address).with_context(|| format!("cannot listen on {address} (see --host and --port)"))?;
        let engine = Engine::open(config, tools, Scope::AnyRun).await?;
        let events_tokens = EventsTokens::load(engine.store()).await?;
        Ok(Self { listener, app: Arc::new(AppState { engine, auth, origins, events_tokens }) })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop` resolves. It keeps answering while runs drain, so that their readers get to the end.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let (drained, on_drained) = oneshot::channel::<()>();
        let listener = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, router(self.app.clone()).into_make_service());
        let serving = tokio::spawn(serving.with_graceful_shutdown(async move { drop(on_drained.await) }).into_future());
        stop.await;
        tracing::info!("shutting down");
        self.app.engine.shutdown().await;
        drop(drained);
        tokio::time::timeout(LAST_WORDS, serving).await.ok();
    }
}

async fn address(Config { env, .. }: &Config) -> Result<SocketAddr, ConfigError> {
    let host = env.get("ERRAND_HOST").unwrap_or("127.0.0.1").trim_matches(['[', ']']);
    let port = env.number("ERRAND_PORT", 0..=u16::MAX)?.unwrap_or(8000);
    let found = tokio::net::lookup_host((host, port)).await.ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| ConfigError::setting("ERRAND_HOST", format!("{host:?} is not an address of this machine")))
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
