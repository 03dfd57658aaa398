//! `errand import`. Each conversation is stored whole or not at all, and one that fails does not stop the others.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};

use super::{
    Args, MESSAGES_AT_ONCE,
    files::{self, CONVERSATION, ConversationFile, MEMORY, Totals},
    open_store,
};
use crate::{
    cli::{print_line, terminal::inert},
    domain::{ConversationKey, Owner, is_conversation_id},
    memory::search,
    store::{Added, Entry, Store, Transcript},
};

pub(in crate::cli) async fn run(Args { dir, owner }: Args) -> anyhow::Result<ExitCode> {
    let folders = folders(&dir).with_context(|| dir.display().to_string())?;
    let store = open_store().await?;
    let (mut messages, mut failed) = (0, 0);
    for folder in &folders {
        match import(&store, &owner, folder).await {
            Ok(added) => messages += added,
            Err(error) => {
                eprintln!("error: {}", inert(&format!("{error:#}")));
                failed += 1;
            }
        }
    }
    store.close().await;
    print_line(&format!("conversations: {}, new messages: {messages}, failed: {failed}", folders.len() - failed))?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Those with a JSON file in them, so that a misnamed one is reported. The rest are what other programs leave behind.
fn folders(dir: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_json = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.contains(".json") && !name.starts_with('.')
    };
    let mut folders = list(dir)?;
    let is_empty = folders.is_empty();
    folders.retain(|folder| folder.is_dir() && list(folder).map_or(true, |paths| paths.iter().any(is_json)));
    folders.sort();
    if folders.is_empty() && dir.join(CONVERSATION).exists() {
        return Ok(vec![dir.canonicalize()?]);
    }
    ensure!(is_empty || !folders.is_empty(), "no folder here has a {CONVERSATION}; expected DIR/<id>/{CONVERSATION}");
    Ok(folders)
}

fn list(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// Returns how many messages were new.
async fn import(store: &Store, owner: &Owner, folder: &Path) -> anyhow::Result<usize> {
    let (path, memory_path) = (folder.join(CONVERSATION), folder.join(MEMORY));
    let named = || path.display().to_string();
    let ConversationFile { exact_id, errand, messages } = files::read_conversation(&path).with_context(named)?;
    let memory = files::read_memory(&memory_path, messages.len()).with_context(|| memory_path.display().to_string())?;
    let id =
        exact_id.as_deref().or(folder.file_name().and_then(|name| name.to_str())).filter(|id| is_conversation_id(id));
    let id =
        id.with_context(|| format!("{}: its id is not 1 to 128 printable characters; rename the folder", named()))?;

    let mut stored = 0;
    if let Some(existing) = store.conversation(owner, id).await? {
        stored = existing.message_count;
        check_same_start(store, existing.key, stored.min(messages.len() as i64), &messages)
            .await
            .with_context(named)?;
    }
    let entries = messages.get(stored as usize..).unwrap_or_default();
    let Totals { created_at, updated_at, usage } = errand;
    let transcript =
        Transcript { entries, follows: Some(stored), memory: memory.as_ref(), usage, created_at, updated_at };
    let Added::Stored(key) = store.add(owner, id, transcript).await.with_context(named)? else {
        bail!("{}: the conversation is in use; import it again later", named());
    };
    // Otherwise the first reply would wait for it.
    search::index(store, key, messages.len() as i64).await.with_context(named)?;
    Ok(entries.len())
}

async fn check_same_start(store: &Store, key: ConversationKey, count: i64, entries: &[Entry]) -> anyhow::Result<()> {
    for start in (0..count).step_by(MESSAGES_AT_ONCE as usize) {
        for stored in store.messages(key, start..count.min(start + MESSAGES_AT_ONCE)).await? {
            ensure!(
                entries[stored.index as usize].is_stored_as(&stored),
                "a conversation with this id exists, and its message {} differs; rename the folder, or erase that one",
                stored.index
            );
        }
    }
    Ok(())
}
