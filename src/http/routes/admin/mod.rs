//! The routes under `/api/admin`, which reach across owners. `auth::require_admin` has checked the caller.

mod owners;
mod reload;
mod runs;
mod usage;

use jiff::{Timestamp, civil::Date, tz::Offset};
use utoipa_axum::router::OpenApiRouter;

use crate::{
    domain::{Owner, RunId},
    http::{Problem, SharedState, auth::Admin},
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().merge(runs::routes()).merge(owners::routes()).merge(reload::routes()).merge(usage::routes())
}

/// The run's owner, once the audit log has what the admin is about to do.
async fn access(state: &SharedState, admin: &Admin, action: &str, run: RunId) -> Result<Owner, Problem> {
    let owner = state.engine.owner_of(run).await?;
    admin.note(action, [&owner]);
    Ok(owner)
}

const OWNER_FORMS: &str = "write local, key:NAME, key:NAME:USER or jwt:ISSUER#SUBJECT";

/// Only the full form is taken. A user's bare name would be read as a key's, and erasing it would erase nothing.
fn named_owner(name: &str) -> Result<Owner, Problem> {
    let in_full = |owner: Owner| (owner.to_string() == name).then_some(owner).ok_or(OWNER_FORMS);
    let owner = name.parse().and_then(in_full);
    owner.map_err(|advice| Problem::invalid_field(format!("`owner` cannot be read: {advice}.")))
}

/// A time with its offset, or a date, which stands for its start in UTC.
fn time(field: &str, text: Option<&str>) -> Result<Option<Timestamp>, Problem> {
    let read = |text: &str| match text.contains(':') {
        true => text.parse(),
        false => Offset::UTC.to_timestamp(text.parse::<Date>()?.into()),
    };
    text.map(read).transpose().map_err(|_| {
        Problem::invalid_field(format!("`{field}` must be like 2027-01-31 or 2027-01-31T08:00:00Z, with any + as %2B."))
    })
}
