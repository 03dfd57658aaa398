//! What becomes of the bytes that a service sends: text for the model, or else a file.

use super::Output;
use crate::{convert::Media, domain::Artifact};

impl From<Media> for Output {
    fn from(media: Media) -> Self {
        let described = media.describe();
        match media.text() {
            Some(text) if media.cut => format!("[Only the start of this reply was read: {described}.]\n{text}").into(),
            Some(text) => text.into(),
            None if media.cut || media.encoded || media.bytes.is_empty() => {
                format!("[{described}: not text, so it can't be shown]").into()
            }
            None => {
                let artifacts = vec![Artifact { media_type: media.media_type, bytes: media.bytes }];
                Output { artifacts, ..format!("[{described}]").into() }
            }
        }
    }
}
