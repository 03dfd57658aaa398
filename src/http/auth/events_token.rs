//! The token in `events_url`: it opens one run's events for an hour, because `EventSource` cannot send a header.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use crate::{
    app::{App, StoreError},
    domain::RunId,
};

const LIFETIME_SECS: i64 = 3600;

pub struct EventsTokens(Hmac<Sha256>);

impl EventsTokens {
    pub async fn load(app: &App) -> Result<Self, StoreError> {
        Ok(Self(Hmac::new_from_slice(&app.secret("events_url").await?).expect("HMAC takes a key of any length")))
    }

    pub fn issue(&self, run: RunId) -> String {
        let expiry = Timestamp::now().as_second() + LIFETIME_SECS;
        format!("{expiry}.{}", BASE64_URL_SAFE_NO_PAD.encode(self.sign(run, expiry).finalize().into_bytes()))
    }

    pub fn opens(&self, token: &str, run: RunId) -> bool {
        let verify = || {
            let (expiry, signature) = token.split_once('.')?;
            let expiry = expiry.parse().ok().filter(|&expiry| expiry > Timestamp::now().as_second())?;
            self.sign(run, expiry).verify_slice(&BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()
        };
        verify().is_some()
    }

    fn sign(&self, run: RunId, expiry: i64) -> Hmac<Sha256> {
        self.0.clone().chain_update(run).chain_update(expiry.to_be_bytes())
    }
}
