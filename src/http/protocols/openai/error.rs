//! Problems in OpenAI's error shape.

use axum::{
    Json,
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    domain::{ProviderFailure, RunId},
    http::Problem,
};

#[derive(Serialize, ToSchema)]
pub(super) struct OpenAiError {
    #[schema(inline)]
    error: Details,
}

#[derive(Serialize, ToSchema)]
struct Details {
    message: String,
    r#type: &'static str,
    param: Option<&'static str>,
    /// The same as a problem's `code`.
    code: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Uuid)]
    run_id: Option<RunId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attempts: Vec<ProviderFailure>,
}

impl From<Problem> for OpenAiError {
    fn from(Problem { status, detail, code, run_id, attempts, .. }: Problem) -> Self {
        let r#type = match status {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        Self { error: Details { message: detail, r#type, param: None, code, run_id, attempts } }
    }
}

pub(super) fn cancelled(run: RunId) -> Problem {
    Problem::new(StatusCode::CONFLICT, "run_cancelled", "The run was cancelled.").of_run(run)
}

/// A layer outside all others, so that their refusals are reworded too.
pub(in crate::http) async fn reword_problems(request: Request, next: Next) -> Response {
    let is_ours = request.uri().path().starts_with("/v1/");
    let mut response = next.run(request).await;
    let Some(problem) = response.extensions_mut().remove::<Problem>().filter(|_| is_ours) else { return response };
    let (mut head, _) = response.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // The SDKs would send the request twice more, and the run may have used tools.
    if problem.run_id.is_some() {
        head.headers.insert("x-should-retry", HeaderValue::from_static("false"));
    }
    (head, Json(OpenAiError::from(problem))).into_response()
}
