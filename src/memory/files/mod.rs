//! A conversation's files as a model gets them: their text, their pictures, and the list in the prompt.

mod list;
mod preview;

use futures_util::TryStreamExt;
pub use list::list;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    convert::{self, ConvertError, Document, Media, Picture, starts_document},
    domain::{FileId, Owner, StoredFile},
    store::{FileError, Store},
};

const PICTURE_HINT: &str = ". It is not shown: a picture must be PNG, JPEG, GIF or WebP";
const LARGE_FILE_BYTES: u64 = 1 << 20;
/// A file is in memory while it is converted, so only a few large ones are at once.
static LARGE_DOCUMENTS: Semaphore = Semaphore::const_new(2);
/// Apart from documents, so that no picture waits for a slow one.
static LARGE_PICTURES: Semaphore = Semaphore::const_new(2);

/// Also says whether that is all of it. A document or a web page is read whole, and text only until `text_bytes` are loaded.
pub async fn read_text(store: &Store, file: &StoredFile, text_bytes: usize) -> Result<(Document, bool), ConvertError> {
    let (name, media_type) = (&*file.reference.name, &*file.reference.media_type);
    let _turn = turn_for(file, &LARGE_DOCUMENTS).await;
    // A page's words may follow megabytes of scripts and pictures.
    let is_html = convert::is_html_name(name);
    let bytes = load(store, file, |start| is_html || start.len() < text_bytes || starts_document(start)).await?;
    let cut = (bytes.len() as u64) < file.bytes;
    // The stored type comes from the name, which would make a TypeScript file a video.
    match convert::to_text(name, Media { cut, ..Media::new("", bytes) }).await {
        Err(ConvertError::NotText(_)) => {
            let hint = if media_type.starts_with("image/") { PICTURE_HINT } else { "" };
            Err(ConvertError::NotText(format!("{media_type}, {} bytes{hint}", file.bytes)))
        }
        converted => Ok((converted?, !cut)),
    }
}

/// The error is a sentence for the model.
pub async fn read_picture(store: &Store, owner: &Owner, id: FileId) -> Result<Picture, String> {
    let file = store.file(owner, id).await.map_err(|error| unavailable(error.into()).to_string())?;
    let file = file.ok_or("It has been erased.")?;
    let _turn = turn_for(&file, &LARGE_PICTURES).await;
    let converted = async { convert::to_picture(&load(store, &file, |_| true).await?).await };
    converted.await.map_err(|error| error.to_string())
}

async fn turn_for(file: &StoredFile, turns: &'static Semaphore) -> Option<SemaphorePermit<'static>> {
    if file.bytes > LARGE_FILE_BYTES { turns.acquire().await.ok() } else { None }
}

async fn load(store: &Store, file: &StoredFile, wants_more: impl Fn(&[u8]) -> bool) -> Result<Vec<u8>, ConvertError> {
    let (mut pieces, mut bytes) = (store.read_file(file), Vec::new());
    while wants_more(&bytes)
        && let Some(piece) = pieces.try_next().await.map_err(unavailable)?
    {
        bytes.extend(piece);
    }
    Ok(bytes)
}

fn unavailable(error: FileError) -> ConvertError {
    tracing::warn!(%error, "a file could not be loaded");
    ConvertError::Unavailable("the file could not be loaded".into())
}
