//! A collection's documents. A file is stored as it comes, with a job that reads it on whichever process is free.

use sha2::{Digest, Sha256};

use super::passages::HAS_NO_VECTOR;
use crate::{
    domain::{CollectionKey, Job, Owner},
    store::{
        Store,
        db::{Result, Session, sql},
        jobs,
    },
};

/// A document's file, or why it cannot be had.
pub struct DocumentFile {
    pub digest: String,
    media_type: String,
    bytes: Result<Vec<u8>, String>,
}

impl DocumentFile {
    pub fn new(media_type: &str, bytes: Result<Vec<u8>, String>) -> Self {
        let content = bytes.as_deref().unwrap_or_else(|error| error.as_bytes());
        let digest = hex::encode(Sha256::new().chain_update(media_type).chain_update(content).finalize());
        Self { digest, media_type: media_type.into(), bytes }
    }
}

/// Writes that name it change nothing once the document has been replaced.
#[derive(sqlx::FromRow)]
pub struct DocumentVersion {
    pub id: i64,
    pub collection: CollectionKey,
    pub(super) digest: String,
}

/// One that is being removed has an empty file.
#[derive(sqlx::FromRow)]
pub struct UnreadDocument {
    #[sqlx(flatten)]
    pub version: DocumentVersion,
    pub source: String,
    pub error: Option<String>,
    pub media_type: String,
    pub bytes: Vec<u8>,
}

#[derive(sqlx::FromRow)]
pub struct DocumentStatus {
    pub source: String,
    pub error: Option<String>,
    pub has_passages: bool,
    pub is_unread: bool,
    pub is_unembedded: bool,
}

const UNREAD_COLUMNS: &str = "id, collection, digest, source, error, media_type, bytes";

impl Store {
    /// Adds or replaces a document. If the file is the same as before, it is not read again.
    pub async fn put_document(
        &self,
        collection: CollectionKey,
        source: &str,
        file: &DocumentFile,
        from_folder: bool,
    ) -> Result<()> {
        let put = sql("INSERT INTO documents AS d (collection, source, from_folder, digest, error, media_type, bytes)
                       VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (collection, source) DO UPDATE SET
                           from_folder = $3, digest = $4, error = $5, media_type = $6, bytes = $7
                       WHERE d.digest <> $4 OR d.from_folder <> $3");
        let put = put.bind(collection).bind(source).bind(from_folder).bind(&*file.digest);
        let put = put.bind(file.bytes.as_ref().err().map(String::as_str)).bind(&*file.media_type);
        let mut tx = self.begin().await?;
        if put.bind(file.bytes.as_deref().unwrap_or_default()).run(&mut tx).await? > 0 {
            jobs::enqueue(&mut tx, &Owner::Local, None, &Job::ReadDocuments(collection)).await?;
        }
        tx.commit().await
    }

    /// Empties the document's file. Reading that removes its passages, and then the document.
    pub async fn withdraw_document(&self, collection: CollectionKey, source: &str) -> Result<Option<UnreadDocument>> {
        let withdraw = sql(format!(
            "UPDATE documents SET digest = '', error = NULL, bytes = $3 WHERE collection = $1 AND source = $2
             RETURNING {UNREAD_COLUMNS}"
        ));
        let mut tx = self.begin().await?;
        let withdrawn = withdraw.bind(collection).bind(source).bind(&b""[..]).optional(&mut tx).await?;
        jobs::enqueue(&mut tx, &Owner::Local, None, &Job::ReadDocuments(collection)).await?;
        tx.commit().await.map(|()| withdrawn)
    }

    /// The source and the digest of each document that came from a folder.
    pub async fn folder_documents(&self, collection: CollectionKey) -> Result<Vec<(String, String)>> {
        let list = sql("SELECT source, digest FROM documents WHERE collection = $1 AND from_folder = 1");
        list.bind(collection).all(&mut self.read().await?).await
    }

    /// In the order of their sources. Without a `model`, none is waiting for vectors.
    pub async fn documents(&self, collection: CollectionKey, model: Option<&str>) -> Result<Vec<DocumentStatus>> {
        let passages = "SELECT 1 FROM document_passages p WHERE document = d.id";
        let list = sql(format!(
            "SELECT source, error, EXISTS ({passages}) AS has_passages, bytes IS NOT NULL AS is_unread,
                 $2 IS NOT NULL AND ({passages} AND {HAS_NO_VECTOR} LIMIT 1) IS NOT NULL AS is_unembedded
             FROM documents d WHERE collection = $1 ORDER BY source"
        ));
        list.bind(collection).bind(model).all(&mut self.read().await?).await
    }

    pub async fn has_unread_documents(&self, collection: CollectionKey) -> Result<bool> {
        let find = sql("SELECT id FROM documents WHERE collection = $1 AND bytes IS NOT NULL LIMIT 1");
        Ok(find.bind(collection).optional::<()>(&mut self.read().await?).await?.is_some())
    }

    pub async fn next_unread_document(&self, collection: CollectionKey, after: i64) -> Result<Option<UnreadDocument>> {
        let find = sql(format!(
            "SELECT {UNREAD_COLUMNS} FROM documents
             WHERE collection = $1 AND bytes IS NOT NULL AND id > $2 ORDER BY id LIMIT 1"
        ));
        find.bind(collection).bind(after).optional(&mut self.read().await?).await
    }

    /// Drops the file, now that its passages are stored or `error` says what could not be read.
    pub async fn finish_document(
        &self,
        document: &DocumentVersion,
        error: Option<&str>,
        then: Option<Job>,
    ) -> Result<()> {
        let mut tx = self.begin_in_collection(document.collection).await?;
        let finish = match &*document.digest {
            "" => sql("DELETE FROM documents WHERE id = $1 AND digest = ''").bind(document.id),
            digest => {
                let finish = sql("UPDATE documents SET bytes = NULL, error = $3 WHERE id = $1 AND digest = $2");
                finish.bind(document.id).bind(digest).bind(error)
            }
        };
        finish.run(&mut tx).await?;
        if let Some(job) = then {
            jobs::enqueue(&mut tx, &Owner::Local, None, &job).await?;
        }
        tx.commit().await
    }
}

impl DocumentVersion {
    pub fn is_withdrawn(&self) -> bool {
        self.digest.is_empty()
    }

    /// Keeps the document from being replaced until the transaction ends. False if it has been already.
    pub(super) async fn hold(&self, tx: &mut Session) -> Result<bool> {
        let hold = format!("SELECT id FROM documents WHERE id = $1 AND digest = $2 {}", tx.dialect("", "FOR SHARE"));
        Ok(sql(hold).bind(self.id).bind(&*self.digest).optional::<()>(tx).await?.is_some())
    }
}
