//! `errand export`.

use std::{collections::HashSet, fs::DirBuilder, os::unix::fs::DirBuilderExt, path::Path, process::ExitCode};

use anyhow::Context;
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

use super::{
    Args, MESSAGES_AT_ONCE,
    files::{self, CONVERSATION, ConversationFile, MEMORY, Totals},
    open_store,
};
use crate::{
    cli::print_line,
    store::{Conversation, Entry, Store},
};

const MAX_NAME_BYTES: usize = 200;

pub(in crate::cli) async fn run(Args { dir, owner }: Args) -> anyhow::Result<ExitCode> {
    let store = open_store().await?;
    create(&dir).with_context(|| dir.display().to_string())?;
    // In one query: a conversation that is used during the export would move between pages.
    let mut conversations = store.conversations(&owner, None, i32::MAX as usize).await?.items;
    conversations.sort_unstable_by_key(|conversation| conversation.key);
    let mut taken = HashSet::new();
    for conversation in &conversations {
        let name = folder_name(&conversation.conversation_id, &mut taken);
        let exact_id = (name != conversation.conversation_id).then(|| conversation.conversation_id.clone());
        let folder = dir.join(name);
        export(&store, conversation, exact_id, &folder).await.with_context(|| folder.display().to_string())?;
    }
    store.close().await;
    print_line(&format!("conversations: {}", conversations.len()))
}

async fn export(store: &Store, of: &Conversation, exact_id: Option<String>, folder: &Path) -> anyhow::Result<()> {
    // The count that comes with the memory is never behind it.
    let (memory, count) = store.memory(of.key).await?;
    let mut messages = Vec::new();
    for start in (0..count).step_by(MESSAGES_AT_ONCE as usize) {
        messages.extend(store.messages(of.key, start..start + MESSAGES_AT_ONCE).await?.into_iter().map(Entry::from));
    }
    let errand = Totals { created_at: Some(of.created_at), updated_at: Some(of.updated_at), usage: of.usage };
    create(folder)?;
    files::write_json(&folder.join(CONVERSATION), &ConversationFile { exact_id, errand, messages })?;
    files::write_memory(&folder.join(MEMORY), memory)
}

fn create(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// The id itself if common file systems can hold it beside the names that are `taken`, else a likeness and a hash.
fn folder_name(id: &str, taken: &mut HashSet<String>) -> String {
    let likeness = id.trim_matches(['.', ' ']).replace(['/', '\\', ':', '*', '?', '"', '<', '>', '|'], "_");
    let mut name = likeness[..likeness.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
    let mut is_free = |name: &str| taken.insert(name.to_lowercase().nfc().collect());
    let mut usable = name == id && is_free(&name);
    while !usable {
        let hash = Sha256::digest(id);
        name += &format!("~{:08x}", u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]));
        usable = is_free(&name);
    }
    name
}
