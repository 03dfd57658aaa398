//! The start of a file's text. It is stored, so that a document is not converted again for each run.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::read_text;
use crate::{
    convert::ConvertError,
    domain::{FileId, StoredFile, headline},
    store::{Store, StoreError},
};

pub(super) const MAX_PREVIEW_BYTES: usize = 32_000;
const MAX_HEADINGS_CHARS: usize = 300;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Preview {
    Text {
        start: String,
        is_whole: bool,
        /// Of the whole text. Each sheet of a workbook has one.
        headings: String,
    },
    /// Why there is no text, as a sentence.
    Unreadable(String),
}

/// One that is not ready within `patience` is left out, and is stored for a later run when it is.
pub(super) async fn previews(
    store: &Store,
    files: &[&StoredFile],
    patience: Duration,
) -> Result<HashMap<FileId, Preview>, StoreError> {
    let id = |file: &StoredFile| file.reference.file_id;
    let stored = store.previews(files.iter().map(|file| id(file))).await?.into_iter();
    let mut previews: HashMap<_, _> =
        stored.filter_map(|(id, json)| Some((id, serde_json::from_str(&json).ok()?))).collect();
    let missing = files.iter().filter(|file| !previews.contains_key(&id(file)));
    let mut missing: Vec<_> = missing.map(|&file| file.clone()).collect();
    // One at a time, so that a run leaves a converter free for others. Those that are likely to be quick go first.
    missing.sort_by_key(|file| (!file.reference.media_type.starts_with("text/"), file.bytes));
    let (store, (sender, mut made)) = (store.clone(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        for file in missing {
            sender.send((file.reference.file_id, make(&store, &file).await)).ok();
        }
    });
    let deadline = Instant::now() + patience;
    while let Ok(Some((id, preview))) = timeout_at(deadline, made.recv()).await {
        previews.insert(id, preview);
    }
    Ok(previews)
}

async fn make(store: &Store, file: &StoredFile) -> Preview {
    let preview = match read_text(store, file, 4 * MAX_PREVIEW_BYTES).await {
        Ok((document, is_whole)) => {
            let text = document.text();
            let headings = text.lines().filter(|line| line.starts_with('#')).take(MAX_HEADINGS_CHARS);
            Preview::Text {
                start: text[..text.floor_char_boundary(MAX_PREVIEW_BYTES)].trim_end().into(),
                is_whole: is_whole && text.len() <= MAX_PREVIEW_BYTES,
                headings: headline(&headings.collect::<Vec<_>>().join(" "), MAX_HEADINGS_CHARS),
            }
        }
        Err(error @ ConvertError::Unavailable(_)) => return Preview::Unreadable(error.to_string()),
        Err(error) => Preview::Unreadable(error.to_string()),
    };
    let json = serde_json::to_string(&preview).expect("a preview is plain data");
    if let Err(error) = store.save_preview(file.reference.file_id, &json).await {
        tracing::warn!(%error, "a file's preview was not stored");
    }
    preview
}
