//! `errand export`.

use std::{
    collections::HashSet,
    fs,
    io::{BufWriter, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::Context;
use serde_json::to_string_pretty;
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

use super::{
    Args, OWNER_FILE, create_file, create_folder, files,
    format::{CONVERSATION, ExportedMessage, FILES, FileHeader, MEMORY, MemoryFile, Totals},
    open_archives,
};
use crate::{
    app::{Archives, Conversation},
    cli::{print_line, terminal::inert},
    domain::Owner,
};

const MAX_NAME_BYTES: usize = 200;
const MOST_OWNERS_NAMED: usize = 100;

pub(in crate::cli) async fn run(Args { dir, owner, all }: Args) -> anyhow::Result<ExitCode> {
    let archives = open_archives().await?;
    create_folder(&dir).with_context(|| dir.display().to_string())?;
    let (owners, mut exported) = (archives.owners().await?, 0);
    if all {
        for (owner, _) in &owners {
            let folder = dir.join(owner_folder(owner));
            create_folder(&folder).with_context(|| folder.display().to_string())?;
            fs::write(folder.join(OWNER_FILE), format!("{owner}\n"))?;
            exported += export_owner(&archives, owner, &folder).await?;
        }
    } else {
        exported = export_owner(&archives, &owner, &dir).await?;
        report_other_owners(&owner, owners);
    }
    archives.close().await;
    print_line(&format!("conversations: {exported}"))
}

/// Returns how many conversations there were.
async fn export_owner(archives: &Archives, owner: &Owner, dir: &Path) -> anyhow::Result<usize> {
    let (mut taken, mut exported) = (HashSet::new(), 0);
    for conversation in archives.conversations(owner).await? {
        let name = folder_name(&conversation.conversation_id, &mut taken);
        let exact_id = (name != conversation.conversation_id).then(|| conversation.conversation_id.clone());
        let folder = dir.join(name);
        let written = export(archives, &conversation, exact_id, &folder).await;
        exported += usize::from(written.with_context(|| folder.display().to_string())?);
    }
    Ok(exported)
}

/// An export that is meant as a backup must not seem complete when it is not.
fn report_other_owners(exported: &Owner, owners: Vec<(Owner, i64)>) {
    let others = owners.iter().filter(|(owner, _)| owner != exported);
    let mut others: Vec<_> = others.map(|(owner, conversations)| (owner.to_string(), conversations)).collect();
    if others.is_empty() {
        return;
    }
    others.sort_unstable();
    eprintln!("note: only {exported} was exported. These owners were left out; name one with --owner, or use --all:");
    for (name, conversations) in others.iter().take(MOST_OWNERS_NAMED) {
        eprintln!("  {} (conversations: {conversations})", inert(name));
    }
    if let more @ 1.. = others.len().saturating_sub(MOST_OWNERS_NAMED) {
        eprintln!("  and {more} more");
    }
}

/// Returns false if the conversation was erased meanwhile. Each file is written under another name and then renamed,
/// so that an export which is cut short does not spoil an earlier one.
async fn export(
    archives: &Archives,
    of: &Conversation,
    exact_id: Option<String>,
    folder: &Path,
) -> anyhow::Result<bool> {
    create_folder(folder)?;
    let draft = folder.join("draft.partial");
    let mut file = BufWriter::new(create_file(&draft)?);
    let errand = Totals { created_at: Some(of.created_at), updated_at: Some(of.updated_at), usage: of.usage };
    let header = to_string_pretty(&FileHeader { exact_id, errand, files: Vec::new() })?;
    write!(file, "{},\n  \"messages\": [", header.strip_suffix("\n}").expect("an indented object"))?;
    let memory = archives.export(of, |message| {
        let separator = if message.index == 0 { "" } else { "," };
        let message = to_string_pretty(&ExportedMessage::from(message))?;
        Ok(write!(file, "{separator}\n    {}", message.replace('\n', "\n    "))?)
    });
    let Some(memory) = memory.await? else {
        fs::remove_file(draft)?;
        // It stays if it holds an earlier export.
        fs::remove_dir(folder).ok();
        return Ok(false);
    };
    write!(file, "\n  ]")?;
    // After the messages, so that the list has every file that one of them names.
    if let listed @ [_, ..] = &*files::export(archives, of, folder).await? {
        write!(file, ",\n  \"{FILES}\": {}", to_string_pretty(listed)?.replace('\n', "\n  "))?;
    }
    writeln!(file, "\n}}")?;
    file.flush()?;
    fs::rename(&draft, folder.join(CONVERSATION))?;

    let mut file = BufWriter::new(create_file(&draft)?);
    writeln!(file, "{}", to_string_pretty(&MemoryFile::from(memory))?)?;
    file.flush()?;
    fs::rename(&draft, folder.join(MEMORY))?;
    Ok(true)
}

/// The id itself if common file systems can hold it beside the names that are `taken`, else a safe form and a hash.
fn folder_name(id: &str, taken: &mut HashSet<String>) -> String {
    let mut name = safe_name(id);
    let mut is_free = |name: &str| taken.insert(name.to_lowercase().nfc().collect());
    let mut usable = name == id && is_free(&name);
    while !usable {
        let hash = Sha256::digest(id);
        name += &format!("~{:08x}", u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]));
        usable = is_free(&name);
    }
    name
}

/// Always with a long hash. Users choose their own names, and must never land in another's folder.
fn owner_folder(owner: &Owner) -> String {
    let name = owner.to_string();
    let hash: String = Sha256::digest(&name)[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}~{hash}", safe_name(&name))
}

fn safe_name(id: &str) -> String {
    let safe = id.trim_matches(['.', ' ']).replace(['/', '\\', ':', '*', '?', '"', '<', '>', '|'], "_");
    safe[..safe.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
}
