//! What Ollama says of a model when it is asked. Other providers have no such route.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::transport::Transport;
use crate::{config::ProviderEntry, llm::wire};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A model may be replaced under its name.
const KEPT_FOR: Duration = Duration::from_secs(600);
/// Models below this size finish few jobs of several steps without guided planning.
const SMALL_PARAMETERS: u64 = 4_000_000_000;

#[derive(Deserialize)]
pub struct ModelProfile {
    model_info: Option<ModelInfo>,
}

#[derive(Deserialize)]
struct ModelInfo {
    #[serde(rename = "general.parameter_count")]
    parameters: Option<u64>,
}

impl ModelProfile {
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
    /// `None` if the provider does not say.
    pub async fn get(&self, settings: &ProviderEntry, transport: &Transport, model: &str) -> Option<Arc<ModelProfile>> {
        let body = wire::adapter(settings.vendor.wire).check_body(model)?.to_string().into_bytes();
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_configured = *settings.model == *model;
        if let Some((profile, _)) = kept().as_ref().filter(|(_, since)| is_configured && since.elapsed() < KEPT_FOR) {
            return Some(profile.clone());
        }
        let ask = async {
            let response = transport.send(settings.url(settings.vendor.check_path), Some(body), TIMEOUT).await.ok()?;
            response.json::<Arc<ModelProfile>>().await.ok()
        };
        let profile = timeout(TIMEOUT, ask).await.ok()??;
        if is_configured {
            *kept() = Some((profile.clone(), Instant::now()));
        }
        Some(profile)
    }
}
