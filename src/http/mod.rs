//! The HTTP service. Handlers extract, call the engine and reply; registering a route also documents it.

mod access;
mod auth;
mod base_path;
mod body;
mod catalog;
mod connections;
mod console;
mod conversations;
mod cors;
mod events_token;
mod extract;
mod fields;
mod health;
mod metrics;
mod observe;
mod openapi;
mod page;
mod problem;
mod protocols;
mod runs;
mod server;
mod sse;
mod start;
mod viewer;

use std::sync::Arc;

use axum::{Router, middleware};
use events_token::EventsTokens;
pub use openapi::document;
use problem::Problem;
pub use server::Server;
use utoipa_axum::router::OpenApiRouter;

use crate::{app::Conversations, domain::Run, engine::Engine};

type App = Arc<AppState>;

struct AppState {
    engine: Engine,
    conversations: Conversations,
    auth: auth::Auth,
    origins: cors::Origins,
    base_path: base_path::BasePath,
    events_tokens: EventsTokens,
}

/// A run, and the link to its events.
#[derive(serde::Serialize, utoipa::ToSchema)]
#[schema(as = Run)]
struct RunBody {
    #[serde(flatten)]
    #[schema(inline)]
    run: Run,
    /// Opens this run's events without further credentials, for an hour.
    events_url: String,
}

impl AppState {
    /// A run as it leaves the service.
    fn present(&self, run: Run) -> RunBody {
        let token = self.events_tokens.issue(run.run_id);
        RunBody { events_url: format!("{}/api/runs/{}/events?token={token}", self.base_path, run.run_id), run }
    }
}

fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .merge(start::routes())
        .merge(runs::routes())
        .merge(conversations::routes())
        .merge(catalog::routes())
        .merge(console::routes())
        .merge(protocols::routes())
        .merge(health::routes())
        .merge(metrics::routes())
        .merge(openapi::routes())
        .merge(viewer::routes())
}

fn router(app: App) -> Router {
    let mut router = Router::from(routes())
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::wrong_method());
    if let Some(cors) = app.origins.layer() {
        router = router.layer(cors);
    }
    router
        .layer(middleware::from_fn_with_state(app.clone(), access::guard))
        .layer(middleware::from_fn(protocols::reword_problems))
        .layer(middleware::from_fn(observe::observe))
        .with_state(app)
}
