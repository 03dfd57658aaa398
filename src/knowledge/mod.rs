//! Collections of documents that agents answer from. Terms and scores are those of [`memory`](crate::memory)'s search.
//!
//! A document is stored as a file, by `folder` or through the API. Jobs then cut it into `passages` and embed those,
//! in `indexing`. A `search` goes by words as soon as the passages are there, and by meaning once `vectors` has theirs.

mod folder;
mod indexing;
mod passages;
mod search;
mod tables;
mod vectors;

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use folder::Folder;
use vectors::VectorCache;

use crate::{
    config::{Config, ConfigError},
    domain::{CollectionKey, Job, Owner, WorkerId},
    llm::Embedder,
    store::{DocumentFile, DocumentStatus, Result, Store, StoreError},
};

#[derive(Default)]
pub struct Knowledge {
    pub collections: Vec<Arc<Collection>>,
}

pub struct Collection {
    pub name: String,
    pub description: String,
    key: CollectionKey,
    store: Store,
    embedder: Option<Arc<Embedder>>,
    folder: Option<Folder>,
    vectors: VectorCache,
    /// The id of the passage after which embedding goes on, so that each new document does not cost a look at all the rest.
    embedded_up_to: AtomicI64,
}

impl Knowledge {
    /// Lists each folder, and reads nothing in it yet.
    pub async fn open(config: &Config, store: &Store) -> Result<Self, ConfigError> {
        let (mut collections, embedder) = (Vec::new(), Embedder::from_config(config, store)?);
        for (name, section) in &config.file.knowledge {
            let database_failed = |error: StoreError| ConfigError::setting("DATABASE_URL", error);
            let key = store.collection(name).await.map_err(database_failed)?;
            let mut folder = None;
            if let Some(path) = &section.path {
                match Folder::list(path.clone(), store.file_limits().max_file_bytes).await {
                    Ok(listed) => folder = Some(listed),
                    Err(error) => {
                        let mistake = config
                            .file
                            .mistake(&["knowledge", name, "path"], format!("not a folder that can be read ({error})"));
                        // If the folder has been read before, it is missing only here and now.
                        if store.folder_documents(key).await.map_err(database_failed)?.is_empty() {
                            return Err(mistake);
                        }
                        tracing::warn!("{mistake}; the documents that are stored stay as they are");
                    }
                }
            }
            let (name, description) = (name.clone(), section.description.clone());
            let (store, embedder, vectors) = (store.clone(), embedder.clone(), VectorCache::default());
            collections.push(Arc::new(Collection {
                name,
                description,
                key,
                store,
                embedder,
                folder,
                vectors,
                embedded_up_to: 0.into(),
            }));
        }
        Ok(Self { collections })
    }
}

pub fn tool_name(collection: &str) -> String {
    format!("search_{collection}")
}

impl Collection {
    pub fn tool_name(&self) -> String {
        tool_name(&self.name)
    }

    /// Every stored document, and how many files of the folder have yet to be compared with them.
    pub async fn documents(&self) -> Result<(Vec<DocumentStatus>, usize)> {
        // Counted first, or a file could be stored unseen between the two.
        let unchecked = self.unchecked_files();
        Ok((self.store.documents(self.key, self.model()).await?, unchecked))
    }

    /// Whether a search may miss a document, even by its words.
    pub async fn is_being_read(&self) -> Result<bool> {
        Ok(self.unchecked_files() > 0 || self.store.has_unread_documents(self.key).await?)
    }

    pub fn max_file_bytes(&self) -> u64 {
        self.store.file_limits().max_file_bytes
    }

    pub async fn put(&self, source: &str, media_type: &str, bytes: Vec<u8>) -> Result<()> {
        let media_type = media_type.to_owned();
        let file = off_runtime(move || DocumentFile::new(&media_type, Ok(bytes))).await;
        self.store.put_document(self.key, source, &file, false).await
    }

    /// Returns whether there was such a document. No search finds it afterwards.
    pub async fn remove(&self, source: &str) -> Result<bool> {
        let Some(document) = self.store.withdraw_document(self.key, source).await? else { return Ok(false) };
        indexing::set_passages(&self.store, &document, Vec::new(), None).await.map(|()| true)
    }

    /// What is done once for each start or reload, and never in answer to another process. So replicas that differ in
    /// their folders or their models cannot undo each other's work without end.
    pub async fn adopt_settings(&self) -> Result<()> {
        if let Some(folder) = &self.folder {
            folder.store_changes(&self.store, self.key).await?;
        }
        match self.model() {
            Some(model) => self.store.keep_only_vectors_of(self.key, model).await,
            None => Ok(()),
        }
    }

    /// Asks for the work that is left, as after a change of model or an outage that outlasted a job's retries.
    pub async fn request_indexing(&self, worker: WorkerId) -> Result<()> {
        let mut due = Vec::new();
        due.extend(self.store.has_unread_documents(self.key).await?.then_some(Job::ReadDocuments(self.key)));
        if let Some(model) = self.model()
            && let Some(first) = self.store.unembedded_passages(self.key, model, 0, 1).await?.pop()
        {
            self.embedded_up_to.store(first.id - 1, Relaxed);
            due.push(Job::EmbedDocuments(self.key));
        }
        if due.is_empty() { Ok(()) } else { self.store.request_jobs(&Owner::Local, Some(worker), &due).await }
    }

    fn unchecked_files(&self) -> usize {
        self.folder.as_ref().map_or(0, Folder::unchecked)
    }

    fn model(&self) -> Option<&str> {
        self.embedder.as_ref().map(|embedder| &*embedder.name)
    }
}

/// Runs work that would keep a thread from other runs for too long.
async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
