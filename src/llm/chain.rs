//! The fallback chain: the configured providers as one [`Model`].

use std::time::Duration;

use futures_util::future::BoxFuture;
use url::Url;

use super::{
    Listener, Model, Prompt, call::Call, fallback::Fallback, health::ProviderHealth, provider::Provider,
    settings::Settings, wire::Wire,
};
use crate::{
    config::{Config, ConfigError},
    domain::{Reply, RunError},
};

const MAX_MODEL_NAME: usize = 200;

pub struct Chain {
    /// Never empty.
    pub(super) providers: Vec<Provider>,
    pub(super) hedge_after: Option<Duration>,
}

impl Chain {
    /// Checks the settings. Nothing is sent before the first call.
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let providers = Settings::chain(config)?.into_iter().map(|settings| Provider::new(settings, config));
        let hedge_after = config.env.number("LLM_HEDGE_AFTER_MS", 0..=3_600_000)?.filter(|millis| *millis > 0);
        Ok(Self {
            providers: providers.collect::<Result<_, _>>()?,
            hedge_after: hedge_after.map(Duration::from_millis),
        })
    }

    /// Checks a request's `model`: `provider` or `provider/model`.
    pub fn check_preference(&self, preference: &str) -> Result<(), String> {
        let Some((_, model)) = self.preferred(preference) else {
            let names: Vec<&str> = self.providers.iter().map(|provider| &*provider.settings.name).collect();
            return Err(format!("must be `provider` or `provider/model`, with one of: {}", names.join(", ")));
        };
        match model {
            Some(model)
                if !(1..=MAX_MODEL_NAME).contains(&model.len()) || !model.chars().all(|c| c.is_ascii_graphic()) =>
            {
                Err(format!(
                    "must have a model's name of 1 to {MAX_MODEL_NAME} characters, without spaces, after the /"
                ))
            }
            _ => Ok(()),
        }
    }

    /// Whether a request's `model` is a provider of the chain, alone or with a model that the operator chose for it.
    pub fn is_configured_model(&self, preference: &str) -> bool {
        self.preferred(preference).is_some_and(|(place, other_model)| {
            other_model.is_none_or(|model| self.providers[place].settings.section.models.contains_key(model))
        })
    }

    /// If the chain is only an Ollama without a key: its base URL, and its model if the operator named one.
    pub fn local_model(&self) -> Option<(&Url, Option<&str>)> {
        let [Provider { settings, .. }] = &self.providers[..] else { return None };
        let is_local = settings.vendor.wire == Wire::Ollama && settings.authorization.is_none();
        is_local.then_some((&settings.base_url, settings.section.model.as_deref()))
    }

    /// The provider's place in the chain, and the model if it is not the configured one.
    pub(super) fn preferred<'a>(&self, preference: &'a str) -> Option<(usize, Option<&'a str>)> {
        let (name, model) = preference.split_once('/').map_or((preference, None), |(name, model)| (name, Some(model)));
        let place = self.place(name)?;
        Some((place, model.filter(|model| **model != *self.providers[place].settings.model)))
    }

    pub(super) fn place(&self, name: &str) -> Option<usize> {
        self.providers.iter().position(|provider| *provider.settings.name == *name)
    }

    pub fn health(&self) -> Vec<ProviderHealth> {
        self.providers.iter().map(Provider::report).collect()
    }

    /// The first provider's window.
    pub fn context_tokens(&self) -> usize {
        self.providers[0].dialect().window
    }
}

impl Model for Chain {
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Reply, RunError>> {
        Box::pin(async move { Fallback::new(self, &Call::new(prompt, listener)).run().await })
    }
}
