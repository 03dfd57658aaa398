//! Which of a prompt's pictures a model is shown.

use super::{Message, Passages, Prompt};
use crate::{
    convert::Picture,
    domain::{FileId, FileRef},
};

/// About what providers count for one.
pub const PICTURE_TOKENS: usize = 800;
/// Of the question's own. More would not fit in the 20 MB that providers take.
const MAX_PICTURES: usize = 20;
/// Earlier pictures are sent again while they are in one of this many of the user's latest messages.
const RECENT_MESSAGES: usize = 3;
const MAX_EARLIER_PICTURES: usize = 3;

#[derive(Debug, Clone)]
pub struct PromptPicture {
    pub file: FileId,
    /// Or why it cannot be shown, as a sentence.
    pub content: Result<Picture, String>,
    /// Whether it came with the question, so that only a model that sees it may answer.
    pub is_required: bool,
}

impl Prompt {
    /// What to load into `pictures`, the most important first, each with whether it is required.
    pub fn wanted_pictures(&self) -> Vec<(FileId, bool)> {
        let mut wanted: Vec<(FileId, bool)> = Vec::new();
        let mut add = |files: &mut dyn Iterator<Item = &FileRef>, is_required, most| {
            for file in files.filter(|file| file.is_picture()) {
                if wanted.len() < most && wanted.iter().all(|(id, _)| *id != file.file_id) {
                    wanted.push((file.file_id, is_required));
                }
            }
        };
        add(&mut self.turn.iter().flat_map(Message::attachments), true, MAX_PICTURES);
        add(&mut self.files.iter().flat_map(Passages::files).take(MAX_EARLIER_PICTURES), false, MAX_PICTURES);
        let recent = self.history.iter().rev().filter(|it| matches!(it, Message::User(_))).take(RECENT_MESSAGES);
        add(&mut recent.flat_map(Message::attachments), false, MAX_EARLIER_PICTURES);
        wanted
    }

    /// The pictures that could be loaded.
    pub(in crate::llm) fn visible_pictures(&self) -> impl Iterator<Item = (FileId, &Picture)> {
        self.pictures.iter().filter_map(|picture| Some((picture.file, picture.content.as_ref().ok()?)))
    }

    pub(in crate::llm) fn required_pictures(&self) -> usize {
        self.pictures.iter().filter(|picture| picture.is_required && picture.content.is_ok()).count()
    }

    /// The picture, if a model that takes `limit` of them is shown it, or else why not.
    pub(in crate::llm) fn picture(&self, file: FileId, limit: usize) -> Result<&Picture, &str> {
        let Some(loaded) = self.pictures.iter().find(|picture| picture.file == file) else {
            return Err("Only a few recent pictures are sent.");
        };
        let picture = loaded.content.as_ref().map_err(String::as_str)?;
        let is_shown = self.visible_pictures().take(limit).any(|(id, _)| id == file);
        if is_shown { Ok(picture) } else { Err("This model cannot see it.") }
    }
}
