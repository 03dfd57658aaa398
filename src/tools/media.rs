//! What a model is shown of the bytes that a service sends: their text, or else what they are.

use super::Output;
use crate::{convert::Media, domain::Artifact};

/// Not SVG, which can hold scripts.
const PICTURE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Text as it is, a picture as an artifact, and anything else by type and size.
impl From<Media> for Output {
    fn from(media: Media) -> Self {
        if PICTURE_TYPES.contains(&&*media.media_type) && !media.cut && !media.encoded && !media.bytes.is_empty() {
            let artifacts = vec![Artifact { media_type: media.media_type, bytes: media.bytes }];
            return Output { artifacts, .."[a picture is attached for the user]".to_owned().into() };
        }
        media.text().unwrap_or_else(|| format!("[{}: not text, so it can't be shown]", media.describe())).into()
    }
}
