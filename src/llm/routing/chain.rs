//! The fallback chain: the configured providers as one [`Model`].

use std::{collections::VecDeque, time::Duration};

use futures_util::future::{BoxFuture, join_all};
use url::Url;

use super::fallback::{Fallback, ProviderChoice};
use crate::{
    config::{Config, ConfigError, WireFormat},
    domain::{Reply, RunError},
    llm::{
        model::{Listener, Model},
        prompt::Prompt,
        provider::{Checkup, ModelCall, Provider, ProviderHealth},
    },
};

const MAX_MODEL_NAME: usize = 200;

pub struct Chain {
    /// Never empty.
    providers: Vec<Provider>,
    hedge_after: Option<Duration>,
}

impl Chain {
    /// Nothing is sent before the first call.
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let providers = config.providers.chain.iter().map(|settings| Provider::new(settings, config));
        Ok(Self { providers: providers.collect::<Result<_, _>>()?, hedge_after: config.providers.hedge_after })
    }

    /// Checks a request's `model`: `provider` or `provider/model`.
    pub fn check_preference(&self, preference: &str) -> Result<(), String> {
        let Some((_, model)) = self.preferred(preference) else {
            let names: Vec<&str> = self.providers.iter().map(|provider| &*provider.settings.name).collect();
            return Err(format!("must be `provider` or `provider/model`, with one of: {}", names.join(", ")));
        };
        let is_name =
            |name: &str| (1..=MAX_MODEL_NAME).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_graphic());
        if !model.is_none_or(is_name) {
            return Err(format!(
                "must have a model's name of 1 to {MAX_MODEL_NAME} characters, without spaces, after the /"
            ));
        }
        Ok(())
    }

    /// Whether a request's `model` is a provider of the chain, alone or with a model that the operator chose for it.
    pub fn is_configured_model(&self, preference: &str) -> bool {
        self.preferred(preference).is_some_and(|(place, other_model)| {
            other_model.is_none_or(|model| self.providers[place].settings.has_table_for(model))
        })
    }

    /// If the chain is only an Ollama without a key: its base URL, and its model if the operator named one.
    pub fn local_model(&self) -> Option<(&Url, Option<&str>)> {
        let [Provider { settings, .. }] = &self.providers[..] else { return None };
        let is_local = settings.vendor.wire == WireFormat::Ollama && settings.api_key.is_none();
        is_local.then_some((&settings.base_url, settings.chosen_model()))
    }

    /// The provider's place in the chain, and the model if it is not the configured one.
    fn preferred<'a>(&self, preference: &'a str) -> Option<(usize, Option<&'a str>)> {
        let (name, model) = preference.split_once('/').map_or((preference, None), |(name, model)| (name, Some(model)));
        let place = self.place(name)?;
        Some((place, model.filter(|model| **model != *self.providers[place].settings.model)))
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.providers.iter().position(|provider| *provider.settings.name == *name)
    }

    /// The providers in the order in which they are asked for a reply to `prompt`.
    fn candidates<'a>(&'a self, prompt: &'a Prompt) -> VecDeque<ProviderChoice<'a>> {
        let candidate = |(place, provider)| ProviderChoice {
            provider,
            place,
            other_model: None,
            ignores_cooldown: false,
            with_pictures: true,
        };
        let mut queue: VecDeque<_> = self.providers.iter().enumerate().map(candidate).collect();
        // A turn stays with the provider that is working on it, which has its reasoning and a warm cache.
        let working = prompt.rounds().filter_map(|reply| self.place(&reply.provider)).last();
        let preferred = prompt.prefer.as_deref().and_then(|preference| self.preferred(preference));
        if let Some((place, other_model)) = preferred {
            let ignores_cooldown = working.is_none_or(|at| at == place);
            queue[place] = ProviderChoice { other_model, ignores_cooldown, ..queue[place] };
        }
        if let Some(first) = working.or(preferred.map(|(place, _)| place)) {
            queue.make_contiguous()[..=first].rotate_right(1);
        }
        queue
    }

    /// Finds out whether each provider would answer, without calling a model.
    pub async fn check_up(&self) -> Vec<Checkup> {
        join_all(self.providers.iter().map(Provider::check_up)).await
    }

    pub fn health(&self) -> Vec<ProviderHealth> {
        self.providers.iter().map(Provider::report).collect()
    }

    /// The first provider's window.
    pub fn context_tokens(&self) -> usize {
        self.providers[0].capabilities().window
    }
}

impl Model for Chain {
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Reply, RunError>> {
        Box::pin(async move {
            let call = ModelCall::new(prompt, listener);
            let reply = Fallback::new(&call, self.candidates(prompt), self.hedge_after).run().await?;
            // The requests that lost a hedge have been dropped by now, and have reported what they spent.
            Ok(Reply { usage: call.usage(), ..reply })
        })
    }
}
