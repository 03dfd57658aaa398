//! The fields that start a run, from the query string, a JSON body or a form, which may hold files.

use std::sync::Arc;

use axum::{
    extract::{FromRequest, Request},
    http::{HeaderMap, Method, StatusCode, header},
};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{
    app::{FileError, NewFile},
    domain::{
        Content, MAX_FILES_IN_MESSAGE, Mode, Origin, Owner, Reflection, RunRequest, headline,
        json::replace_lone_surrogates,
    },
    engine::{BadCursor, Cursor, Reader},
    http::{
        Problem, SharedState,
        body::too_large,
        extract,
        multipart::{self, Form, FormPart},
    },
};

const MAX_KEY_BYTES: usize = 255;
/// For all the parts of a multipart body that are not files.
const MAX_TEXT_BYTES: usize = 2 << 20;

#[derive(Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct RunFields {
    /// What to ask. Not blank, unless there are files.
    #[schema(min_length = 1)]
    user_input: String,
    /// Ids from `/api/files`: a list, or ids with commas. In a multipart body, also the files themselves.
    #[schema(max_items = 100)]
    files: Option<Vec<Uuid>>,
    /// 1 to 128 printable characters; created on first use. Left out, a new one is made.
    conversation_id: Option<String>,
    /// A named agent from `errand.toml`.
    agent: Option<String>,
    mode: Option<Mode>,
    reflection: Option<Reflection>,
    /// Narrows the agent's tools. A list, or names with commas.
    tools: Option<Vec<String>>,
    /// `provider` or `provider/model`, tried before the rest of the chain.
    model: Option<String>,
    /// Model turns with tools in one loop.
    #[schema(minimum = 1, maximum = 50)]
    max_steps: Option<u32>,
    /// A JSON Schema that the run's `output` must satisfy.
    #[schema(value_type = Option<Object>)]
    #[param(value_type = Option<String>)]
    output_schema: Option<Value>,
    /// An IANA name, for today's date and the `clock` tool. Default: the service's zone.
    timezone: Option<String>,
}

/// A request to start a run, with its fields as they came.
pub(super) struct Start {
    state: SharedState,
    owner: Owner,
    fields: Map<String, Value>,
    headers: HeaderMap,
    model_only: bool,
}

impl FromRequest<SharedState> for Start {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &SharedState) -> Result<Self, Problem> {
        let headers = request.headers().clone();
        let owner = state.auth().identify(&headers).await?;
        // A link checker's HEAD must not start a run.
        if request.method() == Method::HEAD {
            return Err(Problem::wrong_method());
        }
        let mut start = Self { state: state.clone(), owner, fields: Map::new(), headers, model_only: false };
        add_form(&mut start.fields, request.uri().query().unwrap_or_default().as_bytes())?;
        match multipart::boundary(&start.headers) {
            Some(boundary) => start.add_multipart(Form::new(request, boundary)?).await?,
            None => add_body(&mut start.fields, request).await?,
        }
        Ok(start)
    }
}

impl Start {
    pub fn model_only(self) -> Self {
        Self { model_only: true, ..self }
    }

    /// With a cursor, a request to a stream route continues a run, and never starts one.
    pub async fn run_or_resume(mut self) -> Result<Reader, Problem> {
        let after = self.fields.shift_remove("after");
        match cursor(&self.headers, after.as_ref().map(|after| after.as_str().unwrap_or_default()))? {
            Some(cursor) => Ok(self.state.engine.read(&self.owner, cursor).await?),
            None => self.run().await,
        }
    }

    pub async fn run(self) -> Result<Reader, Problem> {
        let Self { state, owner, fields, headers, model_only } = self;
        let fields: RunFields = extract::typed(fields.into_iter().map(as_typed).collect::<Result<_, _>>()?)?;
        let mut files = Vec::new();
        // One more than a message may have is enough for the engine to refuse it.
        for id in fields.files.into_iter().flatten().take(MAX_FILES_IN_MESSAGE + 1) {
            files.push(state.files.get(&owner, id).await?.reference);
        }
        let request = RunRequest {
            conversation_id: fields.conversation_id.map(Arc::from),
            agent: fields.agent,
            mode: fields.mode,
            reflection: fields.reflection,
            tools: fields.tools,
            model: fields.model.map(Arc::from),
            max_steps: fields.max_steps,
            output_schema: fields.output_schema.map(Arc::new),
            timezone: fields.timezone,
            model_only,
            origin: Origin::Api,
            ..RunRequest::new(Content::new(fields.user_input, files))
        };
        match headers.get("idempotency-key").map(|key| key.to_str().unwrap_or_default()) {
            None => Ok(state.engine.start(&owner, request).await?),
            Some(key) if (1..=MAX_KEY_BYTES).contains(&key.len()) => {
                Ok(state.engine.start_once(&owner, request, key).await?)
            }
            Some(_) => {
                Err(Problem::invalid_field(format!("Idempotency-Key must be 1 to {MAX_KEY_BYTES} ASCII characters.")))
            }
        }
    }

