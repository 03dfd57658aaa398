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
    owner: Owner,
    Query(paging): Query<Paging>,
) -> Result<Json<List<ProviderHealth>>, Problem> {
    let providers = state.engine.snapshot().chain.health().into_iter();
    let is_end_user = matches!(owner, Owner::Jwt { .. });
    paging.slice(providers.map(|health| if is_end_user { health.for_end_user() } else { health })).map(Json)
}
