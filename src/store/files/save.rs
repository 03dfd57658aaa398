//! Storing a file's bytes as they arrive, within the limits on its size and on its owner's storage.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    runtime::Handle,
    time::Instant,
};

use super::{EXISTS, FileError};
use crate::{
    config::FileLimits,
    domain::{FileId, FileRef, Owner, StoredFile},
    store::{
        Store,
        db::{Session, now_ms, owner_key, sql, timestamp, to_json},
    },
};

const PIECE_BYTES: usize = 256 << 10;
/// What a smaller file counts as, so that an owner's limit also bounds how many there are.
const LEAST_BYTES: u64 = 4096;
const DEFAULT_OWNER_BYTES: u64 = 1 << 30;
/// How long a file that nobody can see is kept for the commit that would attach it.
const HIDDEN_LIFETIME: Duration = Duration::from_secs(3600);

/// A file as its sender describes it. The name and the media type may be empty.
#[derive(Clone, Copy)]
pub struct NewFile<'a> {
    name: &'a str,
    media_type: &'a str,
    source: Source,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Upload,
    Attachment,
    Artifact,
    Import(FileId),
}

impl<'a> NewFile<'a> {
    /// Sent by itself. It is listed from then on, and waits for a run to use it.
    pub fn upload(name: &'a str, media_type: &'a str) -> Self {
        Self { name, media_type, source: Source::Upload }
    }

    /// Sent with a message. Sending it again gives the same file, so a repeated request equals the first.
    pub fn attachment(name: &'a str, media_type: &'a str) -> Self {
        Self { name, media_type, source: Source::Attachment }
    }

    /// Made by a tool.
    pub fn artifact(name: &'a str, media_type: &'a str) -> Self {
        Self { name, media_type, source: Source::Artifact }
    }

    /// From an archive. Importing it again gives the same file. The operator is not held to the limits.
    pub fn imported(exported: &'a FileRef) -> Self {
        Self { name: &exported.name, media_type: &exported.media_type, source: Source::Import(exported.file_id) }
    }

    /// The start of the digest by which the same file is known again, if it is to be.
    fn hasher(&self, owner: &Owner) -> Option<Sha256> {
        let exported = match self.source {
            Source::Attachment => None,
            Source::Import(id) => Some(id),
            Source::Upload | Source::Artifact => return None,
        };
        Some(Sha256::new_with_prefix(to_json(&(owner, self.name, self.media_type, exported))))
    }
}

impl Store {
    pub fn file_limits(&self) -> FileLimits {
        self.file_limits
    }

    /// Stores the file whole or not at all, and holds only one piece of it at a time.
    pub async fn save_file(
        &self,
        owner: &Owner,
        new: NewFile<'_>,
        mut bytes: impl AsyncRead + Unpin,
    ) -> Result<StoredFile, FileError> {
        let mut draft = FileDraft { store: self, id: FileId::now_v7(), has_rows: false };
        let saved = draft.write(owner, new, &mut bytes).await;
        if draft.has_rows && !saved.as_ref().is_ok_and(|file| file.reference.file_id == draft.id) {
            // If this fails too, the file expires.
            self.discard_file(draft.id).await.ok();
        }
        draft.has_rows = false;
        saved
    }

    /// As [`save_file`](Self::save_file), but writes nothing for an attachment that is stored already.
    pub async fn save_bytes(&self, owner: &Owner, new: NewFile<'_>, bytes: &[u8]) -> Result<StoredFile, FileError> {
        let mut hasher = new.hasher(owner);
        for piece in bytes.chunks(PIECE_BYTES) {
            hasher.iter_mut().for_each(|hasher| hasher.update(piece));
            tokio::task::yield_now().await;
        }
        match self.same_file(owner, hasher.map(finish).as_deref()).await? {
            Some(same) => Ok(same),
            None => self.save_file(owner, new, bytes).await,
        }
    }

    /// One that is about to expire does not count, since it may be gone before it is attached.
    async fn same_file(&self, owner: &Owner, digest: Option<&str>) -> Result<Option<StoredFile>, FileError> {
        let Some(digest) = digest else { return Ok(None) };
        let find = sql("SELECT id FROM files WHERE digest = $1 AND (uses > 0 OR expires_at > $2) ORDER BY id LIMIT 1");
        let find = find.bind(digest).bind(after(HIDDEN_LIFETIME / 2));
        let Some((id,)) = find.optional(&mut self.read().await?).await? else { return Ok(None) };
        Ok(self.file(owner, id).await?)
    }

