//! Collections of documents: listing and searching them, and, for an admin, changing them.

use std::{pin::pin, sync::Arc};

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    app::{DocumentPassage, DocumentStatus, FileError, StoredPassage},
    domain::Owner,
    http::{
        JsonResult, Problem, SharedState,
        auth::Admin,
        body::LimitedBody,
        extract::{Path, Query},
        page::{List, Paging},
    },
    knowledge::Collection,
};

const MAX_SOURCE_BYTES: usize = 500;
const MAX_RESULTS: usize = 100;
const MAX_FAILED: usize = 100;

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    let (schemas, paths, document) = routes!(put_document, remove_document);
    OpenApiRouter::new()
        .routes(routes!(list_collections))
        .routes(routes!(search_collection))
        .routes(routes!(list_documents))
        .routes((schemas, paths, document.clone()))
        // A source may hold slashes, which OpenAPI cannot describe.
        .route("/api/admin/knowledge/{name}/documents/{source}/{*rest}", document)
}

#[derive(Serialize, ToSchema)]
struct CollectionInfo {
    name: String,
    description: String,
    /// Without those of which nothing could be read.
    documents: usize,
    /// How many documents are still to be read or embedded.
    pending: usize,
    /// The first 100 that could not be read, or only in part.
    failed: Vec<DocumentInfo>,
}

#[derive(Serialize, ToSchema)]
struct DocumentInfo {
    source: String,
    /// Whether it is still to be read or embedded.
    pending: bool,
    /// Why it could not be read, or only in part.
    error: Option<String>,
}

impl From<DocumentStatus> for DocumentInfo {
    fn from(status: DocumentStatus) -> Self {
        Self { source: status.source, pending: status.is_unread || status.is_unembedded, error: status.error }
    }
}

/// List the collections that the caller's agents can search
#[utoipa::path(get, path = "/api/knowledge", tag = "knowledge", params(Paging),
    responses((status = 200, description = "A page of collections", body = List<CollectionInfo>)))]
async fn list_collections(
    State(state): State<SharedState>,
    owner: Owner,
    paging: Paging,
) -> JsonResult<List<CollectionInfo>> {
    let (page, mut items) = (paging.slice(state.engine.snapshot().collections_of(&owner))?, Vec::new());
    for collection in page.items {
        let (stored, unchecked) = collection.documents().await?;
        let documents = stored.iter().filter(|it| it.error.is_none() || it.has_passages).count();
        let stored: Vec<_> = stored.into_iter().map(DocumentInfo::from).collect();
        items.push(CollectionInfo {
            name: collection.name.clone(),
            description: collection.description.clone(),
            documents,
            pending: unchecked + stored.iter().filter(|it| it.pending).count(),
            failed: stored.into_iter().filter(|it| it.error.is_some()).take(MAX_FAILED).collect(),
        });
    }
    Ok(Json(List { items, next_cursor: page.next_cursor }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct CollectionSearch {
    /// A question, or plain words. Nothing in them is query syntax.
    q: String,
    #[param(minimum = 1, maximum = 100, default = 10)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct PassageInfo {
    source: String,
    /// From 1. Null unless the document is a PDF.
    page: Option<i64>,
    /// The headings that it stands under, with ` > ` between them.
    heading: String,
    text: String,
}

impl From<StoredPassage> for PassageInfo {
    fn from(StoredPassage { source, passage: DocumentPassage { page, heading, text }, .. }: StoredPassage) -> Self {
        Self { source, page, heading, text }
    }
}

/// Search a collection
#[utoipa::path(get, path = "/api/knowledge/{name}/search", tag = "knowledge", params(("name" = String, Path), CollectionSearch),
    responses((status = 200, description = "Passages, the best first", body = List<PassageInfo>)))]
async fn search_collection(
    State(state): State<SharedState>,
    owner: Owner,
    Path(name): Path<String>,
    Query(CollectionSearch { q, limit }): Query<CollectionSearch>,
) -> JsonResult<List<PassageInfo>> {
    let collection = named(&state.engine.snapshot().collections_of(&owner), &name)?;
    let limit = Some(limit.unwrap_or(10)).filter(|limit| (1..=MAX_RESULTS).contains(limit));
    let limit = limit.ok_or_else(|| Problem::invalid_field(format!("`limit` must be from 1 to {MAX_RESULTS}.")))?;
    Ok(Json(List::of(collection.search(&owner, &q, limit).await?, None::<String>)))
}

/// List a collection's documents
#[utoipa::path(get, path = "/api/admin/knowledge/{name}/documents", tag = "admin", params(("name" = String, Path), Paging),
    responses((status = 200, description = "A page of documents", body = List<DocumentInfo>)))]
