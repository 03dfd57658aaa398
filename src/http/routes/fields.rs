//! The fields that start a run, from the query string, a JSON body or a form.

use std::sync::Arc;

use axum::{
    extract::{FromRequest, Request},
    http::{HeaderMap, Method, StatusCode, header},
};
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::{
    domain::{Mode, Origin, Owner, Reflection, RunRequest, headline, json::replace_lone_surrogates},
    engine::{BadCursor, Cursor, Engine, Reader},
    http::{Problem, SharedState, extract},
};

const MAX_KEY_BYTES: usize = 255;

#[derive(Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct RunFields {
    /// What to ask. Not blank.
    #[schema(min_length = 1)]
    user_input: String,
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

/// A request to start a run.
pub(super) struct Start {
    pub request: RunRequest,
    idempotency_key: Option<String>,
}

impl Start {
    pub fn model_only(mut self) -> Self {
        self.request.model_only = true;
        self
    }

    pub async fn run(self, engine: &Engine, owner: &Owner) -> Result<Reader, Problem> {
        Ok(match &self.idempotency_key {
            Some(key) => engine.start_once(owner, self.request, key).await?,
            None => engine.start(owner, self.request).await?,
        })
    }

    fn new(fields: Map<String, Value>, headers: &HeaderMap) -> Result<Self, Problem> {
        let fields: RunFields = extract::typed(fields.into_iter().map(as_typed).collect::<Result<_, _>>()?)?;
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
            origin: Origin::Api,
            ..RunRequest::new(fields.user_input)
        };
        let idempotency_key = match headers.get("idempotency-key").map(|key| key.to_str()) {
            Some(Ok(key)) if (1..=MAX_KEY_BYTES).contains(&key.len()) => Some(key.to_owned()),
            Some(_) => {
                return Err(Problem::invalid_field(format!(
                    "Idempotency-Key must be 1 to {MAX_KEY_BYTES} ASCII characters."
                )));
            }
            None => None,
        };
        Ok(Self { request, idempotency_key })
    }
}

impl FromRequest<SharedState> for Start {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &SharedState) -> Result<Self, Problem> {
        let headers = request.headers().clone();
        Self::new(read_fields(request).await?, &headers)
    }
}

/// A request to a stream route. With a cursor it continues a run, and never starts one.
pub(super) enum StartOrResume {
    Start(Box<Start>),
    Resume(Cursor),
}

impl FromRequest<SharedState> for StartOrResume {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &SharedState) -> Result<Self, Problem> {
        let headers = request.headers().clone();
        let mut fields = read_fields(request).await?;
        let after = fields.shift_remove("after");
        match cursor(&headers, after.as_ref().map(|after| after.as_str().unwrap_or_default()))? {
            Some(cursor) => Ok(Self::Resume(cursor)),
            None => Ok(Self::Start(Box::new(Start::new(fields, &headers)?))),
        }
    }
}

/// The header wins: `EventSource` reconnects to its first URL, whose `after` is then out of date.
pub(super) fn cursor(headers: &HeaderMap, after: Option<&str>) -> Result<Option<Cursor>, BadCursor> {
    let last_event_id = headers.get("last-event-id").filter(|id| !id.is_empty());
    last_event_id.map(|id| id.to_str().unwrap_or_default()).or(after).map(str::parse).transpose()
}

async fn read_fields(request: Request) -> Result<Map<String, Value>, Problem> {
    // A link checker's HEAD must not start a run.
    if request.method() == Method::HEAD {
        return Err(Problem::wrong_method());
    }
    let mut fields = Map::new();
    add_form(&mut fields, request.uri().query().unwrap_or_default().as_bytes())?;
    let content_type = request.headers().get(header::CONTENT_TYPE).map(|value| value.as_bytes().to_ascii_lowercase());
    let is_type = |prefix: &str| content_type.as_ref().is_some_and(|given| given.starts_with(prefix.as_bytes()));
    let body = extract::body(request).await?;
    let body = body.trim_ascii();
    if body.is_empty() {
        return Ok(fields);
    }
    // `curl -d` calls everything a form, and no field's name starts with a brace.
    if is_type("application/json") || body.starts_with(b"{") {
        let Value::Object(object) = extract::json(body)? else {
            return Err(Problem::malformed_body("The body must be a JSON object."));
        };
        object.into_iter().try_for_each(|(name, value)| add(&mut fields, name, value))?;
    } else if content_type.is_none() || is_type("application/x-www-form-urlencoded") {
        add_form(&mut fields, body)?;
    } else {
        let detail =
            "Send the fields as application/json, as application/x-www-form-urlencoded, or in the query string.";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", detail));
    }
    Ok(fields)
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
        (Some(Value::String(names)), Value::String(more)) if name == "tools" => *names += &format!(",{more}"),
        (Some(_), _) => return Err(Problem::invalid_field(format!("`{}` is given twice.", headline(&name, 80)))),
    }
    Ok(())
}

/// Reads the fields that are not text from the text that a query string or a form gives for them.
fn as_typed((name, value): (String, Value)) -> Result<(String, Value), Problem> {
    let value = match (name.as_str(), value) {
        ("tools", Value::String(names)) => names.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
        ("max_steps", Value::String(text)) => text.trim().parse::<i64>().map_or(Value::String(text), Value::from),
        ("output_schema", Value::String(text)) => serde_json::from_slice(&replace_lone_surrogates(text.as_bytes()))
            .map_err(|error| Problem::invalid_field(format!("`output_schema` is not valid JSON: {error}.")))?,
        (_, value) => value,
    };
    Ok((name, value))
}
