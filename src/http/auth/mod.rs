//! Who is calling. A handler asks by taking an [`Owner`], and the store gives out nothing without one.

mod admin;
mod jwks;
mod jwt;
mod url_tokens;

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};
use jwt::JwtVerifier;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub use self::admin::AUDIT_TARGET;
pub(super) use self::admin::{Admin, require_admin};
pub(super) use self::url_tokens::UrlTokens;
use super::{Problem, SharedState};
use crate::{
    config::{ConfigError, HttpSettings, NetworkSettings},
    domain::Owner,
};

pub(super) const USER_HEADER: &str = "x-user-id";
const MAX_USER_BYTES: usize = 256;

pub(super) struct Auth {
    /// Each key's name and digest. Digests all have one length, so comparing them does not give away the key's.
    keys: Vec<(Arc<str>, [u8; 32])>,
    jwts: Option<JwtVerifier>,
    admins: Vec<Owner>,
}

impl Auth {
    pub fn new(settings: &HttpSettings, network: &NetworkSettings) -> Result<Self, ConfigError> {
        let keys = settings.api_keys.iter().map(|it| (it.name.clone(), Sha256::digest(it.key.expose_secret()).into()));
        let callers = settings.api_keys.iter().map(|it| &it.name).chain(&settings.jwt.issuer);
        // Not an error, which would keep a reload from revoking an admin's key.
        for (admin, entry) in settings.admins.iter().zip(1..) {
            if !callers.clone().any(|caller| admin.caller() == Some(caller)) {
                tracing::warn!(entry, "ERRAND_ADMINS names a key or an issuer that is not set up");
            }
        }
        Ok(Self {
            keys: keys.collect(),
            jwts: JwtVerifier::new(&settings.jwt, network)?,
            admins: settings.admins.clone(),
        })
    }

    /// Takes the place of `earlier` in a running service.
    pub fn succeeding(mut self, earlier: &Self) -> Result<Self, ConfigError> {
        if earlier.is_required() && !self.is_required() {
            let problem = "without it or a JWT setting every caller would be an admin; that needs a restart";
            return Err(ConfigError::setting("ERRAND_API_KEYS", problem));
        }
        let (own, known) = (self.jwts.as_mut().and_then(|it| it.jwks.as_mut()), earlier.jwts.as_ref());
        if let Some((own, known)) = own.zip(known.and_then(|it| it.jwks.as_ref())) {
            own.inherit(known);
        }
        Ok(self)
    }

    fn is_admin(&self, caller: &Owner) -> bool {
        *caller == Owner::Local || self.admins.contains(caller)
    }

    /// Whether callers must send credentials. If not, each is the local owner.
    pub fn is_required(&self) -> bool {
        !self.keys.is_empty() || self.jwts.is_some()
    }

    pub async fn identify(&self, headers: &HeaderMap) -> Result<Owner, Problem> {
        if !self.is_required() {
            return Ok(Owner::Local);
        }
        let token = bearer(headers).ok_or_else(|| {
            Problem::unauthorized("missing_credentials", "Send `Authorization: Bearer` with an API key or a JWT.")
        })?;
        let digest = Sha256::digest(token);
        if let Some((name, _)) = self.keys.iter().find(|(_, known)| known[..].ct_eq(&digest).into()) {
            return Ok(Owner::Key { name: name.clone(), user: user(headers)?.map(Into::into) });
        }
        match &self.jwts {
            Some(jwts) if token.split('.').count() == 3 => jwts.verify(token).await,
            _ => Err(Problem::unauthorized("invalid_credentials", "The service does not know this key. Check it.")),
        }
    }
}

impl FromRequestParts<SharedState> for Owner {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &SharedState) -> Result<Self, Problem> {
        state.auth().identify(&parts.headers).await
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A blank or repeated header is refused, since guessing would put two people's conversations together.
fn user(headers: &HeaderMap) -> Result<Option<&str>, Problem> {
    let mut given = headers.get_all(USER_HEADER).iter();
    let Some(first) = given.next() else { return Ok(None) };
    let user = str::from_utf8(first.as_bytes()).ok().filter(|user| is_user(user) && given.next().is_none());
    user.map(Some).ok_or_else(|| {
        Problem::invalid_field(format!(
            "X-User-Id must be given once, as 1 to {MAX_USER_BYTES} bytes of printable UTF-8."
        ))
    })
}

fn is_user(id: &str) -> bool {
    !id.trim().is_empty() && id.len() <= MAX_USER_BYTES && !id.contains(char::is_control)
}
