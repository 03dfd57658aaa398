//! Errors become HTTP here and nowhere else. An internal cause reaches only the log.

use std::time::Duration;

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    app::{ConversationError, FileError, StoreError},
    domain::{ProviderFailure, RunError, RunErrorCode, RunId},
    engine::{BadCursor, EngineError},
    memory::personal::FactError,
};

pub(super) const PROBLEM_JSON: &str = "application/problem+json";

#[derive(Debug, Clone, Serialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub status: u16,
    pub title: &'static str,
    /// The cause, and how to fix it.
    pub detail: String,
    /// Stable, for programs to match on.
    pub code: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Uuid)]
    pub run_id: Option<RunId>,
    /// With `providers_unavailable`: one for each provider.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<ProviderFailure>,
    /// For the `Retry-After` of a 429 or 503.
    #[serde(skip)]
    retry_secs: u32,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        let (title, detail) = (status.canonical_reason().unwrap_or_default(), detail.to_string());
        Self { status: status.as_u16(), title, detail, code, run_id: None, attempts: Vec::new(), retry_secs: 1 }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_secs: wait.as_secs_f64().ceil().max(1.0) as u32, ..self }
    }

    pub fn unauthorized(code: &'static str, detail: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, code, detail)
    }

    pub fn of_run(self, run: RunId) -> Self {
        Self { run_id: Some(run), ..self }
    }

    pub fn invalid_field(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_field", detail)
    }

    pub fn malformed_body(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "malformed_body", detail)
    }

    pub fn not_found(code: &'static str, detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, detail)
    }

    pub fn internal() -> Self {
        let detail = "The service failed. Its log names the place, under this reply's X-Request-Id.";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", detail)
    }

    pub fn no_route() -> Self {
        Self::not_found("route_not_found", "There is no such route. /openapi.json lists them.")
    }

    pub fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "The route does not take this method.")
    }

    pub fn failed_run(run_id: RunId, error: RunError) -> Self {
        let status = match error.code {
            RunErrorCode::ProvidersUnavailable | RunErrorCode::OutputInvalid => StatusCode::BAD_GATEWAY,
            RunErrorCode::BudgetExceeded => StatusCode::TOO_MANY_REQUESTS,
            RunErrorCode::AgentUnavailable | RunErrorCode::TooManyTakeovers | RunErrorCode::RunUnreadable => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self { run_id: Some(run_id), attempts: error.attempts, ..Self::new(status, error.code.into(), error.detail) }
    }
}

impl From<EngineError> for Problem {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Invalid { .. } => Self::invalid_field(error),
            EngineError::UnknownRun => Self::not_found("run_not_found", error),
            EngineError::UnknownCall => Self::not_found("call_not_found", error),
            EngineError::AlreadyDecided => Self::new(StatusCode::CONFLICT, "already_decided", error),
            EngineError::AdminRequired => Self::new(StatusCode::FORBIDDEN, "admin_required", error),
            EngineError::KeyReused => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused", error),
            EngineError::BadCursor(cause) => cause.into(),
            EngineError::QueueFull => Self::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", error),
            EngineError::RateLimited(wait) => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", error).retry_after(wait)
            }
            EngineError::BudgetExceeded { renews_in, .. } => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, "budget_exceeded", error).retry_after(renews_in)
            }
            EngineError::TooManyStreams => Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many_streams", error),
            EngineError::Overloaded(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", error),
            EngineError::NotReady(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, "database_unavailable", error),
            EngineError::Draining => Self::new(StatusCode::SERVICE_UNAVAILABLE, "draining", error),
            EngineError::Detached(run) => Self::new(StatusCode::SERVICE_UNAVAILABLE, "run_detached", error).of_run(run),
            EngineError::Store(cause) => cause.into(),
        }
    }
}

impl From<ConversationError> for Problem {
    fn from(error: ConversationError) -> Self {
        match error {
            ConversationError::NotFound => Self::not_found("conversation_not_found", error),
            ConversationError::Busy => Self::new(StatusCode::CONFLICT, "conversation_busy", error),
            ConversationError::Invalid(_) => Self::invalid_field(error),
            ConversationError::Store(cause) => cause.into(),
        }
    }
}

impl From<FileError> for Problem {
    fn from(error: FileError) -> Self {
        match error {
            FileError::NotFound => Self::not_found("file_not_found", error),
            FileError::TooLarge { .. } => Self::new(StatusCode::PAYLOAD_TOO_LARGE, "file_too_large", error),
            FileError::StorageFull { .. } => Self::new(StatusCode::PAYLOAD_TOO_LARGE, "storage_full", error),
            // The request's body is what was being read.
            FileError::Unreadable(cause) => cause.downcast().unwrap_or_else(Self::malformed_body),
            FileError::Store(cause) => cause.into(),
        }
    }
}

impl From<FactError> for Problem {
    fn from(error: FactError) -> Self {
        match error {
            FactError::NoUser => Self::new(StatusCode::FORBIDDEN, "user_required", error),
            FactError::BadLength => Self::invalid_field(error),
            FactError::Full => Self::new(StatusCode::CONFLICT, "memory_full", error),
            FactError::NotFound => Self::not_found("memory_not_found", error),
            FactError::Store(cause) => cause.into(),
        }
    }
}

impl From<BadCursor> for Problem {
    fn from(error: BadCursor) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_cursor", error)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "a request failed");
        let detail = "The database is not available. Try again shortly.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "database_unavailable", detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let retry_secs = self.retry_secs;
        let mut response = (status, [(header::CONTENT_TYPE, PROBLEM_JSON)], Json(&self)).into_response();
        response.extensions_mut().insert(self);
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(header::RETRY_AFTER, retry_secs.into());
        }
        // The rest of the body is not read, so the client must not send its next request after it.
        if status == StatusCode::PAYLOAD_TOO_LARGE {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
