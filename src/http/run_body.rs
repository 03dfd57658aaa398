//! A run as the API shows it.

use serde::Serialize;
use utoipa::ToSchema;

use super::ServerState;
use crate::domain::Run;

/// A run, and the link to its events.
#[derive(Serialize, ToSchema)]
#[schema(as = Run)]
pub(super) struct RunBody {
    #[serde(flatten)]
    #[schema(inline)]
    run: Run,
    /// Opens this run's events without further credentials, for an hour.
    events_url: String,
}

impl ServerState {
    /// A run as it leaves the service.
    pub(super) fn present(&self, run: Run) -> RunBody {
        let token = self.events_tokens.issue(run.run_id);
        RunBody { events_url: format!("{}/api/runs/{}/events?token={token}", self.base_path, run.run_id), run }
    }
}
