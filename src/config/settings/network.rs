//! Outbound HTTP.

use reqwest::Proxy;

use crate::config::{ConfigError, Env};

#[derive(Clone)]
pub struct NetworkSettings {
    pub proxy: Option<Proxy>,
}

impl NetworkSettings {
    pub(in crate::config) fn read(env: &Env) -> Result<Self, ConfigError> {
        let proxy = env.get("PROXY").map(Proxy::all).transpose();
        Ok(Self { proxy: proxy.map_err(|_| ConfigError::setting("PROXY", "not a URL such as http://host:3128"))? })
    }
}
