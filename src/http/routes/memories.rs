//! The facts that agents remember about the caller.

use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    app::NewFact,
    domain::{Fact, Owner},
    http::{
        JsonResult, Problem, SharedState,
        extract::{JsonBody, Path},
        page::{List, Paging},
    },
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(list_facts, add_fact)).routes(routes!(erase_fact))
}

/// List what is remembered about the caller, the newest first
#[utoipa::path(get, path = "/api/memories", tag = "memories", params(Paging),
    responses((status = 200, description = "A page of facts", body = List<Fact>)))]
async fn list_facts(State(state): State<SharedState>, owner: Owner, paging: Paging) -> JsonResult<List<Fact>> {
    paging.slice(state.engine.snapshot().memory.facts.list(&owner).await?).map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FactInput {
    #[schema(min_length = 1, max_length = 500)]
    fact: String,
}

/// Remember a fact about the caller
#[utoipa::path(post, path = "/api/memories", tag = "memories", request_body = FactInput,
    responses((status = 201, description = "The fact", body = Fact)))]
async fn add_fact(
    State(state): State<SharedState>,
    owner: Owner,
    JsonBody(FactInput { fact }): JsonBody<FactInput>,
) -> Result<(StatusCode, Json<Fact>), Problem> {
    let new = NewFact { text: &fact, conversation: None, replaces: None };
    let (fact, _) = state.engine.snapshot().memory.facts.remember(&owner, new).await?;
    state.engine.look_for_jobs();
    Ok((StatusCode::CREATED, Json(fact)))
}

/// Erase a fact
#[utoipa::path(delete, path = "/api/memories/{id}", tag = "memories", params(("id" = String, Path)),
    responses((status = 204, description = "It is gone")))]
async fn erase_fact(
    State(state): State<SharedState>,
    owner: Owner,
    Path(id): Path<String>,
) -> Result<StatusCode, Problem> {
    state.engine.snapshot().memory.facts.forget(&owner, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
