//! The web console's files, embedded in the binary. They are public: all that they show comes from the API.

use axum::{
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rust_embed::Embed;
use utoipa_axum::router::OpenApiRouter;

use crate::http::{Problem, SharedState, extract::Path};

/// Only the console's own files run or load, and no string can become markup. Plots are `data:` URLs.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

#[derive(Embed)]
#[folder = "web"]
struct Files;

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new()
        .route("/", get(async |headers: HeaderMap| serve("index.html", &headers)))
        .route("/console/{*file}", get(async |Path(file): Path<String>, headers: HeaderMap| serve(&file, &headers)))
}

fn serve(name: &str, request: &HeaderMap) -> Result<Response, Problem> {
    let file = Files::get(name).ok_or_else(Problem::no_route)?;
    let etag = format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(file.metadata.sha256_hash()));
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // Checked on each load, so that an upgrade never meets the old version's modules in a cache.
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &etag),
    ];
    // A proxy that compresses the file puts `W/` before the tag.
    let cached = request.get(header::IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
    if cached.is_some_and(|tags| tags.contains(&etag)) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    let content_type = format!("{}; charset=utf-8", file.metadata.mimetype());
    Ok((headers, [(header::CONTENT_TYPE, content_type)], file.data).into_response())
}
