//! Adding a file to a conversation.

use super::EXISTS;
use crate::{
    domain::{ConversationKey, FileRef, Owner, RunId},
    store::db::{Result, Session, owner_key, sql},
};

/// Where in a conversation files go.
#[derive(Clone, Copy)]
pub struct Attachment<'a> {
    pub owner: &'a Owner,
    pub conversation: ConversationKey,
    /// Runs see the files from this turn on.
    pub turn: i64,
    /// The run whose tool made them.
    pub run: Option<RunId>,
}

/// Safe to repeat. A file that is another's, or has been erased since it was named, is left out.
pub async fn attach(tx: &mut Session, to: Attachment<'_>, file: &FileRef) -> Result<()> {
    let lock = tx.dialect("", "FOR NO KEY UPDATE");
    let insert = sql(format!(
        "INSERT INTO conversation_files (conversation, turn, run, name, file)
         SELECT $1, $2, $3, $4, f.id FROM files f WHERE f.id = $5 AND f.owner = $6 AND {EXISTS} {lock}
         ON CONFLICT DO NOTHING"
    ));
    let insert = insert.bind(to.conversation).bind(to.turn).bind(to.run).bind(&*file.name);
    insert.bind(file.file_id).bind(owner_key(to.owner)).run(tx).await.map(drop)
}
