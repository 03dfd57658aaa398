//! Conversations: their messages, their memory, searching them and erasing them.

use std::sync::Arc;

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{StatusCode, request::Parts},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    app::{Conversation, SearchResult, StoredMessage},
    domain::{ChatMessage, FileRef, Notes, Owner, Role, RunId, Usage},
    http::{
        JsonResult, Problem, SharedState,
        extract::{JsonBody, Path, Query},
        page::{List, Paging},
    },
};

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new()
        .routes(routes!(list_conversations))
        .routes(routes!(read_conversation, erase_conversation))
        .routes(routes!(list_messages, append_messages))
        .routes(routes!(read_memory))
        .routes(routes!(search_messages))
}

/// The caller's conversation that the path names.
impl FromRequestParts<SharedState> for Conversation {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &SharedState) -> Result<Self, Problem> {
        let owner = Owner::from_request_parts(parts, state).await?;
        let Path(id) = Path::<String>::from_request_parts(parts, state).await?;
        Ok(state.conversations.get(&owner, &id).await?)
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Conversation)]
struct ConversationBody {
    conversation_id: String,
    /// The start of the first message.
    title: String,
    message_count: i64,
    /// The run that is going, or waiting for an approval.
    #[schema(value_type = Option<String>, format = Uuid)]
    active_run_id: Option<RunId>,
    /// Of its finished runs and its summaries.
    usage: Usage,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    updated_at: Timestamp,
}

impl From<Conversation> for ConversationBody {
    fn from(stored: Conversation) -> Self {
        let Conversation {
            conversation_id, title, message_count, active_run_id, usage, created_at, updated_at, ..
        } = stored;
        Self { conversation_id, title, message_count, active_run_id, usage, created_at, updated_at }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Message)]
struct MessageBody {
    index: i64,
    role: Role,
    content: Arc<str>,
    /// Those that were sent with it. One may have been erased since.
    files: Vec<FileRef>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    /// The run that it asked for or answered; null if it was appended or imported.
    #[schema(value_type = Option<String>, format = Uuid)]
    run_id: Option<RunId>,
    /// Whether it is only what had been written when its run was cancelled.
    partial: bool,
}

impl From<StoredMessage> for MessageBody {
    fn from(StoredMessage { index, role, content, created_at, run_id, partial, .. }: StoredMessage) -> Self {
        Self {
            index,
            role,
            content: content.text().clone(),
            files: content.files().cloned().collect(),
            created_at,
            run_id,
            partial,
        }
    }
}

/// List conversations, the most recently used first
#[utoipa::path(get, path = "/api/conversations", tag = "conversations", params(Paging),
    responses((status = 200, description = "A page of conversations", body = List<ConversationBody>)))]
async fn list_conversations(
    State(state): State<SharedState>,
    owner: Owner,
    paging: Paging,
) -> JsonResult<List<ConversationBody>> {
    let page = state.conversations.list(&owner, paging.cursor()?, paging.limit()?).await?;
    Ok(Json(List::of(page.items, page.next)))
}

/// Read a conversation
#[utoipa::path(get, path = "/api/conversations/{id}", tag = "conversations", params(("id" = String, Path)),
    responses((status = 200, description = "The conversation", body = ConversationBody)))]
async fn read_conversation(conversation: Conversation) -> Json<ConversationBody> {
    Json(conversation.into())
}

/// List what the user and the assistant said, oldest first
///
/// A page ends early once it holds 4 MiB of text.
#[utoipa::path(get, path = "/api/conversations/{id}/messages", tag = "conversations", params(("id" = String, Path), Paging),
    responses((status = 200, description = "A page of messages", body = List<MessageBody>)))]
async fn list_messages(
    State(state): State<SharedState>,
    conversation: Conversation,
    paging: Paging,
) -> JsonResult<List<MessageBody>> {
    let page = state.conversations.message_page(&conversation, first_index(&paging)?, paging.limit()?).await?;
    Ok(Json(List::of(page.items, page.next)))
}

