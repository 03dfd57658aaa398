//! JSON Web Tokens, signed with a shared secret or with a key that the issuer publishes.

use std::sync::Arc;

use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Validation, decode, decode_header,
    errors::{Error, ErrorKind},
};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;

use super::{Problem, is_user, jwks::Jwks};
use crate::{
    config::{ConfigError, JwtSettings, NetworkSettings},
    domain::Owner,
};

/// How far the issuer's clock may be ahead of this one.
const CLOCK_SKEW_SECS: u64 = 30;

pub(super) struct JwtVerifier {
    issuer: Arc<str>,
    audience: Arc<str>,
    secret: Option<Arc<DecodingKey>>,
    pub jwks: Option<Jwks>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claims {
    sub: Option<Arc<str>>,
    aud: Value,
    azp: Value,
    client_id: Value,
}

impl Claims {
    /// Clerk's and Cognito's tokens have no `aud`, and name the application in `azp` or `client_id`. A token that has
    /// an `aud` was made for that service alone, whichever application asked for it.
    fn check_audience(&self, audience: &str) -> Result<(), Problem> {
        let (is_ours, cause) = match &self.aud {
            Value::Array(all) if !all.is_empty() => (all.iter().any(|it| it == audience), "has an `aud` other than"),
            Value::Array(_) | Value::Null => (
                self.azp == audience || self.client_id == audience,
                "has no `aud`, and no `azp` or `client_id` that is",
            ),
            one => (one == audience, "has an `aud` other than"),
        };
        is_ours.then_some(()).ok_or_else(|| refusal(&format!("{cause} ERRAND_JWT_AUDIENCE")))
    }
}

impl JwtVerifier {
    /// `None` if JWTs are not set up.
    pub fn new(settings: &JwtSettings, network: &NetworkSettings) -> Result<Option<Self>, ConfigError> {
        let claims = [("ERRAND_JWT_ISSUER", &settings.issuer), ("ERRAND_JWT_AUDIENCE", &settings.audience)];
        if settings.secret.is_none() && settings.jwks_url.is_none() {
            let stray = claims.into_iter().find(|(_, value)| value.is_some());
            let problem = "needs ERRAND_JWT_SECRET or ERRAND_JWKS_URL as well";
            return stray.map_or(Ok(None), |(name, _)| Err(ConfigError::setting(name, problem)));
        }
        let [issuer, audience] = claims.map(|(name, value)| {
            value
                .clone()
                .ok_or_else(|| ConfigError::setting(name, "must be set, or tokens for other services would pass"))
        });
        let secret = settings.secret.as_ref().map(|secret| DecodingKey::from_secret(secret.expose_secret().as_bytes()));
        let secret = secret.transpose().map_err(|error| ConfigError::setting("ERRAND_JWT_SECRET", error))?;
        let jwks = settings.jwks_url.clone().map(|url| Jwks::new(url, network));
        Ok(Some(Self { issuer: issuer?, audience: audience?, secret: secret.map(Arc::new), jwks }))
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
        let claims: Claims = decode(token, &key, &self.validation(header.alg)).map_err(explain)?.claims;
        claims.check_audience(&self.audience)?;
        let subject = claims.sub.filter(|sub| is_user(sub)).ok_or_else(|| refusal("has no usable `sub`"))?;
        Ok(Owner::Jwt { issuer: self.issuer.clone(), subject })
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        validation.set_required_spec_claims(&["exp", "iss"]);
        validation.set_issuer(&[&self.issuer]);
        validation.validate_aud = false;
        validation.validate_nbf = true;
        // Together they allow for skew at the start of a token's life, and none at its end.
        (validation.leeway, validation.reject_tokens_expiring_in_less_than) = (CLOCK_SKEW_SECS, CLOCK_SKEW_SECS);
        validation
    }
}

fn explain(error: Error) -> Problem {
    match error.kind() {
        ErrorKind::ExpiredSignature => refusal("has expired"),
        ErrorKind::ImmatureSignature => refusal("is not valid yet"),
        ErrorKind::InvalidIssuer => refusal("has an `iss` other than ERRAND_JWT_ISSUER"),
        ErrorKind::MissingRequiredClaim(claim) => refusal(&format!("has no usable `{claim}`")),
        ErrorKind::InvalidSignature => refusal("has a wrong signature"),
        _ => refusal("is not a signed JWT"),
    }
}

fn refusal(cause: &str) -> Problem {
    Problem::unauthorized("invalid_credentials", format!("The token {cause}. Get a new one."))
}