    /// Stores each file as it arrives, and puts its id in its place.
    async fn add_multipart(&mut self, mut form: Form) -> Result<(), Problem> {
        let (mut room, mut files) = (MAX_TEXT_BYTES, 0);
        while let Some(FormPart { name, file_name, media_type, bytes }) = form.next().await? {
            let text = match (&*name, file_name) {
                // A browser sends this for an input in which nothing was chosen.
                ("files", Some(file_name)) if file_name.is_empty() => continue,
                ("files", Some(_)) if files == MAX_FILES_IN_MESSAGE => {
                    return Err(Problem::invalid_field(format!("`files` must be at most {MAX_FILES_IN_MESSAGE}.")));
                }
                ("files", Some(file_name)) => {
                    files += 1;
                    let new = NewFile::attachment(&file_name, &media_type);
                    self.state.files.save(&self.owner, new, bytes).await?.reference.file_id.to_string()
                }
                ("user_input" | "output_schema", _) | (_, None) => {
                    let mut text = Vec::new();
                    bytes.take(room as u64 + 1).read_to_end(&mut text).await.map_err(FileError::Unreadable)?;
                    room = room.checked_sub(name.len() + text.len()).ok_or_else(|| too_large(MAX_TEXT_BYTES))?;
                    let not_text = |_| Problem::malformed_body(format!("`{}` is not UTF-8.", headline(&name, 80)));
                    String::from_utf8(text).map_err(not_text)?.trim_start_matches('\u{feff}').into()
                }
                (other, Some(_)) => {
                    let detail = format!("`{}` cannot hold a file. Send files as `files`.", headline(other, 80));
                    return Err(Problem::invalid_field(detail));
                }
            };
            add(&mut self.fields, name, text.into())?;
        }
        Ok(())
    }
}

/// The header wins: `EventSource` reconnects to its first URL, whose `after` is then out of date.
pub(super) fn cursor(headers: &HeaderMap, after: Option<&str>) -> Result<Option<Cursor>, BadCursor> {
    let last_event_id = headers.get("last-event-id").filter(|id| !id.is_empty());
    last_event_id.map(|id| id.to_str().unwrap_or_default()).or(after).map(str::parse).transpose()
}

async fn add_body(fields: &mut Map<String, Value>, request: Request) -> Result<(), Problem> {
    let content_type = request.headers().get(header::CONTENT_TYPE).map(|value| value.as_bytes().to_ascii_lowercase());
    let is_type = |prefix: &str| content_type.as_ref().is_some_and(|given| given.starts_with(prefix.as_bytes()));
    let body = extract::body(request).await?;
    let body = body.trim_ascii();
    if body.is_empty() {
        return Ok(());
    }
    // `curl -d` calls everything a form, and no field's name starts with a brace.
    if is_type("application/json") || body.starts_with(b"{") {
        let Value::Object(object) = extract::json(body)? else {
            return Err(Problem::malformed_body("The body must be a JSON object."));
        };
        object.into_iter().try_for_each(|(name, value)| add(fields, name, value))
    } else if content_type.is_none() || is_type("application/x-www-form-urlencoded") {
        add_form(fields, body)
    } else {
        let detail = "Send the fields as application/json, application/x-www-form-urlencoded or multipart/form-data, or \
                      in the query string.";
        Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", detail))
    }
}

fn add_form(fields: &mut Map<String, Value>, form: &[u8]) -> Result<(), Problem> {
    if percent_encoding::percent_decode(form).decode_utf8().is_err() {
        return Err(Problem::malformed_body("The fields are not UTF-8. Encode them as UTF-8 before percent-encoding."));
    }
    form_urlencoded::parse(form).try_for_each(|(name, value)| add(fields, name.into_owned(), value.into()))
}

fn add(fields: &mut Map<String, Value>, name: String, value: Value) -> Result<(), Problem> {
    match (fields.get_mut(&name), value) {
        (None, value) => drop(fields.insert(name, value)),
        (Some(Value::String(names)), Value::String(more)) if is_list(&name) => *names += &format!(",{more}"),
        (Some(_), _) => return Err(Problem::invalid_field(format!("`{}` is given twice.", headline(&name, 80)))),
    }
    Ok(())
}

fn is_list(field: &str) -> bool {
    matches!(field, "tools" | "files")
}

/// Reads the fields that are not text from the text that a query string or a form gives for them.
fn as_typed((name, value): (String, Value)) -> Result<(String, Value), Problem> {
    let value = match (name.as_str(), value) {
        (list, Value::String(names)) if is_list(list) => {
            names.split(',').map(str::trim).filter(|name| !name.is_empty()).collect()
        }
        ("max_steps", Value::String(text)) => text.trim().parse::<i64>().map_or(Value::String(text), Value::from),
        ("output_schema", Value::String(text)) => serde_json::from_slice(&replace_lone_surrogates(text.as_bytes()))
            .map_err(|error| Problem::invalid_field(format!("`output_schema` is not valid JSON: {error}.")))?,
        (_, value) => value,
    };
    Ok((name, value))
}
