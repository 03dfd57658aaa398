//! The five routes that start a run. They differ only in what runs and in how the reply is read.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::fields::{RunFields, Start};
use crate::{
    domain::{Run, RunStatus, Update},
    http::{Problem, SharedState, sse},
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new()
        .routes(routes!(ask))
        .routes(routes!(stream_llm))
        .routes(routes!(call_agent))
        .routes(routes!(stream_agent))
        .routes(routes!(start_run))
}

/// Ask the model alone, without tools
#[utoipa::path(method(get, post), path = "/api/llm/ask", tag = "start", params(RunFields), request_body = RunFields,
    responses((status = 200, description = "The finished run", body = Run)))]
async fn ask(State(state): State<SharedState>, start: Start) -> Result<Response, Problem> {
    wait(&state, start.model_only()).await
}

/// Ask the model alone, and stream the answer
#[utoipa::path(method(get, post), path = "/api/llm/stream_llm", tag = "start", params(RunFields), request_body = RunFields,
    responses((status = 200, description = "The run's events", body = Update, content_type = "text/event-stream")))]
async fn stream_llm(State(state): State<SharedState>, start: Start) -> Result<Response, Problem> {
    Ok(sse::events(state, start.model_only().run_or_resume().await?))
}

/// Run the agent and wait for its answer
#[utoipa::path(post, path = "/api/agent/call_agent", tag = "start", params(RunFields), request_body = RunFields,
    responses(
        (status = 200, description = "The finished run", body = Run),
        (status = 202, description = "The run is waiting for an approval", body = Run),
    ))]
async fn call_agent(State(state): State<SharedState>, start: Start) -> Result<Response, Problem> {
    wait(&state, start).await
}

/// Run the agent and stream what it does
#[utoipa::path(method(get, post), path = "/api/agent/stream_agent", tag = "start", params(RunFields), request_body = RunFields,
    responses((status = 200, description = "The run's events", body = Update, content_type = "text/event-stream")))]
async fn stream_agent(State(state): State<SharedState>, start: Start) -> Result<Response, Problem> {
    Ok(sse::events(state, start.run_or_resume().await?))
}

/// Run the agent in the background
#[utoipa::path(post, path = "/api/runs", tag = "start", params(RunFields), request_body = RunFields,
    responses((status = 202, description = "The run is stored", body = Run)))]
async fn start_run(State(state): State<SharedState>, start: Start) -> Result<Response, Problem> {
    let run = start.run().await?.run();
    let location = [(header::LOCATION, format!("runs/{}", run.run_id))];
    Ok((StatusCode::ACCEPTED, location, Json(state.present(run))).into_response())
}

async fn wait(state: &SharedState, start: Start) -> Result<Response, Problem> {
    let run = start.run().await?.until_stopped().await?;
    if let Some(error) = run.error {
        return Err(Problem::failed_run(run.run_id, error));
    }
    let status = if run.status == RunStatus::AwaitingApproval { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(state.present(run))).into_response())
}
