//! What was sent to models, and what it cost.

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};
use uuid::Uuid;

use super::{access, time};
use crate::{
    app::{UsageGroup, UsageTotal},
    domain::RecordedCall,
    http::{
        JsonResult, SharedState,
        auth::Admin,
        extract::{Path, Query},
        page::{List, Paging},
    },
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(list_model_calls)).routes(routes!(list_usage))
}

/// List a run's requests to providers, each as it was sent and with its reply or error
#[utoipa::path(get, path = "/api/admin/runs/{id}/model_calls", tag = "admin", params(("id" = Uuid, Path), Paging),
    responses((status = 200, description = "A page of requests, in the order in which they ended", body = List<RecordedCall>)))]
async fn list_model_calls(
    State(state): State<SharedState>,
    admin: Admin,
    Path(id): Path<Uuid>,
    paging: Paging,
) -> JsonResult<List<RecordedCall>> {
    access(&state, &admin, "read", id).await?;
    let page = state.administration.model_calls(id, paging.cursor()?.unwrap_or(0), paging.limit()?).await?;
    Ok(Json(List::of(page.items, page.next)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct UsageQuery {
    /// Default: `day`.
    #[param(inline)]
    group_by: Option<UsageGroup>,
    /// A date or a time. The whole of its day in UTC counts.
    since: Option<String>,
    /// Days that start before this date or time count.
    until: Option<String>,
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// Add up model usage by owner, agent, model or day
#[utoipa::path(get, path = "/api/admin/usage", tag = "admin", params(UsageQuery),
    responses((status = 200, description = "A page of totals, in the order of their keys", body = List<UsageTotal>)))]
async fn list_usage(
    State(state): State<SharedState>,
    _: Admin,
    Query(query): Query<UsageQuery>,
) -> JsonResult<List<UsageTotal>> {
    let period = (time("since", query.since.as_deref())?, time("until", query.until.as_deref())?);
    let (group, paging) = (query.group_by.unwrap_or_default(), Paging { limit: query.limit, cursor: query.cursor });
    let page = state.administration.usage(group, period, paging.cursor()?, paging.limit()?).await?;
    Ok(Json(List::of(page.items, page.next)))
}
