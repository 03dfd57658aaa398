//! Each agent as a model behind OpenAI's Chat Completions.

mod attempt;
mod chunks;
mod error;
mod reply;
mod request;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use chunks::{Chunks, Holding};
use error::OpenAiError;
pub(in crate::http) use error::reword_problems;
use reply::{ChatCompletion, Heading};
use request::ChatCompletionRequest;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Narrator, Part, RUN_ID_HEADER};
use crate::{
    config::AgentSettings,
    domain::{Owner, RunId},
    engine::{EngineError, Reader},
    http::{
        Problem, SharedState,
        extract::{JsonBody, Path},
    },
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(chat_completions)).routes(routes!(list_models)).routes(routes!(read_model))
}

/// Run an agent as if it were an OpenAI model
#[utoipa::path(post, path = "/v1/chat/completions", tag = "protocols", request_body = ChatCompletionRequest,
    params(("X-Errand-Task" = Option<String>, Header, description = "Any value asks the model alone, as for a title.")),
    responses(
        (status = 200, description = "The answer, or with `stream` its chunks",
            content((ChatCompletion = "application/json"), ("text/event-stream"))),
        (status = "default", description = "What went wrong", body = OpenAiError),
    ))]
async fn chat_completions(
    State(state): State<SharedState>,
    owner: Owner,
    headers: HeaderMap,
    JsonBody(asked): JsonBody<ChatCompletionRequest>,
) -> Result<Response, Problem> {
    let agent = &find_agent(&state, &owner, asked.model.as_deref())?;
    let request = asked.to_run(agent, &headers)?;
    let holding = Holding::of(agent, &request);
    let (reader, mut line) = attempt::start(&state.engine, &owner, request, &headers).await?;
    let run = reader.run();
    let (heading, narrator) = (Heading::new(&run, agent), Narrator::joining(&run));
    if asked.stream == Some(true) {
        return Ok(super::stream(reader, narrator, Chunks::new(heading, holding, asked.wants_usage(), line)));
    }
    reader.until_stopped().await?;
    line.run_has_ended();
    let completion = complete(reader, narrator, heading).await?;
    Ok(([(RUN_ID_HEADER, run.run_id.to_string())], Json(completion)).into_response())
}

/// For a run that has ended, so that one read gives all of it.
async fn complete(mut reader: Reader, mut narrator: Narrator, heading: Heading) -> Result<ChatCompletion, Problem> {
    let mut progress = reply::Progress::default();
    let mut reasoning = String::new();
    for part in narrator.tell(reader.next().await.unwrap_or_default()) {
        match part {
            Part::Completed(run) => return Ok(ChatCompletion::new(heading, &run, reasoning)),
            Part::Cancelled => return Err(cancelled(reader.run_id())),
            Part::Failed(problem) => return Err(problem),
            other => reasoning.extend(progress.describe(&other)),
        }
    }
    Err(EngineError::Detached(reader.run_id()).into())
}

fn cancelled(run: RunId) -> Problem {
    Problem::new(StatusCode::CONFLICT, "run_cancelled", "The run was cancelled.").of_run(run)
}

#[derive(Serialize, ToSchema)]
struct ModelList {
    object: &'static str,
    data: Vec<Model>,
}

#[derive(Serialize, ToSchema)]
struct Model {
    /// The agent's name.
    id: String,
    object: &'static str,
    created: i64,
    owned_by: &'static str,
}

impl Model {
    fn of(agent: &AgentSettings) -> Self {
        Self { id: agent.name.clone(), object: "model", created: 0, owned_by: "errand" }
    }
}

/// List the agents that the caller may use, as OpenAI models
#[utoipa::path(get, path = "/v1/models", tag = "protocols",
    responses(
        (status = 200, description = "The models", body = ModelList),
        (status = "default", description = "What went wrong", body = OpenAiError),
    ))]
async fn list_models(State(state): State<SharedState>, owner: Owner) -> Json<ModelList> {
    let data = state.engine.snapshot().agents_of(&owner).map(|agent| Model::of(agent)).collect();
    Json(ModelList { object: "list", data })
}

/// Read one agent as an OpenAI model
#[utoipa::path(get, path = "/v1/models/{id}", tag = "protocols", params(("id" = String, Path)),
    responses(
        (status = 200, description = "The model", body = Model),
        (status = "default", description = "What went wrong", body = OpenAiError),
    ))]
async fn read_model(
    State(state): State<SharedState>,
    owner: Owner,
    Path(id): Path<String>,
) -> Result<Json<Model>, Problem> {
    find_agent(&state, &owner, Some(&id)).map(|agent| Json(Model::of(&agent)))
}

fn find_agent(
    state: &SharedState,
    owner: &Owner,
    model: Option<&str>,
) -> Result<std::sync::Arc<AgentSettings>, Problem> {
    let snapshot = state.engine.snapshot();
    snapshot.agent(owner, model).cloned().ok_or_else(|| {
        let names: Vec<_> = snapshot.agents_of(owner).map(|agent| &*agent.name).collect();
        Problem::not_found("model_not_found", format!("`model` must name an agent: {}.", names.join(", ")))
    })
}
