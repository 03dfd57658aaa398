//! A conversation's files in its folder, each as `files/<id>/<name>`.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};

use super::{create_file, create_folder};
use crate::{
    app::{Archives, Conversation, FileError, NewFile},
    cli::files::copy,
    domain::{FileId, FileRef, Owner, file_name},
};

/// Writes the files, and gives their list, oldest first. One that is erased meanwhile is left out.
pub(super) async fn export(archives: &Archives, of: &Conversation, folder: &Path) -> anyhow::Result<Vec<FileRef>> {
    let mut exported = Vec::new();
    for file in archives.files_of(of).await? {
        let (path, draft) = (path(folder, &file.reference), folder.join("file.partial"));
        match copy(&archives.files(), &file, create_file(&draft)?.into()).await {
            Err(error) if matches!(error.downcast_ref(), Some(FileError::NotFound)) => fs::remove_file(draft)?,
            copied => {
                copied?;
                create_folder(path.parent().expect("it is in a folder"))?;
                fs::rename(draft, path)?;
                exported.push(file.reference);
            }
        }
    }
    Ok(exported)
}

/// Stores the listed files out of sight, and gives each one's new id by the id that it has in the archive.
pub(super) async fn import(
    archives: &Archives,
    owner: &Owner,
    listed: &[FileRef],
    folder: &Path,
) -> anyhow::Result<HashMap<FileId, FileId>> {
    let (files, mut ids, folder) = (archives.files(), HashMap::new(), folder.canonicalize()?);
    for file in listed {
        let path = path(&folder, file);
        let importing = async {
            // Otherwise an archive from elsewhere could bring in any file of this machine.
            ensure!(path.canonicalize()? == path && path.is_file(), "not a regular file");
            let stored = match files.get(owner, file.file_id).await {
                Err(FileError::NotFound) => {
                    files.save(owner, NewFile::imported(file), tokio::fs::File::open(&path).await?).await
                }
                // The archive was made from this database.
                found => found,
            };
            Ok(stored?.reference.file_id)
        };
        ids.insert(file.file_id, importing.await.with_context(|| path.display().to_string())?);
    }
    Ok(ids)
}

fn path(folder: &Path, file: &FileRef) -> PathBuf {
    folder.join("files").join(file.file_id.to_string()).join(file_name(&file.name))
}
