//! Extractors that refuse with a [`Problem`] which names the field.

use axum::{
    body::Bytes,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Problem,
    body::{LimitedBody, MAX_BODY_BYTES},
};
use crate::domain::{headline, json::replace_lone_surrogates};

pub(super) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|_| Problem::not_found("not_found", "Nothing has that id."))
    }
}

pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync + Send> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| Problem::invalid_field(headline(&error.body_text(), 400)))
    }
}

/// JSON whatever the content type says, since `curl -d` calls everything a form.
pub(super) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync + Send> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        typed(json(&body(request).await?)?).map(Self)
    }
}

pub(super) async fn body(request: Request) -> Result<Bytes, Problem> {
    Ok(LimitedBody::of(request)?.read(MAX_BODY_BYTES).await?.0)
}

pub(super) fn json(body: &[u8]) -> Result<Value, Problem> {
    serde_json::from_slice(&replace_lone_surrogates(body))
        .map_err(|error| Problem::malformed_body(format!("The body is not valid JSON: {error}.")))
}

pub(super) fn typed<T: DeserializeOwned>(value: Value) -> Result<T, Problem> {
    if !value.is_object() {
        return Err(Problem::malformed_body("The body must be a JSON object."));
    }
    serde_path_to_error::deserialize(value).map_err(|error| Problem::invalid_field(headline(&error.to_string(), 400)))
}
