//! The issuer's public keys: fetched on first use, again when a token names a new one, and kept through an outage.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::http::StatusCode;
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey,
    jwk::{Jwk, PublicKeyUse},
};
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::Problem;
use crate::{config::NetworkSettings, net::HttpClient};

const SETTING: &str = "ERRAND_JWKS_URL";
/// How long a key that the issuer has withdrawn is still honoured.
const LIFETIME: Duration = Duration::from_secs(600);
/// After a fetch that did not help, so that made-up key ids cannot flood the issuer.
const PAUSE: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Jwks {
    url: Url,
    client: HttpClient,
    cached: Arc<Mutex<Option<KeySet>>>,
    /// Held while fetching, so that one request serves all who wait.
    next_fetch_at: tokio::sync::Mutex<Instant>,
}

struct KeySet {
    keys: Vec<(Option<String>, Arc<DecodingKey>)>,
    fetched_at: Instant,
}

enum Lookup {
    Fresh(Arc<DecodingKey>),
    Stale(Arc<DecodingKey>),
    Unknown,
    NeverFetched,
}

impl Jwks {
    pub fn new(url: Url, network: &NetworkSettings) -> Self {
        let client = HttpClient::with(network, |builder| builder.timeout(FETCH_TIMEOUT));
        Self { url, client, cached: Arc::default(), next_fetch_at: Instant::now().into() }
    }

    /// Keeps the keys through a reload, during which the issuer may be down.
    pub fn inherit(&mut self, earlier: &Self) {
        if self.url == earlier.url {
            self.cached = earlier.cached.clone();
        }
    }

    pub async fn key(&self, id: Option<&str>, family: AlgorithmFamily) -> Result<Option<Arc<DecodingKey>>, Problem> {
        let turn = match self.look_up(id, family) {
            Lookup::Fresh(key) => return Ok(Some(key)),
            // While one caller renews the set, the others go on with what there is.
            Lookup::Stale(_) => self.next_fetch_at.try_lock().ok(),
            Lookup::Unknown | Lookup::NeverFetched => Some(self.next_fetch_at.lock().await),
        };
        let is_fresh = || matches!(self.look_up(id, family), Lookup::Fresh(_));
        if let Some(mut next_fetch_at) = turn.filter(|at| **at <= Instant::now() && !is_fresh()) {
            // Set first, in case the caller hangs up during the fetch.
            *next_fetch_at = Instant::now() + PAUSE;
            match self.fetch().await {
                Ok(keys) => *self.cached.lock().expect("never poisoned") = Some(keys),
                Err(error) => tracing::warn!(error, "cannot fetch {SETTING}"),
            }
            *next_fetch_at = Instant::now() + if is_fresh() { Duration::ZERO } else { PAUSE };
        }
        match self.look_up(id, family) {
            Lookup::Fresh(key) | Lookup::Stale(key) => Ok(Some(key)),
            Lookup::Unknown => Ok(None),
            Lookup::NeverFetched => {
                let detail = format!("The issuer's keys cannot be fetched. Try again shortly, or check {SETTING}.");
                Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "jwks_unavailable", detail).retry_after(PAUSE))
            }
        }
    }

    fn look_up(&self, id: Option<&str>, family: AlgorithmFamily) -> Lookup {
        let Some(set) = &*self.cached.lock().expect("never poisoned") else { return Lookup::NeverFetched };
        match set.keys.iter().find(|(its_id, key)| key.family() == family && (id.is_none() || its_id.as_deref() == id))
        {
            Some((_, key)) if set.fetched_at.elapsed() < LIFETIME => Lookup::Fresh(key.clone()),
            Some((_, key)) => Lookup::Stale(key.clone()),
            None => Lookup::Unknown,
        }
    }

    async fn fetch(&self) -> Result<KeySet, String> {
        #[derive(Deserialize)]
        struct Published {
            keys: Vec<Value>,
        }
        let request = self.client.get().await.map_err(|error| error.to_string())?.get(self.url.clone());
        let published = async { request.send().await?.error_for_status()?.json::<Published>().await };
        let Published { keys } = published.await.map_err(|error| error.without_url().to_string())?;
        Ok(KeySet { keys: keys.into_iter().filter_map(signing_key).collect(), fetched_at: Instant::now() })
    }
}

/// Issuers publish keys of other kinds and for other purposes in the same set.
fn signing_key(published: Value) -> Option<(Option<String>, Arc<DecodingKey>)> {
    let jwk: Jwk = serde_json::from_value(published).ok()?;
    let key = DecodingKey::from_jwk(&jwk).ok()?;
    (jwk.common.public_key_use != Some(PublicKeyUse::Encryption)).then(|| (jwk.common.key_id, Arc::new(key)))
}