async fn list_documents(
    State(state): State<SharedState>,
    _: Admin,
    Path(name): Path<String>,
    paging: Paging,
) -> JsonResult<List<DocumentInfo>> {
    let (stored, _) = named(&state.engine.snapshot().toolbox.knowledge.collections, &name)?.documents().await?;
    paging.slice(stored.into_iter().map(DocumentInfo::from)).map(Json)
}

/// Add or replace a document
#[utoipa::path(put, path = "/api/admin/knowledge/{name}/documents/{source}", tag = "admin",
    params(("name" = String, Path), ("source" = String, Path, description = "Its extension tells the format.")),
    request_body(content = String, description = "The file", content_type = "application/octet-stream"),
    responses((status = 202, description = "It is stored, and will be read")))]
async fn put_document(
    State(state): State<SharedState>,
    _: Admin,
    Path(path): Path<Vec<String>>,
    headers: HeaderMap,
    request: Request,
) -> Result<StatusCode, Problem> {
    let (collection, source) = document_at(&state, &path)?;
    if source.len() > MAX_SOURCE_BYTES || source.contains(char::is_control) {
        return Err(Problem::invalid_field(format!(
            "`source` must be at most {MAX_SOURCE_BYTES} bytes of printable text."
        )));
    }
    // Clients send these types for a file that they know nothing about.
    let says_nothing = |it: &&str| ["urlencoded", "octet-stream"].iter().any(|kind| it.contains(kind));
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok()).filter(|it| !says_nothing(it));
    let bytes = read_file(LimitedBody::of(request)?, collection.max_file_bytes()).await?;
    if bytes.is_empty() {
        return Err(Problem::invalid_field("The body is empty. Send the file, or use DELETE to remove the document."));
    }
    collection.put(&source, media_type.unwrap_or_default(), bytes).await?;
    state.engine.look_for_jobs();
    Ok(StatusCode::ACCEPTED)
}

async fn read_file(body: LimitedBody, max_bytes: u64) -> Result<Vec<u8>, Problem> {
    let (announced, mut bytes) = (body.announced_bytes(), Vec::new());
    let mut chunks = pin!(body.with_files().chunks());
    while announced.max(bytes.len() as u64) <= max_bytes {
        let Some(chunk) = chunks.try_next().await? else { return Ok(bytes) };
        bytes.extend_from_slice(&chunk);
    }
    Err(FileError::TooLarge { mib: max_bytes >> 20 }.into())
}

/// Remove a document
#[utoipa::path(delete, path = "/api/admin/knowledge/{name}/documents/{source}", tag = "admin",
    params(("name" = String, Path), ("source" = String, Path)), responses((status = 204, description = "It is gone")))]
async fn remove_document(
    State(state): State<SharedState>,
    _: Admin,
    Path(path): Path<Vec<String>>,
) -> Result<StatusCode, Problem> {
    let (collection, source) = document_at(&state, &path)?;
    let removed = collection.remove(&source).await?.then_some(StatusCode::NO_CONTENT);
    removed.ok_or_else(|| Problem::not_found("document_not_found", "The collection has no such document."))
}

/// `path` is the collection's name, and then the parts of a source.
fn document_at(state: &SharedState, path: &[String]) -> Result<(Arc<Collection>, String), Problem> {
    Ok((named(&state.engine.snapshot().toolbox.knowledge.collections, &path[0])?, path[1..].join("/")))
}

fn named(collections: &[Arc<Collection>], name: &str) -> Result<Arc<Collection>, Problem> {
    let found = collections.iter().find(|collection| collection.name == name).cloned();
    found.ok_or_else(|| {
        Problem::not_found("collection_not_found", "There is no such collection. /api/knowledge lists them.")
    })
}
