//! Ties a run to the connection that asked for it: hanging up cancels it, and an SDK's retry never repeats its tools.

use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tracing::Instrument;
use uuid::{Builder, Uuid};

use crate::{
    domain::{Owner, RunId, RunRequest},
    engine::{Cursor, Engine, EngineError, Reader},
    http::Problem,
};

/// OpenAI's SDKs number their attempts from 0 in this header, and send no idempotency key.
const ATTEMPT_HEADER: &str = "x-stainless-retry-count";
/// They give up on an attempt after ten minutes.
const RETRY_WINDOW: Duration = Duration::from_secs(15 * 60);

/// Cancels its run when dropped, unless it was disarmed because the run has ended.
pub(super) struct CancelOnDrop {
    engine: Engine,
    owner: Owner,
    run: Option<RunId>,
    runtime: Handle,
}

impl CancelOnDrop {
    pub fn disarm(&mut self) {
        self.run = None;
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        let Some(run) = self.run else { return };
        let (engine, owner) = (self.engine.clone(), self.owner.clone());
        self.runtime.spawn(async move {
            if let Err(EngineError::Store(error)) = engine.cancel(&owner, run).await {
                tracing::warn!(%error, %run, "a run goes on although its caller has hung up");
            }
        });
    }
}

pub(super) async fn start(
    engine: &Engine,
    owner: &Owner,
    request: RunRequest,
    headers: &HeaderMap,
) -> Result<(Reader, CancelOnDrop), Problem> {
    let is_retry = headers.get(ATTEMPT_HEADER).map(|number| number != "0");
    let mut guard =
        CancelOnDrop { engine: engine.clone(), owner: owner.clone(), run: None, runtime: Handle::current() };
    // A task of its own, so that a caller who hangs up while the run is being stored still cancels it.
    let starting = async move {
        let reader = match is_retry {
            Some(is_retry) => for_sdk(&guard.engine, &guard.owner, request, is_retry).await?,
            None => guard.engine.start(&guard.owner, request).await?,
        };
        guard.run = Some(reader.run_id());
        Ok((reader, guard))
    };
    tokio::spawn(starting.in_current_span()).await.unwrap_or_else(|_| Err(Problem::internal()))
}

/// After a timeout or a lost connection no reply could forbid the retry, so it is matched to the attempt before it.
/// Each attempt is stored under a digest of the request followed by the time, which keeps equal requests apart.
async fn for_sdk(engine: &Engine, owner: &Owner, request: RunRequest, is_retry: bool) -> Result<Reader, Problem> {
    let digest = Sha256::digest(serde_json::to_vec(&request).expect("a request is JSON"));
    let digest: String = digest[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let key = |time: Uuid| format!("{digest}{}", time.simple());
    let since =
        Builder::from_unix_timestamp_millis((Timestamp::now() - RETRY_WINDOW).as_millisecond() as u64, &[0; 10]);

    if is_retry && let Some(run) = engine.last_run_by_key(owner, key(since.into_uuid())..key(Uuid::max())).await? {
        let reader = engine.read(owner, Cursor::start_of(run)).await?;
        let earlier = reader.run();
        if !earlier.status.is_final() {
            return Ok(reader);
        }
        if !earlier.tool_calls.is_empty() {
            let detail = format!(
                "An earlier attempt at this request has already used tools, so it is not retried. \
                 See /api/runs/{run}, or send the request anew."
            );
            return Err(Problem::new(StatusCode::CONFLICT, "already_attempted", detail).of_run(run));
        }
    }
    Ok(engine.start_once(owner, request, &key(Uuid::now_v7())).await?)
}