fn first_index(paging: &Paging) -> Result<i64, Problem> {
    Ok(paging.cursor::<u32>()?.unwrap_or(0).into())
}

/// Erase a conversation
///
/// Cancels its runs, then removes its messages, runs, events, files, memory and index entries.
#[utoipa::path(delete, path = "/api/conversations/{id}", tag = "conversations", params(("id" = String, Path)),
    responses((status = 204, description = "It is gone")))]
async fn erase_conversation(
    State(state): State<SharedState>,
    conversation: Conversation,
) -> Result<StatusCode, Problem> {
    state.conversations.erase(&conversation).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMessages {
    /// In any order of roles.
    #[schema(min_items = 1)]
    messages: Vec<NewMessage>,
}

#[derive(Deserialize, ToSchema)]
struct NewMessage {
    role: Role,
    content: String,
}

/// Append messages without a run
///
/// The conversation is made if it does not exist. While a run is going, the reply is 409.
#[utoipa::path(post, path = "/api/conversations/{id}/messages", tag = "conversations", params(("id" = String, Path)),
    request_body = NewMessages,
    responses((status = 200, description = "The conversation with the messages in it", body = ConversationBody)))]
async fn append_messages(
    State(state): State<SharedState>,
    owner: Owner,
    Path(id): Path<String>,
    JsonBody(NewMessages { messages }): JsonBody<NewMessages>,
) -> JsonResult<ConversationBody> {
    let messages =
        messages.into_iter().map(|NewMessage { role, content }| ChatMessage { role, content: content.into() });
    Ok(Json(state.conversations.append(&owner, &id, messages.collect()).await?.into()))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Memory)]
struct MemoryBody {
    #[serde(flatten)]
    notes: Notes,
    /// Null before the first summary.
    #[schema(required)]
    last_summarized_index: Option<i64>,
}

/// Read a conversation's summary, facts and open tasks
#[utoipa::path(get, path = "/api/conversations/{id}/memory", tag = "conversations", params(("id" = String, Path)),
    responses((status = 200, description = "The memory", body = MemoryBody)))]
async fn read_memory(State(state): State<SharedState>, conversation: Conversation) -> JsonResult<MemoryBody> {
    let memory = state.conversations.memory(&conversation).await?;
    Ok(Json(MemoryBody { notes: memory.notes, last_summarized_index: memory.covers.last_index() }))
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
    /// The `next_cursor` of the page before, which had the same `q` and `limit`.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = SearchResult)]
struct SearchResultBody {
    #[serde(flatten)]
    message: MessageBody,
    /// The passages of its run's tool results that match, the best first.
    tool_results: Vec<ToolExcerpt>,
}

#[derive(Serialize, ToSchema)]
struct ToolExcerpt {
    /// The tool and its arguments.
    call: String,
    text: String,
}

impl From<SearchResult> for SearchResultBody {
    fn from(found: SearchResult) -> Self {
        let excerpts = found.tool_results.into_iter().map(|it| ToolExcerpt { call: it.call, text: it.text });
        Self { message: found.message.into(), tool_results: excerpts.collect() }
    }
}

/// Search a conversation's messages and tool results
///
/// The results take more than one page only if they hold over 4 MiB of text.
#[utoipa::path(get, path = "/api/conversations/{id}/search", tag = "conversations", params(("id" = String, Path), Search),
    responses((status = 200, description = "The best hits with their neighbours, oldest first", body = List<SearchResultBody>)))]
async fn search_messages(
    State(state): State<SharedState>,
    conversation: Conversation,
    Query(Search { q, limit, cursor }): Query<Search>,
) -> JsonResult<List<SearchResultBody>> {
    let paging = Paging { limit, cursor };
    let page = state.conversations.search(&conversation, &q, paging.limit()?, first_index(&paging)?).await?;
    Ok(Json(List::of(page.items, page.next)))
}
