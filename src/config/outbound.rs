//! What every outbound HTTP client shares.

use reqwest::{ClientBuilder, NoProxy, Proxy, redirect::Policy};

use super::{ConfigError, Env};

impl Env {
    /// Goes through `PROXY` except to loopback, and follows no redirect, which could carry a key elsewhere.
    pub fn http_client(&self) -> Result<ClientBuilder, ConfigError> {
        let builder = ClientBuilder::new()
            .user_agent(concat!("errand/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .no_proxy();
        let Some(url) = self.get("PROXY") else { return Ok(builder) };
        let proxy = Proxy::all(url).map_err(|_| ConfigError::setting("PROXY", "not a URL such as http://host:3128"))?;
        Ok(builder.proxy(proxy.no_proxy(NoProxy::from_string("localhost,127.0.0.0/8,::1"))))
    }
}
