//! Finding files, and reading their bytes.

use futures_util::{StreamExt, stream, stream::BoxStream};

use super::{EXISTS, FileError};
use crate::{
    domain::{ConversationKey, FileId, FileRef, Owner, RunId, StoredFile, last_of_each},
    store::{
        Store,
        db::{Page, Result, Sql, owner_key, sql, timestamp},
    },
};

const OWN: &str = "SELECT f.id, f.name, f.media_type, f.bytes, f.created_at FROM files f";
/// Under the name that a conversation has for it.
const ATTACHED: &str = "SELECT f.id, c.name, f.media_type, f.bytes, f.created_at
                        FROM conversation_files c JOIN files f ON f.id = c.file";

impl Store {
    pub async fn file(&self, owner: &Owner, id: FileId) -> Result<Option<StoredFile>> {
        let find = sql(format!("{OWN} WHERE f.id = $1 AND f.owner = $2 AND {EXISTS}"));
        Ok(self.files_from(find.bind(id).bind(owner_key(owner))).await?.pop())
    }

    /// For a caller who has proved a right to this file in another way.
    pub async fn file_of_any_owner(&self, id: FileId) -> Result<Option<StoredFile>> {
        Ok(self.files_from(sql(format!("{OWN} WHERE f.id = $1 AND {EXISTS}")).bind(id)).await?.pop())
    }

    /// A file that one of `run`'s tools made.
    pub async fn artifact(&self, owner: &Owner, run: RunId, id: FileId) -> Result<Option<StoredFile>> {
        let find = sql(format!("{ATTACHED} WHERE c.file = $1 AND c.run = $2 AND f.owner = $3"));
        Ok(self.files_from(find.bind(id).bind(run).bind(owner_key(owner))).await?.pop())
    }

    /// The owner's files, or those of one of their conversations, newest first.
    pub async fn files(
        &self,
        owner: &Owner,
        conversation: Option<ConversationKey>,
        before: Option<FileId>,
        limit: usize,
    ) -> Result<Page<StoredFile, FileId>> {
        let chosen = match conversation {
            Some(_) => "f.id IN (SELECT file FROM conversation_files WHERE conversation = $4)",
            None => "(f.uses > 0 OR (f.is_upload = 1 AND f.expires_at > 0))",
        };
        let list = sql(format!("{OWN} WHERE f.owner = $1 AND f.id < $2 AND {chosen} ORDER BY f.id DESC LIMIT $3"));
        let list = list.bind(owner_key(owner)).bind(before.unwrap_or(FileId::max())).bind(limit + 1);
        let files = self.files_from(conversation.into_iter().fold(list, Sql::bind)).await?;
        Ok(Page::of(files, limit, |file| file.reference.file_id))
    }

    /// The conversation's files as `run` sees them: the newest of each name, oldest first, and none from a message
    /// that is queued behind it. If its request brought a history, it sees no others than that history's and its own,
    /// since the client may have discarded an answer or edited a message.
    pub async fn workspace(&self, run: RunId) -> Result<Vec<StoredFile>> {
        let list = sql(format!(
            "{ATTACHED} JOIN runs r ON r.conversation = c.conversation
             WHERE r.id = $1 AND c.turn <= r.turn AND (r.has_history = 0 OR c.turn = r.turn) ORDER BY c.turn, c.id"
        ));
        Ok(last_of_each(self.files_from(list.bind(run)).await?, |file| file.reference.name.clone()))
    }

    /// All of a conversation's files, oldest first, with those that a newer one of the same name has replaced.
    pub async fn conversation_files(&self, conversation: ConversationKey) -> Result<Vec<StoredFile>> {
        let list = sql(format!("{ATTACHED} WHERE c.conversation = $1 ORDER BY c.turn, c.id"));
        Ok(last_of_each(self.files_from(list.bind(conversation)).await?, |file| {
            (file.reference.file_id, file.reference.name.clone())
        }))
    }

    /// The file's bytes, a piece at a time. No connection is held between pieces, so a slow reader costs nothing.
    pub fn read_file(&self, file: &StoredFile) -> BoxStream<'static, Result<Vec<u8>, FileError>> {
        let (id, end) = (file.reference.file_id, file.bytes as usize);
        let next = move |(store, start): (Store, usize)| async move {
            if start >= end {
                return Ok(None);
            }
            let find = sql("SELECT data FROM file_pieces WHERE file = $1 AND start = $2").bind(id).bind(start);
            let (piece,): (Vec<u8>,) = find.optional(&mut store.read().await?).await?.ok_or(FileError::NotFound)?;
            let start = start + piece.len();
            Ok(Some((piece, (store, start))))
        };
        stream::try_unfold((self.clone(), 0), next).boxed()
    }

    async fn files_from(&self, query: Sql<'_>) -> Result<Vec<StoredFile>> {
        let file = |(file_id, name, media_type, bytes, created_at): (FileId, String, String, i64, i64)| StoredFile {
            reference: FileRef { file_id, name: name.into(), media_type: media_type.into() },
            bytes: bytes as u64,
            created_at: timestamp(created_at),
        };
        Ok(query.all(&mut self.read().await?).await?.into_iter().map(file).collect())
    }
}
