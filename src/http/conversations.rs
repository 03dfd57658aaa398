//! Conversations: their messages, their memory, searching them and erasing them.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App, Problem,
    extract::{JsonBody, Path, Query},
    page::{List, Paging},
};
use crate::{
    domain::{Notes, Owner, Said, is_conversation_id},
    memory::search,
    store::{Added, Conversation, Entry, StoredMessage, Transcript},
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_conversations))
        .routes(routes!(read_conversation, erase_conversation))
        .routes(routes!(list_messages, append_messages))
        .routes(routes!(read_memory))
        .routes(routes!(search_messages))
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

/// Erase a conversation
///
/// Cancels its runs, then removes its messages, runs, events, artifacts, memory and index entries.
#[utoipa::path(delete, path = "/api/conversations/{id}", tag = "conversations", params(("id" = String, Path)),
    responses((status = 204, description = "It is gone")))]
async fn erase_conversation(
    State(app): State<App>,
    owner: Owner,
    Path(id): Path<String>,
) -> Result<StatusCode, Problem> {
    app.engine.erase(&find(&app, &owner, &id).await?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMessages {
    /// In any order of roles.
    #[schema(min_items = 1)]
    messages: Vec<Said>,
}

/// Append messages without a run
///
/// The conversation is made if it does not exist. While a run is going, the reply is 409.
#[utoipa::path(post, path = "/api/conversations/{id}/messages", tag = "conversations", params(("id" = String, Path)),
    request_body = NewMessages,
    responses((status = 200, description = "The conversation with the messages in it", body = Conversation)))]
async fn append_messages(
    State(app): State<App>,
    owner: Owner,
    Path(id): Path<String>,
    JsonBody(NewMessages { messages }): JsonBody<NewMessages>,
) -> Result<Json<Conversation>, Problem> {
    if !is_conversation_id(&id) {
        return Err(Problem::invalid_field("The conversation's id must be 1 to 128 printable characters."));
    }
    if messages.is_empty() {
        return Err(Problem::invalid_field("`messages` must hold at least one message."));
    }
    if let Some(blank) = messages.iter().position(|said| said.content.trim().is_empty()) {
        return Err(Problem::invalid_field(format!("`messages[{blank}].content` must not be blank.")));
    }
    let entries: Vec<_> = messages.into_iter().map(Entry::from).collect();
    if app.engine.store().add(&owner, &id, Transcript { entries: &entries, ..Transcript::default() }).await?
        == Added::Busy
    {
        let detail = "A run is going in this conversation. Wait for it to end, or cancel it.";
        return Err(Problem::new(StatusCode::CONFLICT, "conversation_busy", detail));
    }
    let conversation = find(&app, &owner, &id).await?;
    app.engine.memory().keep_up(conversation.key, conversation.message_count);
    Ok(Json(conversation))
}

#[derive(Serialize, ToSchema)]
struct Memory {
    #[serde(flatten)]
    notes: Notes,
    /// Null before the first summary.
    #[schema(required)]
    last_summarized_index: Option<i64>,
}

/// Read a conversation's summary, facts and open tasks
#[utoipa::path(get, path = "/api/conversations/{id}/memory", tag = "conversations", params(("id" = String, Path)),
    responses((status = 200, description = "The memory", body = Memory)))]
async fn read_memory(State(app): State<App>, owner: Owner, Path(id): Path<String>) -> Result<Json<Memory>, Problem> {
    let (memory, _) = app.engine.store().memory(find(&app, &owner, &id).await?.key).await?;
    Ok(Json(Memory { notes: memory.notes, last_summarized_index: memory.covers.last_index() }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Search {
    /// Plain words. Nothing in them is query syntax.
    q: String,
    /// How many messages in all, neighbours included.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
}

/// Search a conversation's messages
#[utoipa::path(get, path = "/api/conversations/{id}/search", tag = "conversations", params(("id" = String, Path), Search),
    responses((status = 200, description = "The best hits with their neighbours, oldest first", body = List<StoredMessage>)))]
async fn search_messages(
    State(app): State<App>,
    owner: Owner,
    Path(id): Path<String>,
    Query(Search { q, limit }): Query<Search>,
) -> Result<Json<List<StoredMessage>>, Problem> {
    let Conversation { key, message_count, .. } = find(&app, &owner, &id).await?;
    let limit = Paging { limit, cursor: None }.limit()?;
    let items = search::messages(app.engine.store(), key, message_count, &q, limit).await?;
    Ok(Json(List { items, next_cursor: None }))
}
