//! The model providers, and how each is doing.

use axum::{Json, extract::State};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    domain::Owner,
    http::{
        Problem, SharedState,
        extract::Query,
        page::{List, Paging},
    },
    llm::ProviderHealth,
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(list_providers))
}

/// List the fallback chain, with each provider's health
#[utoipa::path(get, path = "/api/providers", tag = "configuration", params(Paging),
    responses((status = 200, description = "A page of providers", body = List<ProviderHealth>)))]
async fn list_providers(
    State(state): State<SharedState>,
    _: Owner,
    Query(paging): Query<Paging>,
) -> Result<Json<List<ProviderHealth>>, Problem> {
    paging.slice(state.engine.snapshot().chain.health()).map(Json)
}
