//! Storing, listing, reading and erasing an owner's files.

use futures_util::stream::BoxStream;
use tokio::io::AsyncRead;

use crate::{
    config::FileLimits,
    domain::{FileId, Owner, RunId, StoredFile},
    store::{Conversation, FileError, NewFile, Page, Store},
};

type Result<T> = std::result::Result<T, FileError>;

#[derive(Clone)]
pub struct Files {
    pub(super) store: Store,
}

impl Files {
    pub fn limits(&self) -> FileLimits {
        self.store.file_limits()
    }

    /// Streams the bytes in. A run takes the file up by having its reference in its request.
    pub async fn save(&self, owner: &Owner, new: NewFile<'_>, bytes: impl AsyncRead + Unpin) -> Result<StoredFile> {
        self.store.save_file(owner, new, bytes).await
    }

    /// For bytes that are in memory already.
    pub async fn save_bytes(&self, owner: &Owner, new: NewFile<'_>, bytes: &[u8]) -> Result<StoredFile> {
        self.store.save_bytes(owner, new, bytes).await
    }

    pub async fn get(&self, owner: &Owner, id: FileId) -> Result<StoredFile> {
        self.store.file(owner, id).await?.ok_or(FileError::NotFound)
    }

    /// For a caller who has proved a right to this file in another way.
    pub async fn get_of_any_owner(&self, id: FileId) -> Result<StoredFile> {
        self.store.file_of_any_owner(id).await?.ok_or(FileError::NotFound)
    }

    /// A file that one of the run's tools made.
    pub async fn artifact(&self, owner: &Owner, run: RunId, id: FileId) -> Result<Option<StoredFile>> {
        Ok(self.store.artifact(owner, run, id).await?)
    }

    /// Newest first.
    pub async fn list(
        &self,
        owner: &Owner,
        within: Option<&Conversation>,
        before: Option<FileId>,
        limit: usize,
    ) -> Result<Page<StoredFile, FileId>> {
        Ok(self.store.files(owner, within.map(|conversation| conversation.key), before, limit).await?)
    }

    /// The bytes, a piece at a time.
    pub fn read(&self, file: &StoredFile) -> BoxStream<'static, Result<Vec<u8>>> {
        self.store.read_file(file)
    }

    /// Erases it from every conversation that has it.
    pub async fn erase(&self, owner: &Owner, id: FileId) -> Result<()> {
        self.store.erase_file(owner, id).await?.then_some(()).ok_or(FileError::NotFound)
    }
}
