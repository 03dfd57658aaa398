//! `/metrics`, in Prometheus's text format.

use std::{convert::Infallible, sync::OnceLock, time::Duration};

use axum::{
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use metrics::{counter, describe_counter, describe_gauge, describe_histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    domain::Owner,
    http::{Problem, SharedState},
};

const SECONDS: [f64; 14] = [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0, 180.0, 600.0];
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(read_metrics))
}

/// This process's metrics, for Prometheus
///
/// A JWT does not open them.
#[utoipa::path(get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "The text format", body = String, content_type = "text/plain")))]
async fn read_metrics(State(state): State<SharedState>, owner: Owner) -> Result<impl IntoResponse, Problem> {
    if matches!(owner, Owner::Jwt { .. }) {
        let detail = "The metrics cover every caller, so they need a key from ERRAND_API_KEYS.";
        return Err(Problem::new(StatusCode::FORBIDDEN, "key_required", detail));
    }
    state.engine.measure().await;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], recorder().render()))
}

/// Installs it on the first call. A program that has a recorder of its own keeps it, and gets the metrics there.
pub fn recorder() -> &'static PrometheusHandle {
    static HANDLE: OnceLock<PrometheusHandle> = OnceLock::new();
    HANDLE.get_or_init(|| {
        let recorder = PrometheusBuilder::new().set_buckets(&SECONDS).expect("there are buckets").build_recorder();
        let handle = recorder.handle();
        metrics::set_global_recorder(recorder).ok();
        describe();
        handle
    })
}

/// Sorts samples into their buckets. They would otherwise pile up where nobody scrapes.
pub async fn run_upkeep() -> Infallible {
    loop {
        tokio::time::sleep(UPKEEP_INTERVAL).await;
        recorder().run_upkeep();
    }
}

fn describe() {
    describe_counter!("errand_runs_total", "Runs that ended in this process.");
    describe_histogram!(
        "errand_run_duration_seconds",
        "A run's working time, without waits in the queue or for approval."
    );
    describe_histogram!("errand_first_token_seconds", "From taking a run up to the first text of its answer.");
    describe_gauge!("errand_runs_active", "Runs that this process is driving.");
    describe_gauge!("errand_runs_queued", "Runs that wait for their turn, in the whole database.");
    describe_gauge!("errand_runs_awaiting_approval", "Runs that wait for a decision, in the whole database.");
    describe_gauge!("errand_streams_open", "Streams, and requests that wait for a run.");
    describe_counter!("errand_model_calls_total", "Requests to providers, as the ledger counts them.");
    describe_counter!("errand_tokens_total", "Tokens of those calls. Cached tokens are among the input tokens.");
    describe_counter!(
        "errand_cost_microdollars_total",
        "Their cost, where the provider reports it or the model has a price."
    );
    describe_gauge!("errand_provider_up", "0 while a provider is failing or in its cooldown.");
    describe_counter!("errand_provider_failures_total", "Times that a provider was given up on.");
    describe_counter!("errand_tool_calls_total", "Tool calls. A rejected one names no tool.");
    describe_histogram!("errand_tool_duration_seconds", "The time that a tool ran.");
    describe_counter!("errand_http_requests_total", "Requests.");
    // A rate misses the first step of a series that did not start at zero.
    for status in ["completed", "failed", "cancelled"] {
        counter!("errand_runs_total", "status" => status).increment(0);
    }
}
