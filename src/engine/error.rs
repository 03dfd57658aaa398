//! Why the engine would not do what it was asked. A run that fails is not one of these: it has ended.

use std::time::Duration;

use super::feed::BadCursor;
use crate::{domain::RunId, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("`{field}` {problem}.")]
    Invalid { field: &'static str, problem: String },
    #[error("There is no such run.")]
    UnknownRun,
    #[error("The run has no such tool call.")]
    UnknownCall,
    #[error("The call is not waiting for a decision: it has had one, or needs none.")]
    AlreadyDecided,
    #[error("Only an admin decides this call, under /api/admin. You can wait, or cancel the run.")]
    AdminRequired,
    #[error("This Idempotency-Key came with other fields before. Use a new key for a new request.")]
    KeyReused,
    #[error(transparent)]
    BadCursor(#[from] BadCursor),
    #[error("Too many messages are waiting in this conversation. Send this one once it has caught up.")]
    QueueFull,
    #[error("You have started too many runs in the last minute (ERRAND_RATE_LIMIT). Wait as Retry-After says.")]
    RateLimited(Duration),
    #[error("You have used up today's allowance ({cap}). It renews at midnight UTC.")]
    BudgetExceeded { cap: &'static str, renews_in: Duration },
    #[error("You have too many streams open. Close some.")]
    TooManyStreams,
    #[error("The service is at its limit of {0}. Try again shortly.")]
    Overloaded(&'static str),
    #[error("This process cannot {0}, because the database is failing. See its log.")]
    NotReady(&'static str),
    #[error("The service is shutting down. Try again.")]
    Draining,
    #[error("The run can no longer be followed here: it was erased, or this process is stopping. Read it by its id.")]
    Detached(RunId),
    #[error(transparent)]
    Store(#[from] StoreError),
}
