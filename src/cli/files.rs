//! Files between the user's disk and a run: attaching them, and saving those that tools made.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use tokio::{fs, io::AsyncWriteExt};

use crate::{
    app::{FileError, Files, NewFile},
    domain::{FileRef, Owner, Run, StoredFile, numbered_names},
};

/// Not the working folder itself, where a name that a model chose could be taken for a setting or a script.
pub(super) const DEFAULT_FOLDER: &str = "errand-files";

pub(super) async fn attach(files: &Files, path: &Path) -> anyhow::Result<FileRef> {
    let attaching = async {
        let file = fs::File::open(path).await?;
        let (metadata, limit) = (file.metadata().await?, files.limits().max_file_bytes);
        ensure!(!metadata.is_dir(), "it is a folder; name the files in it");
        ensure!(metadata.len() <= limit, FileError::TooLarge { mib: limit >> 20 });
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(files.save(&Owner::Local, NewFile::upload(&name, ""), file).await?.reference)
    };
    attaching.await.with_context(|| format!("cannot attach {}", path.display()))
}

/// Saves the run's files in `folder`, beside any that are there, and gives their paths.
pub(super) async fn save_artifacts(files: &Files, run: &Run, folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut saved = Vec::new();
    for artifact in run.artifacts() {
        let saving = async { save(files, &files.get(&Owner::Local, artifact.file_id).await?, folder).await };
        saved.push(saving.await.with_context(|| format!("cannot save {} in {}", artifact.name, folder.display()))?);
    }
    Ok(saved)
}

async fn save(files: &Files, file: &StoredFile, folder: &Path) -> anyhow::Result<PathBuf> {
    fs::create_dir_all(folder).await?;
    let mut paths = numbered_names(&file.reference.name).map(|name| folder.join(name));
    loop {
        let path = paths.next().expect("the numbers do not end");
        match fs::File::create_new(&path).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return copy(files, file, created?).await.map(|()| path),
        }
    }
}

pub(super) async fn copy(files: &Files, file: &StoredFile, mut to: fs::File) -> anyhow::Result<()> {
    let mut pieces = files.read(file);
    while let Some(piece) = pieces.try_next().await? {
        to.write_all(&piece).await?;
    }
    Ok(to.flush().await?)
}
