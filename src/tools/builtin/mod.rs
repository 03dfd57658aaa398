//! The tools that come with Errand.

mod calculator;
mod clock;
mod crypto;
mod fetch;
mod html;
mod recall;
mod search;
mod translate;
mod weather;
mod wolfram;

pub use self::{calculator::Calculator, clock::Clock};
use self::{
    crypto::CryptoPrice, fetch::FetchUrl, recall::Recall, search::WebSearch, translate::Translate, weather::Weather,
    wolfram::Wolfram,
};
use super::Registry;
use crate::{
    config::{Config, ConfigError},
    net::HttpClient,
    store::Store,
};

pub(super) fn add_local(enabled: &[&str], store: Option<&Store>, registry: &Registry) -> Result<(), ConfigError> {
    if enabled.contains(&"calculator") {
        registry.add(Calculator)?;
    }
    if enabled.contains(&"clock") {
        registry.add(Clock)?;
    }
    if let Some(store) = store.filter(|_| enabled.contains(&"recall")) {
        registry.add(Recall(store.clone()))?;
    }
    Ok(())
}

/// The tools whose work is done by a service or a model.
pub(super) fn add_remote(
    Config { env, network, .. }: &Config,
    enabled: &[&str],
    client: &HttpClient,
    registry: &Registry,
) -> Result<(), ConfigError> {
    for name in super::BUILT_IN.iter().filter(|name| enabled.contains(name)) {
        match *name {
            "web_search" => registry.add(WebSearch::new(env, client)?)?,
            "fetch_url" => registry.add(FetchUrl::new(env, network, client)?)?,
            "weather" => registry.add(Weather::new(env, client)?)?,
            "crypto_price" => registry.add(CryptoPrice::new(env, client)?)?,
            "wolfram" => Wolfram::new(env, client)?.map_or(Ok(()), |tool| registry.add(tool))?,
            "translate" => registry.add(Translate)?,
            _ => {}
        }
    }
    Ok(())
}
