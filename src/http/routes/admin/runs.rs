//! Reading and steering any owner's runs.

use axum::{Json, extract::State, http::HeaderMap, response::Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};
use uuid::Uuid;

use super::{access, named_owner, time};
use crate::{
    app::RunFilter,
    domain::{Decision, Owner, Run, RunStatus, Update},
    http::{
        JsonResult, Problem, SharedState,
        auth::Admin,
        extract::{JsonBody, Path, Query},
        page::{List, Paging},
        routes::runs::reader,
        sse,
    },
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new()
        .routes(routes!(list_all_runs))
        .routes(routes!(read_any_run))
        .routes(routes!(any_run_events))
        .routes(routes!(cancel_any_run))
        .routes(routes!(decide_as_admin))
        .routes(routes!(read_run_as_task))
}

#[derive(Serialize, ToSchema)]
struct OwnedRun {
    #[serde(flatten)]
    run: Run,
    owner: String,
    /// The admins' own route, which needs credentials. A token would let the run be read without a line in the audit log.
    events_url: String,
}

fn present(state: &SharedState, owner: &Owner, run: Run) -> OwnedRun {
    let events_url = format!("{}/api/admin/runs/{}/events", state.base_path, run.run_id);
    OwnedRun { run, owner: owner.to_string(), events_url }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct AllRunsQuery {
    /// `local`, `key:NAME`, `key:NAME:USER` or `jwt:ISSUER#SUBJECT`.
    owner: Option<String>,
    agent: Option<String>,
    status: Option<RunStatus>,
    /// Runs that started at this time or later. A date stands for its start in UTC.
    since: Option<String>,
    /// Runs that started before this time.
    until: Option<String>,
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// List every owner's runs, newest first
#[utoipa::path(get, path = "/api/admin/runs", tag = "admin", params(AllRunsQuery),
    responses((status = 200, description = "A page of runs", body = List<OwnedRun>)))]
async fn list_all_runs(
    State(state): State<SharedState>,
    admin: Admin,
    Query(query): Query<AllRunsQuery>,
) -> JsonResult<List<OwnedRun>> {
    let owner = query.owner.as_deref().map(named_owner).transpose()?;
    let filter = RunFilter {
        conversation_id: None,
        agent: query.agent.as_deref(),
        status: query.status,
        since: time("since", query.since.as_deref())?,
        until: time("until", query.until.as_deref())?,
    };
    let paging = Paging { limit: query.limit, cursor: query.cursor };
    let page = state.administration.runs(owner.as_ref(), filter, paging.cursor()?, paging.limit()?).await?;
    admin.note("read", page.items.iter().map(|(owner, _)| owner));
    Ok(Json(List::of(page.items.into_iter().map(|(owner, run)| present(&state, &owner, run)), page.next)))
}

/// Read any owner's run
#[utoipa::path(get, path = "/api/admin/runs/{id}", tag = "admin", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The run", body = OwnedRun)))]
async fn read_any_run(State(state): State<SharedState>, admin: Admin, Path(id): Path<Uuid>) -> JsonResult<OwnedRun> {
    let owner = access(&state, &admin, "read", id).await?;
    Ok(Json(present(&state, &owner, state.engine.run(&owner, id).await?)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ResumeQuery {
    /// The id of the last event received, as in `Last-Event-ID`.
    after: Option<String>,
}

/// Stream any owner's run, from the start or from a cursor
#[utoipa::path(get, path = "/api/admin/runs/{id}/events", tag = "admin", params(("id" = Uuid, Path), ResumeQuery),
    responses(
        (status = 200, description = "The run's events", body = Update, content_type = "text/event-stream"),
        (status = 204, description = "The cursor is at the end of a finished run"),
    ))]
async fn any_run_events(
    State(state): State<SharedState>,
    admin: Admin,
    Path(id): Path<Uuid>,
    Query(query): Query<ResumeQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let owner = access(&state, &admin, "read", id).await?;
    let reader = reader(&state, &owner, id, &headers, query.after.as_deref()).await?;
    Ok(sse::events_with(reader, state.heartbeat, None, move |run| present(&state, &owner, run)))
}

/// Cancel any owner's run
#[utoipa::path(post, path = "/api/admin/runs/{id}/cancel", tag = "admin", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The run, unchanged if it had already ended", body = OwnedRun)))]
async fn cancel_any_run(State(state): State<SharedState>, admin: Admin, Path(id): Path<Uuid>) -> JsonResult<OwnedRun> {
    let owner = access(&state, &admin, "cancel", id).await?;
    Ok(Json(present(&state, &owner, state.engine.cancel(&owner, id).await?)))
}

/// Approve or deny a tool call of any owner's run
#[utoipa::path(post, path = "/api/admin/runs/{id}/approvals/{call_id}", tag = "admin",
    params(("id" = Uuid, Path), ("call_id" = String, Path)), request_body = Decision,
    responses((status = 200, description = "The run, which goes on", body = OwnedRun)))]
async fn decide_as_admin(
    State(state): State<SharedState>,
    admin: Admin,
    Path((id, call_id)): Path<(Uuid, String)>,
    JsonBody(decision): JsonBody<Decision>,
) -> JsonResult<OwnedRun> {
    let owner = access(&state, &admin, if decision.approve { "approve" } else { "deny" }, id).await?;
    let run = state.engine.decide_as_admin(&admin.0, &owner, id, &call_id, decision).await?;
    Ok(Json(present(&state, &owner, run)))
}

/// Turn a run into a task for `errand eval`
#[utoipa::path(get, path = "/api/admin/runs/{id}/task", tag = "admin", params(("id" = Uuid, Path)),
    responses((status = 200, description = "One line of a task file, with the run's tool results as stubs", body = Object)))]
async fn read_run_as_task(State(state): State<SharedState>, admin: Admin, Path(id): Path<Uuid>) -> JsonResult<Value> {
    let owner = access(&state, &admin, "read", id).await?;
    Ok(Json(state.administration.run_as_task(&owner, id).await?))
}
