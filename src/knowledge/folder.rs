//! Makes a collection's documents the same as the files in its folder. Only this process may see the folder, so it
//! copies what has changed into the database and leaves the reading to a job.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use walkdir::{DirEntry, WalkDir};

use super::off_runtime;
use crate::{
    domain::CollectionKey,
    store::{DocumentFile, Result, Store},
};

/// A folder as it was when the settings were read.
pub(super) struct Folder {
    /// By source: each file's path, or why it cannot be had.
    files: BTreeMap<String, Result<PathBuf, String>>,
    max_file_bytes: u64,
    unchecked: AtomicUsize,
}

impl Folder {
    pub async fn list(path: PathBuf, max_file_bytes: u64) -> io::Result<Self> {
        let files = off_runtime(move || files_under(&path.canonicalize()?)).await?;
        // An empty folder has to be compared too.
        Ok(Self { unchecked: files.len().max(1).into(), files, max_file_bytes })
    }

    /// How many files have yet to be compared with what is stored.
    pub fn unchecked(&self) -> usize {
        self.unchecked.load(SeqCst)
    }

    /// Once it has succeeded, it does nothing more.
    pub async fn store_changes(&self, store: &Store, collection: CollectionKey) -> Result<()> {
        if self.unchecked() == 0 {
            return Ok(());
        }
        let stored: HashMap<_, _> = store.folder_documents(collection).await?.into_iter().collect();
        for gone in stored.keys().filter(|source| !self.files.contains_key(*source)) {
            store.withdraw_document(collection, gone).await?;
        }
        for (checked, (source, path)) in self.files.iter().enumerate() {
            self.unchecked.store(self.files.len() - checked, SeqCst);
            let (path, limit) = (path.clone(), self.max_file_bytes);
            let file = off_runtime(move || DocumentFile::new("", path.and_then(|path| read(&path, limit)))).await;
            if stored.get(source) != Some(&file.digest) {
                store.put_document(collection, source, &file, true).await?;
            }
        }
        self.unchecked.store(0, SeqCst);
        Ok(())
    }
}

/// Hidden files and folders are passed over, as are the lock files of office programs.
fn files_under(root: &Path) -> io::Result<BTreeMap<String, Result<PathBuf, String>>> {
    fs::read_dir(root)?;
    let source = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
    let is_hidden = |entry: &DirEntry| [".", "~$"].iter().any(|it| entry.file_name().to_string_lossy().starts_with(it));
    let mut entries = WalkDir::new(root).min_depth(1).follow_links(true).into_iter().filter_entry(|it| !is_hidden(it));
    let mut files = BTreeMap::new();
    while let Some(entry) = entries.next() {
        match entry {
            // A link must not publish what is outside the folder, such as `.env`.
            Ok(link) if link.path_is_symlink() && !link.path().canonicalize().is_ok_and(|it| it.starts_with(root)) => {
                if link.file_type().is_dir() {
                    entries.skip_current_dir();
                }
                files.insert(source(link.path()), Err("It is a link that leads out of the folder.".into()));
            }
            Ok(entry) => {
                files.extend(entry.file_type().is_file().then(|| (source(entry.path()), Ok(entry.into_path()))))
            }
            Err(error) => {
                let cause = error.io_error().map_or_else(|| "It is a link to a folder above it.".into(), cannot_open);
                files.extend(error.path().map(|path| (source(path), Err(cause))));
            }
        }
    }
    Ok(files)
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    if fs::metadata(path).is_ok_and(|file| file.len() > limit) {
        return Err(format!("It is larger than ERRAND_MAX_FILE_MIB, which is {}.", limit >> 20));
    }
    fs::read(path).map_err(|error| cannot_open(&error))
}

fn cannot_open(error: &io::Error) -> String {
    format!("It cannot be opened: {error}.")
}
