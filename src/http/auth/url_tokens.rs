//! Tokens that open one thing for a while: a run's events or a file. `EventSource` and `img` cannot send a header.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;
use uuid::Uuid;

use crate::app::{App, StoreError};

pub struct UrlTokens {
    key: Hmac<Sha256>,
    lifetime: Duration,
}

impl UrlTokens {
    /// Each `purpose` has a key of its own.
    pub async fn load(app: &App, purpose: &str, lifetime: Duration) -> Result<Self, StoreError> {
        let key = Hmac::new_from_slice(&app.secret(purpose).await?).expect("HMAC takes a key of any length");
        Ok(Self { key, lifetime })
    }

    pub fn issue(&self, id: Uuid) -> String {
        let expiry = (Timestamp::now() + self.lifetime).as_second();
        format!("{expiry}.{}", BASE64_URL_SAFE_NO_PAD.encode(self.sign(id, expiry).finalize().into_bytes()))
    }

    pub fn opens(&self, token: &str, id: Uuid) -> bool {
        let verify = || {
            let (expiry, signature) = token.split_once('.')?;
            let expiry = expiry.parse().ok().filter(|&expiry| expiry > Timestamp::now().as_second())?;
            self.sign(id, expiry).verify_slice(&BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()
        };
        verify().is_some()
    }

    fn sign(&self, id: Uuid, expiry: i64) -> Hmac<Sha256> {
        self.key.clone().chain_update(id).chain_update(expiry.to_be_bytes())
    }
}
