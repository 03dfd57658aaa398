//! The agents and tools that a caller may use, and the model providers.

use std::{collections::HashSet, sync::Arc};

use axum::{Json, extract::State};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    domain::{Approver, Mode, Owner, Reflection},
    http::{
        JsonResult, SharedState,
        page::{List, Paging},
    },
    llm::ProviderHealth,
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(list_tools)).routes(routes!(list_agents)).routes(routes!(list_providers))
}

#[derive(Serialize, ToSchema)]
#[schema(as = ToolInfo)]
struct ToolBody {
    name: String,
    description: String,
    /// A JSON Schema for the arguments.
    #[schema(value_type = Object)]
    parameters: Value,
    approval: bool,
    /// Who decides each call, if it needs an approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    approver: Option<Approver>,
    idempotent: bool,
}

/// List the tools of the agents that the caller may use
#[utoipa::path(get, path = "/api/tools", tag = "configuration", params(Paging),
    responses((status = 200, description = "A page of tools", body = List<ToolBody>)))]
async fn list_tools(State(state): State<SharedState>, owner: Owner, paging: Paging) -> JsonResult<List<ToolBody>> {
    let snapshot = state.engine.snapshot();
    let mut seen = HashSet::new();
    let tools = snapshot.agents_of(&owner).flat_map(|agent| snapshot.tools_of(agent, &owner));
    let tools = tools.filter(|tool| seen.insert(tool.spec.name.clone())).map(|tool| ToolBody {
        name: tool.about.name.clone(),
        description: tool.spec.description.clone(),
        parameters: tool.spec.parameters.clone(),
        approval: tool.about.approval,
        approver: tool.about.approval.then_some(tool.about.approver),
        idempotent: tool.about.idempotent,
    });
    paging.slice(tools).map(Json)
}

#[derive(Serialize, ToSchema)]
#[schema(as = AgentInfo)]
struct AgentBody {
    name: String,
    description: String,
    tools: Vec<Arc<str>>,
    mode: Mode,
    reflection: Reflection,
    max_steps: u32,
    require_tool: bool,
}

/// List the agents that the caller may use
#[utoipa::path(get, path = "/api/agents", tag = "configuration", params(Paging),
    responses((status = 200, description = "A page of agents", body = List<AgentBody>)))]
async fn list_agents(State(state): State<SharedState>, owner: Owner, paging: Paging) -> JsonResult<List<AgentBody>> {
    let snapshot = state.engine.snapshot();
    let agents = snapshot.agents_of(&owner).map(|agent| AgentBody {
        name: agent.name.clone(),
        description: agent.description.clone(),
        tools: snapshot.tools_of(agent, &owner).iter().map(|tool| tool.spec.name.clone()).collect(),
        mode: agent.mode,
        reflection: agent.reflection,
        max_steps: agent.max_steps,
        require_tool: agent.require_tool,
    });
    paging.slice(agents).map(Json)
}

/// List the fallback chain, with each provider's health
#[utoipa::path(get, path = "/api/providers", tag = "configuration", params(Paging),
    responses((status = 200, description = "A page of providers", body = List<ProviderHealth>)))]
async fn list_providers(
    State(state): State<SharedState>,
    owner: Owner,
    paging: Paging,
) -> JsonResult<List<ProviderHealth>> {
    let providers = state.engine.snapshot().chain.health().into_iter();
    let is_end_user = matches!(owner, Owner::Jwt { .. });
    paging.slice(providers.map(|health| if is_end_user { health.for_end_user() } else { health })).map(Json)
}
