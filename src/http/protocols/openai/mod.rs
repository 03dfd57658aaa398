//! Each agent as a model behind OpenAI's Chat Completions.

mod attempt;
mod auxiliary;
mod chunks;
mod error;
mod reply;
mod request;

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use chunks::ChunkEncoder;
pub(in crate::http) use error::reword_problems;
use error::{OpenAiError, cancelled};
use reply::{ChatCompletion, CompletionHeader};
use request::ChatCompletionRequest;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    PartReader, RUN_ID_HEADER, StreamPart,
    append_only::{AppendOnly, Buffering},
    files::ChatRequest,
};
use crate::{
    config::AgentSettings,
    domain::Owner,
    engine::EngineError,
    http::{JsonResult, Problem, SharedState, extract::Path, links::FileLinks},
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
    headers: HeaderMap,
    ChatRequest { owner, body: asked, files, links }: ChatRequest<ChatCompletionRequest>,
) -> Result<Response, Problem> {
    let agent = &find_agent(&state, &owner, asked.model.as_deref())?;
    let request = asked.to_run(agent, &files, &headers)?;
    let has_schema = request.output_schema.is_some();
    let (reader, mut guard) = attempt::start(&state.engine, &owner, request, &headers).await?;
    let (run, parts) = (reader.run(), PartReader::new(reader));
    let header = CompletionHeader::new(&run);
    if asked.stream == Some(true) {
        let buffering =
            if has_schema { Buffering::AllButOutput } else { Buffering::for_reviews(agent.reflection, &run) };
        let encoder = AppendOnly::new(ChunkEncoder::new(header, asked.wants_usage(), guard), run.run_id, buffering);
        return Ok(super::stream(&state, parts, links, encoder));
    }
    parts.reader.until_stopped().await?;
    guard.disarm();
    let completion = complete(parts, &links, header).await?;
    Ok(([(RUN_ID_HEADER, run.run_id.to_string())], Json(completion)).into_response())
}

/// For a run that has ended, so that one read gives all of it.
async fn complete(
    mut parts: PartReader,
    links: &FileLinks,
    header: CompletionHeader,
) -> Result<ChatCompletion, Problem> {
    let mut writer = reply::ReasoningWriter::default();
    let mut reasoning = String::new();
    for part in parts.next(links).await {
        match part {
            StreamPart::Completed(run) => return Ok(ChatCompletion::new(header, &run, reasoning)),
            StreamPart::Cancelled => return Err(cancelled(header.run)),
            StreamPart::Failed(problem) => return Err(problem),
            other => reasoning.extend(writer.describe(&other)),
        }
    }
    Err(EngineError::Detached(header.run).into())
}

#[derive(Serialize, ToSchema)]
struct ModelList {
    object: &'static str,
    data: Vec<ModelBody>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Model)]
struct ModelBody {
    /// The agent's name.
    id: String,
    object: &'static str,
    created: i64,
    owned_by: &'static str,
}

impl ModelBody {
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
    let data = state.engine.snapshot().agents_of(&owner).map(|agent| ModelBody::of(agent)).collect();
    Json(ModelList { object: "list", data })
}

/// Read one agent as an OpenAI model
#[utoipa::path(get, path = "/v1/models/{id}", tag = "protocols", params(("id" = String, Path)),
    responses(
        (status = 200, description = "The model", body = ModelBody),
        (status = "default", description = "What went wrong", body = OpenAiError),
    ))]
async fn read_model(State(state): State<SharedState>, owner: Owner, Path(id): Path<String>) -> JsonResult<ModelBody> {
    find_agent(&state, &owner, Some(&id)).map(|agent| Json(ModelBody::of(&agent)))
}

fn find_agent(state: &SharedState, owner: &Owner, model: Option<&str>) -> Result<Arc<AgentSettings>, Problem> {
    let snapshot = state.engine.snapshot();
    snapshot.agent(owner, model).cloned().ok_or_else(|| {
        let names: Vec<_> = snapshot.agents_of(owner).map(|agent| &*agent.name).collect();
        Problem::not_found("model_not_found", format!("`model` must name an agent: {}.", names.join(", ")))
    })
}
