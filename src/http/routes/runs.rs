//! Reading and steering runs that exist.

use axum::{Json, extract::State, http::HeaderMap, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};
use uuid::Uuid;

use super::fields::cursor;
use crate::{
    app::RunFilter,
    domain::{Decision, Owner, Run, RunStatus, Update},
    engine::{BadCursor, Cursor, Reader},
    http::{
        JsonResult, Problem, RunBody, SharedState,
        extract::{JsonBody, Path, Query},
        page::Paging,
        sse,
    },
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new()
        .routes(routes!(list_runs))
        .routes(routes!(read_run))
        .routes(routes!(run_events))
        .routes(routes!(cancel_run))
        .routes(routes!(decide_approval))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RunsQuery {
    conversation_id: Option<String>,
    status: Option<RunStatus>,
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

// The schema of a `List<Run>` would hold a copy of `Run` that lacks `events_url`.
#[derive(Serialize, ToSchema)]
#[schema(as = List_Run)]
struct RunList {
    #[schema(value_type = Vec<Run>)]
    items: Vec<RunBody>,
    /// Null on the last page.
    next_cursor: Option<String>,
}

/// List runs, newest first
#[utoipa::path(get, path = "/api/runs", tag = "runs", params(RunsQuery),
    responses((status = 200, description = "A page of runs", body = RunList)))]
async fn list_runs(
    State(state): State<SharedState>,
    owner: Owner,
    Query(query): Query<RunsQuery>,
) -> JsonResult<RunList> {
    let paging = Paging { limit: query.limit, cursor: query.cursor };
    let filter =
        RunFilter { conversation_id: query.conversation_id.as_deref(), status: query.status, ..<_>::default() };
    let page = state.engine.runs(&owner, filter, paging.cursor()?, paging.limit()?).await?;
    let items = page.items.into_iter().map(|run| state.present(run)).collect();
    Ok(Json(RunList { items, next_cursor: page.next.map(|run| run.to_string()) }))
}

/// Read a run
#[utoipa::path(get, path = "/api/runs/{id}", tag = "runs", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The run", body = Run)))]
async fn read_run(State(state): State<SharedState>, owner: Owner, Path(id): Path<Uuid>) -> JsonResult<RunBody> {
    Ok(Json(state.present(state.engine.run(&owner, id).await?)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct EventsQuery {
    /// From the run's `events_url`, in place of other credentials.
    token: Option<String>,
    /// The id of the last event received, for clients that cannot send `Last-Event-ID`.
    after: Option<String>,
}

/// Stream a run's events, from the start or from a cursor
#[utoipa::path(get, path = "/api/runs/{id}/events", tag = "runs", params(("id" = Uuid, Path), EventsQuery),
    responses((status = 200, description = "The run's events", body = Update, content_type = "text/event-stream")))]
async fn run_events(
    State(state): State<SharedState>,
    caller: Result<Owner, Problem>,
    Path(id): Path<Uuid>,
    Query(query): Query<EventsQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let owner = match query.token {
        Some(token) if state.events_tokens.opens(&token, id) => state.engine.owner_of(id).await?,
        Some(_) => caller.map_err(|_| {
            let detail = "The token has expired or is for another run. Read the run again for a new events_url.";
            Problem::unauthorized("invalid_token", detail)
        })?,
        None => caller?,
    };
    let reader = reader(&state, &owner, id, &headers, query.after.as_deref()).await?;
    Ok(sse::events(state, reader))
}

/// From the cursor in `Last-Event-ID` or `after`, or else from the run's start.
pub(super) async fn reader(
    state: &SharedState,
    owner: &Owner,
    run: Uuid,
    headers: &HeaderMap,
    after: Option<&str>,
) -> Result<Reader, Problem> {
    let cursor = cursor(headers, after)?.unwrap_or(Cursor::start_of(run));
    if cursor.run != run {
        return Err(BadCursor.into());
    }
    Ok(state.engine.read(owner, cursor).await?)
}

/// Cancel a run
#[utoipa::path(post, path = "/api/runs/{id}/cancel", tag = "runs", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The run, unchanged if it had already ended", body = Run)))]
async fn cancel_run(State(state): State<SharedState>, owner: Owner, Path(id): Path<Uuid>) -> JsonResult<RunBody> {
    Ok(Json(state.present(state.engine.cancel(&owner, id).await?)))
}

/// Approve or deny a tool call
#[utoipa::path(post, path = "/api/runs/{id}/approvals/{call_id}", tag = "runs",
    params(("id" = Uuid, Path), ("call_id" = String, Path)), request_body = Decision,
    responses((status = 200, description = "The run, which goes on", body = Run)))]
async fn decide_approval(
    State(state): State<SharedState>,
    owner: Owner,
    Path((id, call_id)): Path<(Uuid, String)>,
    JsonBody(decision): JsonBody<Decision>,
) -> JsonResult<RunBody> {
    Ok(Json(state.present(state.engine.decide(&owner, id, &call_id, decision).await?)))
}
