//! Reloading the settings.

use axum::{Json, extract::State, http::StatusCode};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::http::{JsonResult, Problem, SharedState, auth::Admin};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(reload))
}

#[derive(Serialize, ToSchema)]
struct Reloaded {
    /// Settings that have changed since start-up, and that only a restart applies.
    needs_restart: Vec<String>,
}

/// Read `.env` and `errand.toml` again, here and then on every other replica
#[utoipa::path(post, path = "/api/admin/reload", tag = "admin",
    responses((status = 200, description = "This process has the new settings", body = Reloaded)))]
async fn reload(State(state): State<SharedState>, _: Admin) -> JsonResult<Reloaded> {
    // A task of its own, so that a caller who hangs up does not leave the replicas with different settings.
    let reloading = tokio::spawn(async move {
        let invalid = |error| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_settings", error);
        let needs_restart = state.reload().await.map_err(invalid)?;
        state.engine.ask_others_to_reload().await?;
        Ok(Json(Reloaded { needs_restart }))
    });
    reloading.await.map_err(|_| Problem::internal())?
}
