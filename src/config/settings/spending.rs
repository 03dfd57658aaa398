//! What models cost, and how much one owner may spend in a day.

use serde::Deserialize;

use crate::{
    config::{ConfigError, Env},
    domain::{Owner, Usage},
};

/// A token is in the hands of a stranger, so its holder has a cap even if the operator has set none.
const DEFAULT_JWT_TOKENS: u64 = 2_000_000;

/// In USD for a million tokens.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// For input that the provider had cached. Default: `input`.
    pub cached: Option<f64>,
}

impl Price {
    pub fn of(&self, usage: &Usage) -> f64 {
        let cached = usage.cached_tokens.min(usage.input_tokens);
        let tokens = [usage.input_tokens - cached, cached, usage.output_tokens];
        let prices = [self.input, self.cached.unwrap_or(self.input), self.output];
        tokens.into_iter().zip(prices).map(|(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}

#[derive(Clone, Copy)]
pub struct DailyCaps {
    tokens: Option<u64>,
    usd: Option<f64>,
}

impl DailyCaps {
    pub(in crate::config) fn read(env: &Env) -> Result<Self, ConfigError> {
        Ok(Self {
            tokens: env.number("ERRAND_DAILY_TOKENS", 0..=1_000_000_000_000)?,
            usd: env.number("ERRAND_DAILY_USD", 0.0..=1e9)?.filter(|usd| *usd > 0.0),
        })
    }

    fn tokens_for(&self, owner: &Owner) -> Option<u64> {
        let default = matches!(owner, Owner::Jwt { .. }).then_some(DEFAULT_JWT_TOKENS);
        self.tokens.or(default).filter(|tokens| *tokens > 0)
    }

    pub fn limit_cost(&self) -> bool {
        self.usd.is_some()
    }

    pub fn apply_to(&self, owner: &Owner) -> bool {
        self.limit_cost() || self.tokens_for(owner).is_some()
    }

    /// The name of the setting whose cap `spent` has reached.
    pub fn reached(&self, owner: &Owner, spent: &Usage) -> Option<&'static str> {
        if self.tokens_for(owner).is_some_and(|cap| spent.tokens() >= cap) {
            return Some("ERRAND_DAILY_TOKENS");
        }
        (spent.cost_usd? >= self.usd?).then_some("ERRAND_DAILY_USD")
    }
}
