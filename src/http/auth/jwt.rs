//! JSON Web Tokens, signed with a shared secret or with a key that the issuer publishes.

use std::sync::Arc;

use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Validation, decode, decode_header,
    errors::{Error, ErrorKind},
};
use serde::Deserialize;

use super::{Problem, is_user, jwks::Jwks};
use crate::{
    config::{ConfigError, Env},
    domain::Owner,
};

/// One token is enough to guess a shorter secret offline. RFC 7518 asks for this much.
const MIN_SECRET_BYTES: usize = 32;
/// How far the issuer's clock may be ahead of this one.
const CLOCK_SKEW_SECS: u64 = 30;

pub(super) struct Jwts {
    issuer: Arc<str>,
    audience: String,
    secret: Option<Arc<DecodingKey>>,
    jwks: Option<Jwks>,
}

#[derive(Deserialize)]
struct Claims {
    sub: Option<Arc<str>>,
}

impl Jwts {
    pub fn from_env(env: &Env, network: &crate::config::NetworkSettings) -> Result<Option<Self>, ConfigError> {
        let (secret, jwks) = (env.get("ERRAND_JWT_SECRET").map(secret).transpose()?, Jwks::from_env(env, network)?);
        let claims = ["ERRAND_JWT_ISSUER", "ERRAND_JWT_AUDIENCE"];
        if secret.is_none() && jwks.is_none() {
            let stray = claims.into_iter().find(|name| env.get(name).is_some());
            let problem = "needs ERRAND_JWT_SECRET or ERRAND_JWKS_URL as well";
            return stray.map_or(Ok(None), |name| Err(ConfigError::setting(name, problem)));
        }
        let [issuer, audience] = claims.map(|name| {
            env.get(name)
                .ok_or_else(|| ConfigError::setting(name, "must be set, or tokens for other services would pass"))
        });
        Ok(Some(Self { issuer: issuer?.into(), audience: audience?.into(), secret, jwks }))
    }

    pub async fn verify(&self, token: &str) -> Result<Owner, Problem> {
        let header = decode_header(token).map_err(explain)?;
        // The token names its algorithm, so a public key must never be taken for a shared secret.
        let key = match (header.alg.family(), &self.jwks) {
            (AlgorithmFamily::Hmac, _) => self.secret.clone(),
            (family, Some(jwks)) => jwks.key(header.kid.as_deref(), family).await?,
            (_, None) => None,
        };
        let key = key.ok_or_else(|| refusal("is signed with a key that the service does not know"))?;
        let Claims { sub } = decode(token, &key, &self.validation(header.alg)).map_err(explain)?.claims;
        let subject = sub.filter(|sub| is_user(sub)).ok_or_else(|| refusal("has no usable `sub`"))?;
        Ok(Owner::Jwt { issuer: self.issuer.clone(), subject })
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.audience]);
        validation.validate_nbf = true;
        // Together they allow for skew at the start of a token's life, and none at its end.
        (validation.leeway, validation.reject_tokens_expiring_in_less_than) = (CLOCK_SKEW_SECS, CLOCK_SKEW_SECS);
        validation
    }
}

fn secret(text: &str) -> Result<Arc<DecodingKey>, ConfigError> {
    let key = DecodingKey::from_secret(text.as_bytes()).ok().filter(|_| text.len() >= MIN_SECRET_BYTES);
    let problem = format!("is shorter than {MIN_SECRET_BYTES} bytes; make one with `openssl rand -hex 32`");
    key.map(Arc::new).ok_or_else(|| ConfigError::setting("ERRAND_JWT_SECRET", problem))
}

fn explain(error: Error) -> Problem {
    match error.kind() {
        ErrorKind::ExpiredSignature => refusal("has expired"),
        ErrorKind::ImmatureSignature => refusal("is not valid yet"),
        ErrorKind::InvalidIssuer => refusal("has an `iss` other than ERRAND_JWT_ISSUER"),
        ErrorKind::InvalidAudience => refusal("has an `aud` other than ERRAND_JWT_AUDIENCE"),
        ErrorKind::MissingRequiredClaim(claim) => refusal(&format!("has no usable `{claim}`")),
        ErrorKind::InvalidSignature => refusal("has a wrong signature"),
        _ => refusal("is not a signed JWT"),
    }
}

fn refusal(cause: &str) -> Problem {
    Problem::unauthorized("invalid_credentials", format!("The token {cause}. Get a new one."))
}
