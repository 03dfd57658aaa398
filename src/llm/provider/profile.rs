//! What Ollama says of a model when it is asked. Other providers have no such route.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::transport::{Transport, silence};
use crate::{
    config::ProviderEntry,
    llm::{failure::RequestError, wire},
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A model may be replaced under its name.
const KEPT_FOR: Duration = Duration::from_secs(600);
/// Models below this size finish few jobs of several steps without guided planning.
const SMALL_PARAMETERS: u64 = 4_000_000_000;

#[derive(Deserialize)]
pub struct ModelProfile {
    model_info: Option<ModelInfo>,
    capabilities: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ModelInfo {
    #[serde(rename = "general.parameter_count")]
    parameters: Option<u64>,
}

impl ModelProfile {
    pub fn has_vision(&self) -> bool {
        self.capabilities.iter().flatten().any(|capability| capability == "vision")
    }

    pub fn is_small(&self) -> bool {
        self.model_info
            .as_ref()
            .and_then(|info| info.parameters)
            .is_some_and(|count| (1..SMALL_PARAMETERS).contains(&count))
    }
}

/// Holds the profile of a provider's configured model. Callers may name any number of others.
#[derive(Default)]
pub struct ProfileCache(Mutex<Option<(Arc<ModelProfile>, Instant)>>);

impl ProfileCache {
    pub async fn get(
        &self,
        settings: &ProviderEntry,
        transport: &Transport,
        model: &str,
    ) -> Result<Arc<ModelProfile>, RequestError> {
        let body = wire::adapter(settings.vendor.wire).check_body(model).map(|body| body.to_string().into());
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_configured = *settings.model == *model;
        if let Some((profile, _)) = kept().as_ref().filter(|(_, since)| is_configured && since.elapsed() < KEPT_FOR) {
            return Ok(profile.clone());
        }
        let ask = async {
            let response = transport.send(settings.url(settings.vendor.check_path), body, TIMEOUT).await?;
            response
                .json::<Arc<ModelProfile>>()
                .await
                .map_err(|_| RequestError::bad_reply("it did not describe the model"))
        };
        let profile = timeout(TIMEOUT, ask).await.map_err(|_| silence(TIMEOUT))??;
        if is_configured {
            *kept() = Some((profile.clone(), Instant::now()));
        }
        Ok(profile)
    }
}
