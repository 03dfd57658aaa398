//! The tools that come with Errand.

mod calculator;
mod clock;
mod crypto;
mod fetch;
mod parts;
mod read_file;
mod recall;
mod search;
mod service;
mod translate;
mod weather;
mod wolfram;

pub(super) use self::recall::Recall;
pub use self::{calculator::Calculator, clock::Clock};
use super::{Registry, Tool, ToolError, python::Python};
use crate::{
    config::{Config, ConfigError},
    net::HttpClient,
    store::Store,
};

/// Adds those that are enabled and can work, in the order in which a model is offered them.
pub(super) fn add_all(
    config: &Config,
    client: &HttpClient,
    store: Option<&Store>,
    python: Option<&Python>,
    registry: &Registry,
) -> Result<(), ConfigError> {
    let settings = &config.tools;
    add(config, registry, Some(Calculator))?;
    add(config, registry, Some(Clock))?;
    add(config, registry, store.cloned().map(|store| Recall { store, is_personal: false }))?;
    add(config, registry, python.cloned())?;
    add(config, registry, Some(search::WebSearch(search::SearchEngine::configured(settings, client))))?;
    add(config, registry, Some(fetch::FetchUrl(fetch::AddressGuard::new(config, client))))?;
    add(config, registry, Some(weather::Weather::new(settings, client)))?;
    add(config, registry, Some(crypto::CryptoPrice::new(settings, client)))?;
    add(config, registry, wolfram::Wolfram::new(settings, client))?;
    add(config, registry, Some(translate::Translate))?;
    add(config, registry, store.cloned().map(read_file::ReadFile))
}

fn add(config: &Config, registry: &Registry, tool: Option<impl Tool>) -> Result<(), ConfigError> {
    tool.filter(|tool| config.tools.enables(&tool.about().name)).map_or(Ok(()), |tool| registry.add(tool))
}

async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, ToolError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| ToolError::Failed("The tool could not work this out.".into()))
}
