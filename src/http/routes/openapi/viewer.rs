//! `/docs`: Swagger UI from the binary. Its links are relative, so it works under any path prefix.

use std::sync::Arc;

use axum::{
    http::header,
    response::{Html, IntoResponse, Redirect, Response},
    routing::get,
};
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::Config;

use crate::http::{Problem, SharedState, extract::Path};

/// Keys are typed into this page, so it may talk to nobody else.
const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new()
        .route("/docs", get(([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("viewer.html")))))
        .route("/docs/", get(Redirect::temporary("../docs")))
        .route("/docs/{file}", get(file))
}

async fn file(Path(name): Path<String>) -> Result<Response, Problem> {
    let config = Config::from("openapi.json").use_base_layout().validator_url("none");
    let file = utoipa_swagger_ui::serve(&name, Arc::new(config)).ok().flatten().filter(|_| !name.ends_with(".html"));
    let file = file.ok_or_else(Problem::no_route)?;
    let headers = [(header::CONTENT_TYPE, file.content_type), (header::CACHE_CONTROL, "max-age=3600".into())];
    Ok((headers, file.bytes).into_response())
}
