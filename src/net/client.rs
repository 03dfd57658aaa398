//! The one way to make an HTTP client.

use std::{sync::Arc, time::Duration};

use reqwest::{
    Client, ClientBuilder, NoProxy,
    header::{ACCEPT_ENCODING, HeaderMap, HeaderValue},
    redirect::Policy,
};
use tokio::sync::OnceCell;

use crate::config::NetworkSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Goes through `PROXY` except to loopback, and follows no redirect, which could carry a key elsewhere.
///
/// It decodes gzip, deflate, Brotli and zstd, but does not ask for them: a compressor holds back the events of a stream.
///
/// It is built on first use, because loading the system's certificates would slow start-up. Clones share it.
#[derive(Clone)]
pub struct HttpClient(Arc<Lazy>);

struct Lazy {
    builder: Box<dyn Fn() -> ClientBuilder + Send + Sync>,
    client: OnceCell<Client>,
}

impl HttpClient {
    pub fn new(network: &NetworkSettings) -> Self {
        Self::with(network, |builder| builder)
    }

    pub fn with(
        network: &NetworkSettings,
        adjust: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        let direct = NoProxy::from_string("localhost,127.0.0.0/8,::1");
        let proxy = network.proxy.clone().map(|proxy| proxy.no_proxy(direct));
        let builder = move || {
            let builder = ClientBuilder::new()
                .user_agent(concat!("errand/", env!("CARGO_PKG_VERSION")))
                .default_headers(HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]))
                .redirect(Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .no_proxy();
            adjust(proxy.clone().into_iter().fold(builder, ClientBuilder::proxy))
        };
        Self(Arc::new(Lazy { builder: Box::new(builder), client: OnceCell::new() }))
    }

    pub async fn get(&self) -> anyhow::Result<&Client> {
        let build = || async {
            let builder = (self.0.builder)();
            let client = tokio::task::spawn_blocking(|| builder.build()).await?;
            Ok(client.inspect_err(|error| tracing::error!(?error, "cannot set up TLS"))?)
        };
        self.0.client.get_or_try_init(build).await
    }
}
