//! The headers that let pages on other sites call the API: `ERRAND_CORS_ORIGINS`.

use std::time::Duration;

use axum::http::{HeaderName, HeaderValue, Method, header};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::config::CorsOrigins;

const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(7200);

pub(super) fn allows(origins: &CorsOrigins, origin: &HeaderValue) -> bool {
    match origins {
        CorsOrigins::Any => true,
        CorsOrigins::Listed(origins) => origins.iter().any(|listed| listed == origin),
    }
}

pub fn cors(origins: &CorsOrigins) -> Option<CorsLayer> {
    let layer = match origins.clone() {
        CorsOrigins::Any => CorsLayer::new().allow_origin(AllowOrigin::any()),
        CorsOrigins::Listed(listed) if listed.is_empty() => return None,
        listed => {
            let is_listed = AllowOrigin::predicate(move |origin, _| allows(&listed, origin));
            CorsLayer::new().allow_origin(is_listed).allow_credentials(true)
        }
    };
    let own = ["x-request-id", "x-run-id", "x-should-retry", "x-vercel-ai-ui-message-stream"];
    let exposed = [header::RETRY_AFTER, header::LOCATION, header::CONTENT_DISPOSITION]
        .into_iter()
        .chain(own.map(HeaderName::from_static));
    // Each SDK sends headers of its own, and no list would keep up with them.
    let layer = layer.allow_headers(AllowHeaders::mirror_request()).expose_headers(Vec::from_iter(exposed));
    Some(layer.allow_methods([Method::GET, Method::POST, Method::DELETE]).max_age(PREFLIGHT_LIFETIME))
}
