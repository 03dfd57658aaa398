//! This process's part among the others on its database. All of it is polling, which is the same on SQLite and
//! Postgres. Each loop here runs under [`supervise`](crate::supervise::supervise).

mod claims;
mod follower;
mod indexing;
mod jobs;
mod lease;

use std::time::Duration;

pub(super) use claims::{audit_claims, claim_runs, wake_drivers};
pub(super) use follower::{follow_runs, publish_drafts, refresh};
pub(super) use indexing::keep_indexed;
pub(super) use jobs::JobRunner;
pub(super) use lease::Lease;

use crate::store::StoreError;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn log_failure(error: &StoreError) {
    tracing::warn!(%error, "background work will be tried again");
}
