//! Reading `multipart/form-data` a part at a time, without holding a file in memory.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::{
    extract::Request,
    http::{HeaderMap, header},
};
use futures_util::{TryStreamExt, stream};
use tokio::{io::AsyncRead, sync::OwnedSemaphorePermit};
use tokio_util::io::StreamReader;

use super::{Problem, body::LimitedBody};
use crate::domain::headline;

/// About what a request holds while a piece of its file is being stored.
const BYTES_HELD: usize = 512 << 10;
/// The parser keeps all that it is given until it finds a boundary or the end of a part's headers.
const MAX_UNPARSED_BYTES: usize = 1 << 20;

pub(super) struct Form {
    pub announced_bytes: u64,
    parts: multer::Multipart<'static>,
    unparsed: Arc<AtomicUsize>,
    _memory: OwnedSemaphorePermit,
}

pub(super) struct FormPart {
    pub name: String,
    /// None if the part is not a file.
    pub file_name: Option<String>,
    pub media_type: String,
    /// Its errors hold a [`Problem`].
    pub bytes: Box<dyn AsyncRead + Send + Unpin>,
}

/// None unless the request is multipart.
pub(super) fn boundary(headers: &HeaderMap) -> Option<String> {
    multer::parse_boundary(headers.get(header::CONTENT_TYPE)?.to_str().ok()?).ok()
}

impl Form {
    pub fn new(request: Request, boundary: String) -> Result<Self, Problem> {
        let (body, unparsed) = (LimitedBody::of(request)?.with_files(), Arc::<AtomicUsize>::default());
        let (announced_bytes, _memory, count) = (body.announced_bytes(), body.reserve(BYTES_HELD)?, unparsed.clone());
        let chunks = stream::try_unfold((Box::pin(body.chunks()), count), async |(mut chunks, count)| {
            let chunk = chunks.try_next().await?;
            // The parser reads on for as long as the body is ready, and can miss the first boundary if the body's end
            // comes with it. So it is given one chunk at a time, and the end by itself.
            tokio::task::yield_now().await;
            if count.fetch_add(chunk.as_ref().map_or(0, |chunk| chunk.len()), Relaxed) > MAX_UNPARSED_BYTES {
                return Err(malformed("no part begins where one should"));
            }
            Ok(chunk.map(|chunk| (chunk, (chunks, count))))
        });
        Ok(Self { announced_bytes, parts: multer::Multipart::new(chunks, boundary), unparsed, _memory })
    }

    /// The part before must have been dropped.
    pub async fn next(&mut self) -> Result<Option<FormPart>, Problem> {
        let Some(field) = self.parts.next_field().await.map_err(explain)? else { return Ok(None) };
        let unparsed = self.unparsed.clone();
        unparsed.store(0, Relaxed);
        Ok(Some(FormPart {
            name: field.name().unwrap_or_default().into(),
            file_name: field.file_name().map(Into::into),
            media_type: field.content_type().map(ToString::to_string).unwrap_or_default(),
            bytes: Box::new(StreamReader::new(
                field.inspect_ok(move |_| unparsed.store(0, Relaxed)).map_err(|error| io::Error::other(explain(error))),
            )),
        }))
    }
}

fn explain(error: multer::Error) -> Problem {
    match error {
        multer::Error::StreamReadFailed(cause) => cause.downcast().map_or_else(malformed, |problem| *problem),
        other => malformed(other),
    }
}

fn malformed(cause: impl ToString) -> Problem {
    let cause = headline(&cause.to_string(), 200);
    Problem::malformed_body(format!("The body is not valid multipart/form-data: {cause}."))
}
