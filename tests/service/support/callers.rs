//! Two API keys, an issuer of JWTs, and clients that send them.

use jsonwebtoken::{EncodingKey, Header, encode, get_current_timestamp};

use super::{Client, Setup, Value, json};

pub const ALICE_KEY: &str = "alice-0123456789abcdef";
pub const BOB_KEY: &str = "bob-0123456789abcdef";
pub const JWT_SECRET: &str = "a-shared-secret-of-at-least-32-bytes";

/// Valid claims, with `changes` applied. A null removes one.
pub fn claims(changes: Value) -> Value {
    let mut claims = json!({"iss": "https://id.example", "aud": ["other", "errand"], "sub": "ann", "exp": get_current_timestamp() + 600});
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    claims
}

pub fn signed(secret: &str, changes: Value) -> String {
    encode(&Header::default(), &claims(changes), &EncodingKey::from_secret(secret.as_bytes()).unwrap()).unwrap()
}

impl Setup {
    /// Without a key to check its tokens by.
    pub fn with_issuer(self) -> Self {
        self.env("ERRAND_JWT_ISSUER", "https://id.example").env("ERRAND_JWT_AUDIENCE", "errand")
    }

    pub fn with_keys_and_jwts(self) -> Self {
        self.with_keys().with_issuer().env("ERRAND_JWT_SECRET", JWT_SECRET)
    }

    pub fn with_keys(self) -> Self {
        self.env("ERRAND_API_KEYS", format!("alice:{ALICE_KEY}, bob:{BOB_KEY}"))
    }

    /// Checks that start-up is refused by the name of `setting`, and gives the message.
    pub async fn refused_for(&self, setting: &str) -> String {
        let ran = self.run(&["serve"], "").await;
        assert!(!ran.ok && ran.stderr.contains(setting), "{setting}: {ran:?}");
        ran.stderr
    }
}

impl Client {
    pub fn as_end_user(&self) -> Self {
        self.bearing(&signed(JWT_SECRET, json!({})))
    }

    pub fn bearing(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }
}
