//! Lets only admins past `/api/admin`, and writes each of their requests to the audit log.

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{StatusCode, request::Parts},
    middleware::Next,
    response::Response,
};

use crate::{
    domain::Owner,
    http::{Problem, SharedState},
};

/// The target of the log's lines about admins. They are written at every `RUST_LOG`.
pub const AUDIT_TARGET: &str = "errand::audit";

/// The caller of a route under `/api/admin`.
#[derive(Clone)]
pub struct Admin(pub Owner);

/// It goes by the path, so no route there can forget the check.
pub async fn require_admin(
    State(state): State<SharedState>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if request.uri().path().starts_with("/api/admin/") {
        let auth = state.auth();
        let caller = auth.identify(request.headers()).await?;
        if !auth.is_admin(&caller) {
            let detail = "Only callers in ERRAND_ADMINS may do this, and a key only without X-User-Id.";
            return Err(Problem::new(StatusCode::FORBIDDEN, "admin_required", detail));
        }
        // Before the action, so that a crash cannot leave one without its line. A query may hold a search's words.
        let (admin, method, path) = (caller.to_string(), request.method().as_str(), request.uri().path());
        tracing::info!(target: AUDIT_TARGET, admin, method, path, "admin request");
        request.extensions_mut().insert(Admin(caller));
    }
    Ok(next.run(request).await)
}

impl Admin {
    /// Adds to the audit log whose content a request reads or changes, which its path does not say.
    pub fn note<'a>(&self, action: &str, owners: impl IntoIterator<Item = &'a Owner>) {
        let owners: std::collections::BTreeSet<_> = owners.into_iter().map(Owner::to_string).collect();
        for owner in owners {
            tracing::info!(target: AUDIT_TARGET, admin = self.0.to_string(), action, owner, "admin access");
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.remove().ok_or_else(Problem::internal)
    }
}
