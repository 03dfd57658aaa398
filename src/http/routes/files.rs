//! Files: uploading, listing, downloading and erasing them.

use axum::{
    Json,
    body::Body,
    extract::{Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use jiff::Timestamp;
use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};
use uuid::Uuid;

use crate::{
    app::{FileError, NewFile},
    domain::{FileRef, Owner, StoredFile},
    http::{
        JsonResult, Problem, SharedState,
        extract::{Path, Query},
        links::{ESCAPED, FileLinks},
        multipart::{self, Form},
        page::{List, Paging},
    },
};

/// More than the boundaries and headers around one file take.
const ENVELOPE_BYTES: u64 = 64 << 10;
const ONE_FILE: &str = "Send one multipart field, `file`, with a file name in UTF-8: curl -F file=@sales.csv.";

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new()
        .routes(routes!(upload_file, list_files))
        .routes(routes!(download_file, erase_file))
        .routes(routes!(read_artifact))
        // Outside `/api`, which pages on other sites may not call: they show these pictures.
        .route("/files/{id}/{name}", get(open_link))
}

#[derive(Serialize, ToSchema)]
#[schema(as = File)]
struct FileBody {
    #[serde(flatten)]
    reference: FileRef,
    bytes: u64,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    /// Opens the file without further credentials.
    url: String,
}

impl FileBody {
    fn of(StoredFile { reference, bytes, created_at }: StoredFile, state: &SharedState) -> Self {
        Self { url: FileLinks::relative(state).to(reference.file_id, &reference.name), reference, bytes, created_at }
    }
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the form")]
struct Upload {
    #[schema(value_type = String, format = Binary)]
    file: Vec<u8>,
}

/// Upload a file, for the run field `files`
#[utoipa::path(post, path = "/api/files", tag = "files",
    request_body(content = inline(Upload), content_type = "multipart/form-data"),
    responses((status = 201, description = "The file is stored", body = FileBody)))]
async fn upload_file(State(state): State<SharedState>, owner: Owner, request: Request) -> Result<Response, Problem> {
    let boundary = multipart::boundary(request.headers());
    let unsupported = || Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", ONE_FILE);
    let (mut form, limit) =
        (Form::new(request, boundary.ok_or_else(unsupported)?)?, state.files.limits().max_file_bytes);
    if form.announced_bytes > limit + ENVELOPE_BYTES {
        return Err(FileError::TooLarge { mib: limit >> 20 }.into());
    }
    let part = form.next().await?.filter(|part| part.name == "file");
    let Some((Some(name), part)) = part.map(|part| (part.file_name.clone(), part)) else {
        return Err(Problem::invalid_field(ONE_FILE));
    };
    let file = state.files.save(&owner, NewFile::upload(&name, &part.media_type), part.bytes).await?;
    let refusal = match form.next().await {
        Ok(None) => return Ok((StatusCode::CREATED, Json(FileBody::of(file, &state))).into_response()),
        Ok(Some(_)) => Problem::invalid_field(ONE_FILE),
        Err(problem) => problem,
    };
    state.files.erase(&owner, file.reference.file_id).await?;
    Err(refusal)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct FilesQuery {
    /// Only this conversation's files.
    conversation_id: Option<String>,
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// List the files that the caller sent and that their runs made, newest first
#[utoipa::path(get, path = "/api/files", tag = "files", params(FilesQuery),
    responses((status = 200, description = "A page of files", body = List<FileBody>)))]
async fn list_files(
    State(state): State<SharedState>,
    owner: Owner,
    Query(FilesQuery { conversation_id, limit, cursor }): Query<FilesQuery>,
) -> JsonResult<List<FileBody>> {
    let conversation = match conversation_id {
        Some(id) => Some(state.conversations.get(&owner, &id).await?),
        None => None,
    };
    let paging = Paging { limit, cursor };
    let page = state.files.list(&owner, conversation.as_ref(), paging.cursor()?, paging.limit()?).await?;
    Ok(Json(List::of(page.items.into_iter().map(|file| FileBody::of(file, &state)), page.next)))
}

/// Download a file
#[utoipa::path(get, path = "/api/files/{id}", tag = "files", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The bytes, as an attachment", content_type = "*/*")))]
async fn download_file(
    State(state): State<SharedState>,
    owner: Owner,
    Path(id): Path<Uuid>,
) -> Result<Response, Problem> {
    Ok(send(&state, &state.files.get(&owner, id).await?, "attachment"))
}

/// Erase a file, from every conversation that has it
#[utoipa::path(delete, path = "/api/files/{id}", tag = "files", params(("id" = Uuid, Path)),
    responses((status = 204, description = "It is gone")))]
async fn erase_file(
    State(state): State<SharedState>,
    owner: Owner,
    Path(id): Path<Uuid>,
) -> Result<StatusCode, Problem> {
    state.files.erase(&owner, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Download a file that a tool made
#[utoipa::path(get, path = "/api/runs/{id}/artifacts/{artifact_id}", tag = "runs",
    params(("id" = Uuid, Path), ("artifact_id" = Uuid, Path)),
    responses((status = 200, description = "The bytes", content_type = "*/*")))]
async fn read_artifact(
    State(state): State<SharedState>,
    owner: Owner,
    Path((id, artifact_id)): Path<(Uuid, Uuid)>,
) -> Result<Response, Problem> {
    let artifact = state.files.artifact(&owner, id, artifact_id).await?;
    Ok(show(&state, &artifact.ok_or_else(|| Problem::not_found("artifact_not_found", "There is no such artifact."))?))
}

#[derive(Deserialize)]
struct LinkQuery {
    #[serde(default)]
    token: String,
}

/// The name in the path is only for people and programs that read the link.
async fn open_link(
    State(state): State<SharedState>,
    Path((id, _name)): Path<(Uuid, String)>,
    Query(LinkQuery { token }): Query<LinkQuery>,
) -> Result<Response, Problem> {
    if !state.file_tokens.opens(&token, id) {
        let detail = "The link has expired or is incomplete. Read the run or list the files again for a new one.";
        return Err(Problem::unauthorized("invalid_token", detail));
    }
    Ok(show(&state, &state.files.get_of_any_owner(id).await?))
}

/// A browser shows a picture, and saves anything else.
fn show(state: &SharedState, file: &StoredFile) -> Response {
    send(state, file, if file.reference.is_picture() { "inline" } else { "attachment" })
}

/// A user or a tool chose the type and the bytes, so the browser must run nothing in them.
fn send(state: &SharedState, file: &StoredFile, disposition: &str) -> Response {
    let FileRef { name, media_type, .. } = &file.reference;
    // A `script` or `link` element heeds neither the disposition nor the policy.
    let is_code = media_type.contains("script") || &**media_type == "text/css";
    let plain_name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !" ()-._".contains(c), "_");
    let disposition =
        format!("{disposition}; filename=\"{plain_name}\"; filename*=UTF-8''{}", utf8_percent_encode(name, ESCAPED));
    let headers = [
        (header::CONTENT_TYPE, if is_code { "text/plain" } else { media_type }),
        (header::CONTENT_LENGTH, &file.bytes.to_string()),
        (header::CONTENT_DISPOSITION, &disposition),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, Body::from_stream(state.files.read(file))).into_response()
}
