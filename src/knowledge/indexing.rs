//! The jobs that read and embed documents. Each step is committed, so after a crash or an edit only what is missing is done.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::Ordering::Relaxed,
};

use anyhow::anyhow;

use super::{Collection, Knowledge, off_runtime, passages, search};
use crate::{
    convert::{self, ConvertError, Media},
    domain::{CollectionKey, Job},
    llm::Embedder,
    store::{DocumentPassage, NewPassage, Result, Store, UnreadDocument},
};

/// What one transaction adds or removes.
const PASSAGES_AT_ONCE: usize = 128;
const NO_TEXT: &str = "It has no text.";

impl Knowledge {
    /// Turns the collection's unread files into passages.
    pub async fn read(&self, store: &Store, collection: CollectionKey) -> anyhow::Result<()> {
        let (mut after, mut outcome) = (0, Ok(()));
        while let Some(mut document) = store.next_unread_document(collection, after).await? {
            after = document.version.id;
            let passages = match passages_of(&mut document).await {
                Ok(passages) => passages,
                // The file is not at fault, so it stays unread. It must not hold up the others.
                Err(error @ ConvertError::Unavailable(_)) => {
                    outcome = Err(anyhow!(error));
                    continue;
                }
                Err(error) => {
                    document.error = Some(error.to_string());
                    Vec::new()
                }
            };
            if let Some(error) = &document.error {
                tracing::warn!(source = document.source, error, "a document cannot be read, or only in part");
            }
            let embed = self.with_key(collection).and_then(Collection::model).map(|_| Job::EmbedDocuments(collection));
            set_passages(store, &document, passages, embed).await?;
        }
        outcome
    }

    /// For a command, which may be the only process there is and cannot wait for a job.
    pub async fn read_now(&self) -> anyhow::Result<()> {
        for collection in &self.collections {
            collection.adopt_settings().await?;
            self.read(&collection.store, collection.key).await?;
        }
        Ok(())
    }

    /// Gives each of the collection's passages a vector of this process's model. It stops once these settings have been
    /// replaced, and the new ones ask for the rest.
    pub async fn embed(&self, collection: CollectionKey, is_current: impl Fn() -> bool) -> anyhow::Result<()> {
        let Some(collection @ Collection { store, key, embedder: Some(embedder), .. }) = self.with_key(collection)
        else {
            return Ok(());
        };
        let done = &collection.embedded_up_to;
        while let batch = store.unembedded_passages(*key, &embedder.name, done.load(Relaxed), Embedder::BATCH).await?
            && let Some(last) = batch.last()
            && is_current()
        {
            let texts: Vec<_> = batch.iter().map(|it| format!("{}\n{}", it.passage.heading, it.passage.text)).collect();
            let vectors = embedder.embed_texts(None, &texts.iter().map(|text| text.trim()).collect::<Vec<_>>()).await?;
            // This model's other vectors may have been removed meanwhile.
            if !is_current() {
                return Ok(());
            }
            store
                .save_vectors(*key, &embedder.name, &batch.iter().map(|it| it.id).zip(vectors).collect::<Vec<_>>())
                .await?;
            done.store(last.id, Relaxed);
        }
        Ok(collection.load_vectors().await?)
    }

    fn with_key(&self, key: CollectionKey) -> Option<&Collection> {
        self.collections.iter().find(|collection| collection.key == key).map(|collection| &**collection)
    }
}

async fn passages_of(document: &mut UnreadDocument) -> Result<Vec<DocumentPassage>, ConvertError> {
    if document.version.is_withdrawn() || document.error.is_some() {
        return Ok(Vec::new());
    }
    let (source, bytes) = (document.source.clone(), std::mem::take(&mut document.bytes));
    let mut media = Media::new(&document.media_type, bytes);
    // Clients send any string as plain text, so the extension decides. The charset still counts.
    if media.media_type == "text/plain" {
        media.media_type.clear();
    }
    let text = convert::to_text(&source, media).await?;
    let caveat = text.caveat.clone();
    let passages = off_runtime(move || passages::of(&source, &text)).await;
    document.error = caveat.or_else(|| passages.is_empty().then(|| NO_TEXT.into()));
    Ok(passages)
}

/// Makes these the document's passages. One that it has already stays, with its vector.
pub(super) async fn set_passages(
    store: &Store,
    UnreadDocument { version, source, error, .. }: &UnreadDocument,
    mut passages: Vec<DocumentPassage>,
    then: Option<Job>,
) -> Result<()> {
    let mut gone: HashMap<_, _> = store.passage_digests(version).await?.into_iter().collect();
    let (gone, new): (Vec<_>, _) = off_runtime(move || {
        let mut seen = HashSet::new();
        passages
            .retain(|passage| Some(passage.digest()).is_some_and(|it| seen.insert(it) && gone.remove(&it).is_none()));
        (gone.into_values().collect(), passages)
    })
    .await;
    // The old go first, so that no search finds a statement beside its correction.
    for ids in gone.chunks(PASSAGES_AT_ONCE) {
        if !store.change_passages(version, ids, &[]).await? {
            return Ok(());
        }
    }
    for batch in new.chunks(PASSAGES_AT_ONCE) {
        let (batch, source) = (batch.to_vec(), source.clone());
        let with_terms = move |passage| NewPassage { terms: search::index_terms(&source, &passage), passage };
        let batch: Vec<_> = off_runtime(move || batch.into_iter().map(with_terms).collect()).await;
        if !store.change_passages(version, &[], &batch).await? {
            return Ok(());
        }
    }
    store.finish_document(version, error.as_deref(), then).await
}
