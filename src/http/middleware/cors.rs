//! The other sites whose pages may call the API: `ERRAND_CORS_ORIGINS`.

use std::time::Duration;

use axum::http::{HeaderName, HeaderValue, Method, header};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use url::Url;

use crate::{
    config::{ConfigError, Env},
    http::auth::Auth,
};

const SETTING: &str = "ERRAND_CORS_ORIGINS";
const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(7200);

pub enum Origins {
    Any,
    Listed(Vec<HeaderValue>),
}

impl Origins {
    pub fn from_env(env: &Env, auth: &Auth) -> Result<Self, ConfigError> {
        let listed = env.list(SETTING).unwrap_or_default();
        match (listed.contains(&"*"), auth.is_required()) {
            (true, true) => Ok(Self::Any),
            (true, false) => {
                Err(ConfigError::setting(SETTING, "without keys, * would let every web page call the service"))
            }
            (false, _) => listed.into_iter().map(origin).collect::<Result<_, _>>().map(Self::Listed),
        }
    }

    pub fn allow(&self, origin: &HeaderValue) -> bool {
        match self {
            Self::Any => true,
            Self::Listed(origins) => origins.contains(origin),
        }
    }

    pub fn layer(&self) -> Option<CorsLayer> {
        let layer = match self {
            Self::Any => CorsLayer::new().allow_origin(AllowOrigin::any()),
            Self::Listed(origins) if origins.is_empty() => return None,
            Self::Listed(origins) => CorsLayer::new().allow_origin(origins.clone()).allow_credentials(true),
        };
        let own = ["x-request-id", "x-run-id", "x-should-retry", "x-vercel-ai-ui-message-stream"];
        let exposed = [header::RETRY_AFTER, header::LOCATION].into_iter().chain(own.map(HeaderName::from_static));
        // Each SDK sends headers of its own, and no list would keep up with them.
        let layer = layer.allow_headers(AllowHeaders::mirror_request()).expose_headers(Vec::from_iter(exposed));
        Some(layer.allow_methods([Method::GET, Method::POST, Method::DELETE]).max_age(PREFLIGHT_LIFETIME))
    }
}

/// As a browser writes it: in lower case, without a default port or a closing slash.
fn origin(text: &str) -> Result<HeaderValue, ConfigError> {
    let url = Url::parse(text).ok().filter(|url| url.has_host() && url.path().len() <= 1 && !text.contains('*'));
    url.and_then(|url| url[..url::Position::BeforePath].parse().ok()).ok_or_else(|| {
        ConfigError::setting(SETTING, format!("{text:?} is not a scheme and host, such as https://app.example.com"))
    })
}
