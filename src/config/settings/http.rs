//! The HTTP service and its callers.
//!
//! Each value is checked here by itself. Whether they are safe together matters only to the server, which checks that.

use std::{sync::Arc, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use url::{Position, Url};

use crate::{
    config::{ConfigError, Env},
    domain::Owner,
};

const MIN_KEY_CHARS: usize = 16;
/// One token is enough to guess a shorter secret offline. RFC 7518 asks for this much.
const MIN_JWT_SECRET_BYTES: usize = 32;
const MAKE_ONE: &str = "make one with `openssl rand -hex 32`";

pub struct HttpSettings {
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// A name may have several keys, so that one can be replaced without a gap.
    pub api_keys: Vec<ApiKey>,
    pub jwt: JwtSettings,
    /// Keys without a user, and subjects of tokens.
    pub admins: Vec<Owner>,
    pub cors_origins: CorsOrigins,
    /// Empty, or with a slash at its start and none at its end.
    pub base_path: String,
    /// Where users' browsers reach the service, without a slash at its end.
    pub public_url: Option<String>,
    /// How long a link to a file opens it.
    pub link_lifetime: Duration,
    /// For a request's head, for its body, and for a connection that is idle.
    pub read_timeout: Duration,
    /// The silence after which a stream gets a comment, so that proxies keep it open.
    pub heartbeat: Duration,
}

pub struct ApiKey {
    pub name: Arc<str>,
    pub key: SecretString,
}

pub struct JwtSettings {
    pub secret: Option<SecretString>,
    pub jwks_url: Option<Url>,
    pub issuer: Option<Arc<str>>,
    pub audience: Option<Arc<str>>,
}

/// The other sites whose pages may call the API.
#[derive(Clone, PartialEq)]
pub enum CorsOrigins {
    Any,
    /// As a browser writes them: in lower case, without a default port or a closing slash.
    Listed(Vec<String>),
}

impl HttpSettings {
    pub(in crate::config) fn read(env: &Env) -> Result<Self, ConfigError> {
        let link_days = env.number("ERRAND_FILE_LINK_DAYS", 0.000_01..=36_500.0)?.unwrap_or(30.0);
        Ok(Self {
            host: env.get("ERRAND_HOST").unwrap_or("127.0.0.1").trim_matches(['[', ']']).into(),
            port: env.number("ERRAND_PORT", 0..=u16::MAX)?.unwrap_or(8000),
            api_keys: api_keys(env)?,
            jwt: JwtSettings::read(env)?,
            admins: admins(env)?,
            cors_origins: cors_origins(env)?,
            base_path: base_path(env)?,
            public_url: public_url(env)?,
            link_lifetime: Duration::from_secs_f64(link_days * 86_400.0),
            read_timeout: env.seconds("ERRAND_READ_TIMEOUT_SECS")?.unwrap_or(Duration::from_secs(30)),
            heartbeat: env.seconds("ERRAND_HEARTBEAT_SECS")?.unwrap_or(Duration::from_secs(15)),
        })
    }
}

impl JwtSettings {
    pub fn is_on(&self) -> bool {
        self.secret.is_some() || self.jwks_url.is_some()
    }

    fn read(env: &Env) -> Result<Self, ConfigError> {
        let (secret, jwks_url) = (env.get("ERRAND_JWT_SECRET"), env.parse::<Url>("ERRAND_JWKS_URL")?);
        if secret.is_some_and(|secret| secret.len() < MIN_JWT_SECRET_BYTES) {
            let problem = format!("is shorter than {MIN_JWT_SECRET_BYTES} bytes; {MAKE_ONE}");
            return Err(ConfigError::setting("ERRAND_JWT_SECRET", problem));
        }
        if jwks_url.as_ref().is_some_and(|url| !matches!(url.scheme(), "http" | "https")) {
            return Err(ConfigError::setting("ERRAND_JWKS_URL", "must start with https:// or http://"));
        }
        Ok(Self {
            secret: secret.map(Into::into),
            jwks_url,
            issuer: env.get("ERRAND_JWT_ISSUER").map(Into::into),
            audience: env.get("ERRAND_JWT_AUDIENCE").map(Into::into),
        })
    }
}

fn api_keys(env: &Env) -> Result<Vec<ApiKey>, ConfigError> {
    const SETTING: &str = "ERRAND_API_KEYS";
    let mut keys = Vec::<ApiKey>::new();
    for (entry, number) in env.list(SETTING).into_iter().flatten().zip(1..) {
        // Named by its number, since any part of a mistyped entry may be the secret.
        let (name, key) = entry.split_once(':').map(|(name, key)| (name.trim(), key.trim())).unwrap_or_default();
        let check = |is_met: bool, problem: &str| {
            is_met.then_some(()).ok_or_else(|| ConfigError::setting(SETTING, format!("entry {number} {problem}")))
        };
        check(!name.is_empty(), "is not name:key")?;
        let is_plain = key.bytes().all(|byte| byte.is_ascii_graphic());
        check(is_plain, "has a space or a character outside ASCII in its key; put commas between entries")?;
        check(key.len() >= MIN_KEY_CHARS, &format!("has a key shorter than {MIN_KEY_CHARS} characters; {MAKE_ONE}"))?;
        check(keys.iter().all(|earlier| earlier.key.expose_secret() != key), "repeats an earlier key")?;
        keys.push(ApiKey { name: name.into(), key: key.into() });
    }
    if keys.is_empty() && env.get(SETTING).is_some() {
        return Err(ConfigError::setting(SETTING, "holds no key; write name:key,name:key"));
    }
    Ok(keys)
}

fn admins(env: &Env) -> Result<Vec<Owner>, ConfigError> {
    const SETTING: &str = "ERRAND_ADMINS";
    let admin = |(entry, number): (&str, usize)| match entry.parse() {
        // The local owner is an admin anyway, so this is a key's name.
        Ok(Owner::Local) => Ok(Owner::Key { name: entry.into(), user: None }),
        Ok(admin @ (Owner::Key { user: None, .. } | Owner::Jwt { .. })) => Ok(admin),
        // Named by its number, since it may be a whole entry of ERRAND_API_KEYS.
        _ => {
            Err(ConfigError::setting(SETTING, format!("entry {number} is neither a key's name nor jwt:ISSUER#SUBJECT")))
        }
    };
    env.list(SETTING).into_iter().flatten().zip(1..).map(admin).collect()
}

fn cors_origins(env: &Env) -> Result<CorsOrigins, ConfigError> {
    const SETTING: &str = "ERRAND_CORS_ORIGINS";
    let listed = env.list(SETTING).unwrap_or_default();
    if listed.contains(&"*") {
        return Ok(CorsOrigins::Any);
    }
    let origin = |text: &str| {
        let url = Url::parse(text).ok().filter(|url| url.has_host() && url.path().len() <= 1 && !text.contains('*'));
        url.map(|url| url[..Position::BeforePath].to_owned()).ok_or_else(|| {
            ConfigError::setting(SETTING, format!("{text:?} is not a scheme and host, such as https://app.example.com"))
        })
    };
    listed.into_iter().map(origin).collect::<Result<_, _>>().map(CorsOrigins::Listed)
}

fn public_url(env: &Env) -> Result<Option<String>, ConfigError> {
    let Some(url) = env.parse::<Url>("ERRAND_PUBLIC_URL")? else { return Ok(None) };
    if !matches!(url.scheme(), "http" | "https") {
        return Err(ConfigError::setting("ERRAND_PUBLIC_URL", "must start with https:// or http://"));
    }
    Ok(Some(url[..Position::AfterPath].trim_end_matches('/').into()))
}

fn base_path(env: &Env) -> Result<String, ConfigError> {
    let segments = env.get("ERRAND_BASE_PATH").unwrap_or_default().split('/').filter(|it| !it.is_empty());
    let path: String = segments.flat_map(|segment| ["/", segment]).collect();
    if !path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c)) {
        return Err(ConfigError::setting("ERRAND_BASE_PATH", "must be a path such as /errand"));
    }
    Ok(path)
}