    async fn check_storage(&self, tx: &mut Session, owner: &Owner) -> Result<(), FileError> {
        let default = if *owner == Owner::Local { 0 } else { DEFAULT_OWNER_BYTES };
        let limit @ 1.. = self.file_limits.owner_bytes.unwrap_or(default) else { return Ok(()) };
        let sum = sql(format!(
            "SELECT CAST(sum({}(f.bytes, {LEAST_BYTES})) AS BIGINT) FROM files f WHERE f.owner = $1 AND {EXISTS}",
            tx.dialect("max", "greatest")
        ));
        let (used,): (i64,) = sum.bind(owner_key(owner)).one(tx).await?;
        if used as u64 > limit { Err(FileError::StorageFull { mib: limit >> 20 }) } else { Ok(()) }
    }
}

/// A file that is being written. If its sender hangs up, dropping it frees the owner's storage.
struct FileDraft<'a> {
    store: &'a Store,
    id: FileId,
    has_rows: bool,
}

impl FileDraft<'_> {
    async fn write(
        &mut self,
        owner: &Owner,
        new: NewFile<'_>,
        bytes: &mut (impl AsyncRead + Unpin),
    ) -> Result<StoredFile, FileError> {
        let (store, FileLimits { max_file_bytes, upload_lifetime, .. }) = (self.store, self.store.file_limits);
        let (is_limited, mut hasher) = (!matches!(new.source, Source::Import(_)), new.hasher(owner));
        let mut piece = read_piece(bytes).await?;
        let reference = FileRef::describe(self.id, new.name, new.media_type, &piece);
        let (created_at, mut start) = (now_ms(), 0);
        loop {
            let (end, is_last) = (start + piece.len(), piece.len() < PIECE_BYTES);
            if is_limited && end as u64 > max_file_bytes {
                return Err(FileError::TooLarge { mib: max_file_bytes >> 20 });
            }
            hasher.iter_mut().for_each(|hasher| hasher.update(&piece));
            let digest = hasher.take_if(|_| is_last).map(finish);
            if let Some(same) = store.same_file(owner, digest.as_deref()).await? {
                return Ok(same);
            }

            let (mut tx, began) = (store.begin().await?, Instant::now());
            if start == 0 {
                let create = sql("INSERT INTO files (id, owner, name, media_type, bytes, created_at, expires_at)
                                  VALUES ($1, $2, $3, $4, 0, $5, $5)");
                let create = create.bind(self.id).bind(owner_key(owner)).bind(&*reference.name);
                create.bind(&*reference.media_type).bind(created_at).run(&mut tx).await?;
            }
            let is_upload = is_last && new.source == Source::Upload;
            let grow = sql("UPDATE files SET bytes = $2, expires_at = $3, is_upload = $4, digest = $5
                            WHERE id = $1 AND expires_at > 0");
            let grow =
                grow.bind(self.id).bind(end).bind(after(if is_upload { upload_lifetime } else { HIDDEN_LIFETIME }));
            // Its owner has been erased meanwhile.
            if grow.bind(is_upload).bind(digest.as_deref()).run(&mut tx).await? == 0 {
                return Err(FileError::NotFound);
            }
            if is_limited {
                store.check_storage(&mut tx, owner).await?;
            }
            let add = sql("INSERT INTO file_pieces (file, start, data) VALUES ($1, $2, $3)");
            add.bind(self.id).bind(start).bind(&*piece).run(&mut tx).await?;
            self.has_rows = true;
            if is_last {
                tx.commit().await?;
                return Ok(StoredFile { reference, bytes: end as u64, created_at: timestamp(created_at) });
            }
            tx.commit_and_give_way(began).await?;
            (piece, start) = (read_piece(bytes).await?, end);
        }
    }
}

impl Drop for FileDraft<'_> {
    fn drop(&mut self) {
        if let Some(runtime) = Handle::try_current().ok().filter(|_| self.has_rows) {
            let (store, id) = (self.store.clone(), self.id);
            runtime.spawn(async move { store.discard_file(id).await });
        }
    }
}

async fn read_piece(bytes: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>, FileError> {
    let mut piece = Vec::with_capacity(PIECE_BYTES);
    bytes.take(PIECE_BYTES as u64).read_to_end(&mut piece).await.map_err(FileError::Unreadable)?;
    Ok(piece)
}

fn finish(hasher: Sha256) -> String {
    BASE64_STANDARD.encode(hasher.finalize())
}

fn after(lifetime: Duration) -> i64 {
    now_ms() + lifetime.as_millis() as i64
}
