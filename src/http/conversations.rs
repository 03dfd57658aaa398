//! Conversations and their messages.

use axum::{Json, extract::State};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App, Problem,
    extract::{Path, Query},
    page::{List, Paging},
};
use crate::{
    domain::Owner,
    store::{Conversation, StoredMessage},
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_conversations))
        .routes(routes!(read_conversation))
        .routes(routes!(list_messages))
}

async fn find(app: &App, owner: &Owner, id: &str) -> Result<Conversation, Problem> {
    let found = app.engine.store().conversation(owner, id).await?;
    found.ok_or_else(|| Problem::not_found("conversation_not_found", "There is no such conversation."))
}

/// List conversations, the most recently used first
#[utoipa::path(get, path = "/api/conversations", tag = "conversations", params(Paging),
    responses((status = 200, description = "A page of conversations", body = List<Conversation>)))]
async fn list_conversations(
    State(app): State<App>,
    owner: Owner,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Conversation>>, Problem> {
    Ok(Json(app.engine.store().conversations(&owner, paging.cursor()?, paging.limit()?).await?.into()))
}

/// Read a conversation
#[utoipa::path(get, path = "/api/conversations/{id}", tag = "conversations", params(("id" = String, Path)),
    responses((status = 200, description = "The conversation", body = Conversation)))]
async fn read_conversation(
    State(app): State<App>,
    owner: Owner,
    Path(id): Path<String>,
) -> Result<Json<Conversation>, Problem> {
    find(&app, &owner, &id).await.map(Json)
}

/// List what the user and the assistant said, oldest first
#[utoipa::path(get, path = "/api/conversations/{id}/messages", tag = "conversations", params(("id" = String, Path), Paging),
    responses((status = 200, description = "A page of messages", body = List<StoredMessage>)))]
async fn list_messages(
    State(app): State<App>,
    owner: Owner,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<StoredMessage>>, Problem> {
    let conversation = find(&app, &owner, &id).await?;
    let start = i64::from(paging.cursor::<u32>()?.unwrap_or(0));
    let end = start + paging.limit()? as i64;
    let items = app.engine.store().messages(conversation.key, start..end).await?;
    Ok(Json(List { items, next_cursor: (end < conversation.message_count).then(|| end.to_string()) }))
}
