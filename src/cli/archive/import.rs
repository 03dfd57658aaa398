//! `errand import`. Each conversation is stored whole or not at all, and one that fails does not stop the others.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{
    Args, OWNER_FILE, files,
    format::{CONVERSATION, FileHeader, MEMORY, MemoryFile, Totals},
    open_archives,
    reader::{read_conversation, read_memory},
};
use crate::{
    app::{Archives, ConversationInfo, Coverage, ImportedMessage, StoredMemory},
    cli::{print_line, terminal::inert},
    domain::{Content, FileId, FileRef, Notes, Owner, file_name, is_conversation_id},
};

/// What one transaction stores. On SQLite every other write waits for it.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_MESSAGES: usize = 1000;

pub(in crate::cli) async fn run(Args { dir, owner, all }: Args) -> anyhow::Result<ExitCode> {
    let mut folders = Vec::new();
    for (owner, dir) in if all { owner_folders(&dir)? } else { vec![(owner, dir)] } {
        let found = conversation_folders(&dir).with_context(|| dir.display().to_string())?;
        folders.extend(found.into_iter().map(|folder| (owner.clone(), folder)));
    }
    let archives = open_archives().await?;
    let (mut messages, mut failed) = (0, 0);
    for (owner, folder) in &folders {
        match import(&archives, owner, folder).await {
            Ok(added) => messages += added,
            Err(error) => {
                eprintln!("error: {}", inert(&format!("{error:#}")));
                failed += 1;
            }
        }
    }
    archives.close().await;
    print_line(&format!("conversations: {}, new messages: {messages}, failed: {failed}", folders.len() - failed))?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn owner_folders(dir: &Path) -> anyhow::Result<Vec<(Owner, PathBuf)>> {
    let owned = |folder: PathBuf| {
        let path = folder.join(OWNER_FILE);
        let read = || fs::read_to_string(&path)?.trim_end_matches(['\r', '\n']).parse().map_err(anyhow::Error::msg);
        Ok((read().with_context(|| format!("{}, which `errand export --all` writes", path.display()))?, folder))
    };
    list(dir).with_context(|| dir.display().to_string())?.into_iter().filter(|path| path.is_dir()).map(owned).collect()
}

/// The folders that have any JSON file, so that a misnamed file is reported. Other programs leave the rest behind.
fn conversation_folders(dir: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_json = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.contains(".json") && !name.starts_with('.')
    };
    let mut folders = list(dir)?;
    let is_empty = folders.iter().all(|path| path.ends_with(OWNER_FILE));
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
async fn import(archives: &Archives, owner: &Owner, folder: &Path) -> anyhow::Result<i64> {
    let (mut info, path) = (check(folder)?, folder.join(CONVERSATION));
    let ids = files::import(archives, owner, &info.files, folder).await?;
    info.files = info.files.iter().map(|file| as_stored(file, &ids)).collect();
    let batches = ReceiverStream::new(read_batches(path.clone(), ids));
    archives.import(owner, &info, batches).await.with_context(|| path.display().to_string())
}

/// A file that was erased before the export keeps its id, which names nothing.
fn as_stored(file: &FileRef, ids: &HashMap<FileId, FileId>) -> FileRef {
    let file_id = *ids.get(&file.file_id).unwrap_or(&file.file_id);
    FileRef { file_id, name: file_name(&file.name).into(), ..file.clone() }
}

/// Reads both files through once. So a bad file never touches the database, and the id may follow the messages.
fn check(folder: &Path) -> anyhow::Result<ConversationInfo> {
    let (path, memory_path) = (folder.join(CONVERSATION), folder.join(MEMORY));
    let memory = read_memory(&memory_path).with_context(|| memory_path.display().to_string())?;
    let last_summarized = memory.as_ref().and_then(|memory| memory.last_summarized_index).unwrap_or(-1);

    // System messages and tool results have a place in the file, but none in the conversation.
    let (mut message_count, mut summarized) = (0, 0);
    let read = read_conversation(&path, &mut |place, _| {
        message_count += 1;
        summarized += i64::from(place as i64 <= last_summarized);
        Ok(())
    });
    let (FileHeader { exact_id, errand, files }, length) = read.with_context(|| path.display().to_string())?;

    let memory = memory.and_then(|memory| stored_memory(memory, summarized));
    ensure!(
        memory.is_none() || (-1..length as i64).contains(&last_summarized),
        "{}: last_summarized_index is {last_summarized}, but {CONVERSATION} has {length} messages, numbered from 0",
        memory_path.display()
    );
    let id = exact_id.or_else(|| Some(folder.file_name()?.to_str()?.to_owned())).filter(|id| is_conversation_id(id));
    let conversation_id = id.with_context(|| {
        format!("{}: its id is not 1 to 128 printable characters; rename the folder", path.display())
    })?;
    let Totals { created_at, updated_at, usage } = errand;
    Ok(ConversationInfo { conversation_id, message_count, files, memory, usage, created_at, updated_at })
}

/// A blank memory covers nothing, whatever its index says.
fn stored_memory(file: MemoryFile, messages: i64) -> Option<StoredMemory> {
    let notes = Notes {
        summary: file.summary.unwrap_or_default(),
        facts: file.facts.unwrap_or_default(),
        open_tasks: file.open_tasks.unwrap_or_default(),
    };
    let covers = Coverage { messages, bytes: file.further_bytes.unwrap_or(0) };
    (!notes.is_empty()).then_some(StoredMemory { notes, covers })
}

/// Reads on a thread of its own, which stays one batch ahead and stops when the receiver is dropped.
fn read_batches(path: PathBuf, ids: HashMap<FileId, FileId>) -> mpsc::Receiver<anyhow::Result<Vec<ImportedMessage>>> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::task::spawn_blocking(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let read = read_conversation(&path, &mut |_, mut message| {
            if message.content.has_files() {
                let files = message.content.files().map(|file| as_stored(file, &ids));
                message.content = Content::new(message.content.text().clone(), files);
            }
            bytes += message.content.text().len() + message.findings.iter().map(|it| it.output.len()).sum::<usize>();
            batch.push(message);
            if bytes >= BATCH_BYTES || batch.len() >= BATCH_MESSAGES {
                bytes = 0;
                sender.blocking_send(Ok(std::mem::take(&mut batch))).ok().context("the import has stopped")?;
            }
            Ok(())
        });
        sender.blocking_send(read.map(|_| batch)).ok();
    });
    receiver
}
