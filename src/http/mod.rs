//! The HTTP service. Handlers extract, call the engine and reply.

mod auth;
mod body;
mod extract;
mod links;
mod middleware;
mod multipart;
mod page;
mod problem;
mod protocols;
mod reload;
mod routes;
mod run_body;
mod server;
mod sse;

use std::{
    sync::{Arc, RwLock},
    time::Duration,
};

pub use auth::AUDIT_TARGET;
use axum::{
    Router,
    middleware::{from_fn, from_fn_with_state},
};
use problem::Problem;
pub use routes::document;
use run_body::RunBody;
pub use server::Server;

use crate::{
    app::{Administration, Conversations, Files},
    config::CorsOrigins,
    engine::Engine,
};

type SharedState = Arc<ServerState>;
type JsonResult<T> = Result<axum::Json<T>, Problem>;

/// What every handler can reach.
struct ServerState {
    engine: Engine,
    conversations: Conversations,
    administration: Administration,
    files: Files,
    auth: RwLock<Arc<auth::Auth>>,
    reloader: tokio::sync::Mutex<reload::Reloader>,
    cors_origins: CorsOrigins,
    base_path: String,
    public_url: Option<String>,
    heartbeat: Duration,
    events_tokens: auth::UrlTokens,
    file_tokens: auth::UrlTokens,
}

fn router(state: SharedState) -> Router {
    let mut router = Router::from(routes::routes())
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .layer(from_fn_with_state(state.clone(), auth::require_admin));
    if let Some(cors) = middleware::cors(&state.cors_origins) {
        router = router.layer(cors);
    }
    router
        .layer(from_fn_with_state(state.clone(), middleware::guard))
        .layer(from_fn(protocols::reword_problems))
        .layer(from_fn(middleware::observe))
        .with_state(state)
}
