//! Reading a request's body within limits on its size, its time, and the memory that all bodies hold together.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::sync::Semaphore;

use super::Problem;

const MAX_BODY_BYTES: usize = 4 << 20;
const BYTES_IN_FLIGHT: usize = 64 << 20;
/// A body this small needs no share of the budget, so a flood of large ones cannot keep out an approval.
const SMALL_BODY_BYTES: usize = 16 << 10;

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

    pub async fn read(&self, body: Body) -> Result<Bytes, Problem> {
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        tokio::time::timeout(self.timeout, self.collect(body)).await.unwrap_or_else(|_| {
            let detail = format!("The body took over {} s to arrive. Send it again.", self.timeout.as_secs_f32());
            Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "body_too_slow", detail))
        })
    }

    /// Bytes are charged as they arrive, so announcing a large body reserves nothing.
    async fn collect(&self, body: Body) -> Result<Bytes, Problem> {
        let (mut chunks, mut bytes, mut shares) = (body.into_data_stream(), Vec::new(), None);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| Problem::malformed_body("The body did not arrive whole. Send it again."))?;
            let length = bytes.len() + chunk.len();
            if length > MAX_BODY_BYTES {
                return Err(too_large());
            }
            if length > SMALL_BODY_BYTES {
                let share = self.budget.try_acquire_many(chunk.len() as u32).map_err(|_| {
                    let detail = "The service is receiving too many large requests. Try again shortly.";
                    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", detail)
                })?;
                match &mut shares {
                    None => shares = Some(share),
                    Some(shares) => shares.merge(share),
                }
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }
}

fn too_large() -> Problem {
    let detail = format!("The body is over {MAX_BODY_BYTES} bytes. Send less.");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail)
}
