//! Reading a request's body within limits on its size, its time, and the memory that all bodies hold together.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
    http::StatusCode,
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

use super::Problem;

pub(super) const MAX_BODY_BYTES: usize = 4 << 20;
const BYTES_IN_FLIGHT: usize = 64 << 20;
/// A body this small needs no share of the budget, so a flood of large ones cannot keep out an approval.
const SMALL_BODY_BYTES: usize = 16 << 10;
/// A body with files has as long as it takes at this rate.
const LEAST_BYTES_A_SECOND: f64 = 32.0 * 1024.0;

/// Travels in each request's extensions.
#[derive(Clone)]
pub(super) struct BodyLimits {
    timeout: Duration,
    budget: Arc<Semaphore>,
}

impl BodyLimits {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, budget: Arc::new(Semaphore::new(BYTES_IN_FLIGHT)) }
    }
}

pub(super) struct LimitedBody {
    body: Body,
    limits: BodyLimits,
    may_have_files: bool,
}

impl LimitedBody {
    pub fn of(request: Request) -> Result<Self, Problem> {
        let limits = request.extensions().get::<BodyLimits>().ok_or_else(Problem::internal)?.clone();
        Ok(Self { body: request.into_body(), limits, may_have_files: false })
    }

    pub fn with_files(self) -> Self {
        Self { may_have_files: true, ..self }
    }

    /// How long it says that it is, or 0.
    pub fn announced_bytes(&self) -> u64 {
        self.body.size_hint().lower()
    }

    /// Takes a share of the memory that all bodies may hold.
    pub fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
        reserve(&self.limits.budget, bytes)
    }

    /// The whole body, and its share of the memory. Bytes are charged as they arrive, so announcing a large body
    /// reserves nothing.
    pub async fn read(self, max_bytes: usize) -> Result<(Bytes, OwnedSemaphorePermit), Problem> {
        if self.announced_bytes() > max_bytes as u64 {
            return Err(too_large(max_bytes));
        }
        let (budget, mut share, mut bytes) = (self.limits.budget.clone(), self.reserve(0)?, Vec::new());
        let mut chunks = pin!(self.chunks());
        while let Some(chunk) = chunks.try_next().await? {
            let length = bytes.len() + chunk.len();
            if length > max_bytes {
                return Err(too_large(max_bytes));
            }
            if length > SMALL_BODY_BYTES {
                share.merge(reserve(&budget, chunk.len())?);
            }
            bytes.extend_from_slice(&chunk);
        }
        // Windows editors and PowerShell put a byte order mark first.
        let start = if bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        Ok((Bytes::from(bytes).slice(start..), share))
    }

    /// Only the time spent waiting for the sender counts, and not what is done with each chunk.
    pub fn chunks(self) -> impl Stream<Item = Result<Bytes, Problem>> + Send {
        let Self { body, limits: BodyLimits { timeout, .. }, may_have_files } = self;
        stream::try_unfold((body.into_data_stream(), timeout), move |(mut chunks, patience)| async move {
            let deadline = Instant::now() + patience;
            let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(|_| too_slow(timeout))? else {
                return Ok(None);
            };
            let chunk = chunk.map_err(|_| Problem::malformed_body("The body did not arrive whole. Send it again."))?;
            let earned = if may_have_files { chunk.len() as f64 / LEAST_BYTES_A_SECOND } else { 0.0 };
            let patience = deadline.saturating_duration_since(Instant::now()) + Duration::from_secs_f64(earned);
            Ok(Some((chunk, (chunks, patience.min(timeout)))))
        })
    }
}

fn reserve(budget: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
    budget.clone().try_acquire_many_owned(bytes as u32).map_err(|_| {
        let detail = "The service is receiving too many large requests. Try again shortly.";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", detail)
    })
}

pub(super) fn too_large(max_bytes: usize) -> Problem {
    let detail = format!("The body is over {max_bytes} bytes. Send less, or upload files to /api/files first.");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail)
}

fn too_slow(timeout: Duration) -> Problem {
    let detail = format!("The body took over {} s to arrive. Send it again.", timeout.as_secs_f32());
    Problem::new(StatusCode::REQUEST_TIMEOUT, "body_too_slow", detail)
}
