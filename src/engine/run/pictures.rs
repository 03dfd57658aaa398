//! Loads the pictures that a run's prompts refer to, each once.

use std::collections::HashMap;

use tokio::sync::Mutex;

use crate::{
    convert::Picture,
    domain::{FileId, Owner},
    llm::{Prompt, PromptPicture},
    memory::files::read_picture,
    store::Store,
};

#[derive(Default)]
pub(super) struct PictureCache(Mutex<HashMap<FileId, Result<Picture, String>>>);

impl PictureCache {
    pub async fn fill(&self, prompt: &mut Prompt, store: &Store, owner: &Owner) {
        for (file, is_required) in prompt.wanted_pictures() {
            let mut loaded = self.0.lock().await;
            let content = match loaded.get(&file) {
                Some(content) => content.clone(),
                // Boxed, since few runs have pictures.
                None => Box::pin(read_picture(store, owner, file)).await,
            };
            loaded.insert(file, content.clone());
            prompt.pictures.push(PromptPicture { file, content, is_required });
        }
    }
}
