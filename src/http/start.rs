//! The five routes that start a run. They differ only in what runs and in how the reply is read.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App, Problem, RunBody,
    fields::{RunFields, Start, StartOrResume},
    sse,
};
use crate::domain::{Owner, RunStatus, Update};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(ask))
        .routes(routes!(stream_llm))
        .routes(routes!(call_agent))
        .routes(routes!(stream_agent))
        .routes(routes!(start_run))
}

/// Ask the model alone, without tools
#[utoipa::path(method(get, post), path = "/api/llm/ask", tag = "start", params(RunFields), request_body = RunFields,
    responses((status = 200, description = "The finished run", body = RunBody)))]
async fn ask(State(app): State<App>, owner: Owner, start: Start) -> Result<Response, Problem> {
    wait(&app, &owner, start.model_only()).await
}

/// Ask the model alone, and stream the answer
#[utoipa::path(method(get, post), path = "/api/llm/stream_llm", tag = "start", params(RunFields), request_body = RunFields,
    responses((status = 200, description = "The run's events", body = Update, content_type = "text/event-stream")))]
async fn stream_llm(State(app): State<App>, owner: Owner, asked: StartOrResume) -> Result<Response, Problem> {
    stream(app, &owner, asked, Start::model_only).await
}

/// Run the agent and wait for its answer
#[utoipa::path(post, path = "/api/agent/call_agent", tag = "start", params(RunFields), request_body = RunFields,
    responses(
        (status = 200, description = "The finished run", body = RunBody),
        (status = 202, description = "The run is waiting for an approval", body = RunBody),
    ))]
async fn call_agent(State(app): State<App>, owner: Owner, start: Start) -> Result<Response, Problem> {
    wait(&app, &owner, start).await
}

/// Run the agent and stream what it does
#[utoipa::path(method(get, post), path = "/api/agent/stream_agent", tag = "start", params(RunFields), request_body = RunFields,
    responses((status = 200, description = "The run's events", body = Update, content_type = "text/event-stream")))]
async fn stream_agent(State(app): State<App>, owner: Owner, asked: StartOrResume) -> Result<Response, Problem> {
    stream(app, &owner, asked, std::convert::identity).await
}

/// Run the agent in the background
#[utoipa::path(post, path = "/api/runs", tag = "start", params(RunFields), request_body = RunFields,
    responses((status = 202, description = "The run is stored", body = RunBody)))]
async fn start_run(State(app): State<App>, owner: Owner, start: Start) -> Result<Response, Problem> {
    let run = start.run(&app.engine, &owner).await?.run();
    let location = [(header::LOCATION, format!("runs/{}", run.run_id))];
    Ok((StatusCode::ACCEPTED, location, Json(app.present(run))).into_response())
}

async fn wait(app: &App, owner: &Owner, start: Start) -> Result<Response, Problem> {
    let run = start.run(&app.engine, owner).await?.until_stopped().await?;
    if let Some(error) = run.error {
        return Err(Problem::failed_run(run.run_id, error));
    }
    let status = if run.status == RunStatus::AwaitingApproval { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, [(header::CACHE_CONTROL, "no-store")], Json(app.present(run))).into_response())
}

async fn stream(
    app: App,
    owner: &Owner,
    asked: StartOrResume,
    adjust: fn(Start) -> Start,
) -> Result<Response, Problem> {
    let reader = match asked {
        StartOrResume::Start(start) => adjust(*start).run(&app.engine, owner).await?,
        StartOrResume::Resume(cursor) => app.engine.read(owner, cursor).await?,
    };
    Ok(sse::events(app, reader))
}
