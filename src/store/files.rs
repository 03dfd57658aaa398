//! The bytes of files. Logs and messages hold only references to them.

use super::{
    Store,
    db::{Result, Session, each, now_ms, owner_key, row, sql},
};
use crate::domain::{ConversationKey, File, FileId, FileRef, Owner, RunId};

pub(super) struct NewFile<'a> {
    pub owner: &'a Owner,
    pub conversation: ConversationKey,
    pub run: RunId,
    pub file: &'a File,
}

/// Safe to repeat, like the append that it is part of.
pub(super) async fn insert_files(tx: &mut Session, files: Vec<NewFile<'_>>) -> Result<()> {
    let rows = files.into_iter().map(|NewFile { owner, conversation, run, file }| {
        let FileRef { file_id, name, media_type } = &file.reference;
        row![*file_id, owner_key(owner), conversation, run, &**name, &**media_type, now_ms(), &*file.bytes]
    });
    let insert = "INSERT INTO files (id, owner, conversation, run, name, media_type, created_at, bytes) {rows}
                  ON CONFLICT DO NOTHING";
    each(insert, rows).run(tx).await
}

impl Store {
    /// A file that one of `run`'s tools made.
    pub async fn artifact(&self, owner: &Owner, run: RunId, file_id: FileId) -> Result<Option<File>> {
        let find = sql("SELECT name, media_type, bytes FROM files WHERE id = $1 AND run = $2 AND owner = $3");
        let found = find.bind(file_id).bind(run).bind(owner_key(owner)).optional(&mut self.read().await?).await?;
        Ok(found.map(|(name, media_type, bytes): (String, String, _)| File {
            reference: FileRef { file_id, name: name.into(), media_type: media_type.into() },
            bytes,
        }))
    }
}
