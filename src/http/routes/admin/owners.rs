//! Listing owners, and erasing one.

use axum::{Json, extract::State, http::StatusCode};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::named_owner;
use crate::{
    app::StoredOwner,
    domain::Owner,
    http::{
        JsonResult, Problem, SharedState,
        auth::Admin,
        extract::Path,
        page::{List, Paging},
    },
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(list_owners)).routes(routes!(erase_owner))
}

#[derive(Serialize, ToSchema)]
struct OwnerInfo {
    /// `local`, `key:NAME`, `key:NAME:USER` or `jwt:ISSUER#SUBJECT`.
    owner: String,
    /// When one of their conversations last had a new message.
    #[schema(value_type = Option<String>, format = DateTime)]
    last_active_at: Option<Timestamp>,
}

impl From<StoredOwner> for OwnerInfo {
    fn from(StoredOwner { owner, last_active_at }: StoredOwner) -> Self {
        Self { owner: owner.to_string(), last_active_at }
    }
}

/// List everyone who has something stored
#[utoipa::path(get, path = "/api/admin/owners", tag = "admin", params(Paging),
    responses((status = 200, description = "A page of owners", body = List<OwnerInfo>)))]
async fn list_owners(State(state): State<SharedState>, _: Admin, paging: Paging) -> JsonResult<List<OwnerInfo>> {
    let page = state.administration.owners(paging.cursor::<Owner>()?.as_ref(), paging.limit()?).await?;
    Ok(Json(List::of(page.items, page.next)))
}

/// Cancel an owner's runs, and erase all that they have stored
#[utoipa::path(delete, path = "/api/admin/owners/{owner}", tag = "admin",
    params(("owner" = String, Path, description = "As in the list of owners, percent-encoded")),
    responses((status = 204, description = "Nothing of theirs is left")))]
async fn erase_owner(
    State(state): State<SharedState>,
    admin: Admin,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    let owner = named_owner(&name)?;
    admin.note("erase", [&owner]);
    state.administration.erase_owner(owner).await?;
    Ok(StatusCode::NO_CONTENT)
}
