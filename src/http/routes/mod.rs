//! Every route of the service. Registering a route also documents it.

mod admin;
mod catalog;
mod console;
mod conversations;
mod fields;
mod files;
mod health;
mod knowledge;
mod memories;
pub(super) mod metrics;
mod openapi;
mod runs;
mod start;

pub use openapi::document;
use utoipa_axum::router::OpenApiRouter;

use super::{SharedState, protocols};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new()
        .merge(start::routes())
        .merge(runs::routes())
        .merge(conversations::routes())
        .merge(files::routes())
        .merge(knowledge::routes())
        .merge(memories::routes())
        .merge(catalog::routes())
        .merge(admin::routes())
        .merge(console::routes())
        .merge(protocols::routes())
        .merge(health::routes())
        .merge(metrics::routes())
        .merge(openapi::routes())
}
