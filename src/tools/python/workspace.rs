//! Puts a conversation's files in a worker's folder for one call, and stores what the code wrote there.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    convert::Infallible,
    ffi::OsString,
    fs::Metadata,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tokio::{
    fs::OpenOptions,
    io::AsyncReadExt,
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::placeholder::Placeholder;
use crate::{
    domain::{Owner, StoredFile},
    store::{NewFile, Store},
    tools::Output,
};

const MAX_NEW_FILES: usize = 100;
/// Each takes a descriptor. The smallest files beyond this many are copied before the code starts.
const MAX_PLACEHOLDERS: usize = 128;
const OPEN_CHECKS: Duration = Duration::from_millis(2);
const QUOTA_CHECKS: Duration = Duration::from_millis(20);
/// After 45 s the kernel lets a waiting `open` go on, and the code would read zeros.
const LONGEST_OPEN: Duration = Duration::from_secs(30);

pub struct Workspace<'a> {
    store: &'a Store,
    folder: PathBuf,
    /// What the folder held when the code started.
    given: Listing,
    placeholders: Vec<Placeholder>,
    /// The last moment at which no `open` was waiting.
    served_at: Instant,
}

type Listing = BTreeMap<OsString, FileVersion>;

/// The code cannot set a file's time, so this changes whenever the file does.
#[derive(PartialEq)]
struct FileVersion {
    inode: u64,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl<'a> Workspace<'a> {
    pub async fn prepare(store: &'a Store, folder: &Path, mut files: Vec<StoredFile>) -> anyhow::Result<Self> {
        let (mut given, mut placeholders) = (Listing::new(), Vec::new());
        files.sort_by_key(|file| Reverse(file.bytes));
        for file in files {
            let placeholder = Placeholder::create(file, folder)?;
            given.insert(placeholder.stored.reference.name.as_ref().into(), placeholder.file.metadata()?.into());
            if placeholders.len() < MAX_PLACEHOLDERS && placeholder.lease() {
                placeholders.push(placeholder);
            } else {
                placeholder.fill(store).await?;
            }
        }
        Ok(Self { store, folder: folder.into(), given, placeholders, served_at: Instant::now() })
    }

    /// Runs beside the code of process `pid`, and ends only with a reason to stop it.
    pub async fn watch(&mut self, pid: u32, quota_mib: u64) -> anyhow::Result<Infallible> {
        let mut checked_at = Instant::now();
        loop {
            sleep(if self.placeholders.is_empty() { QUOTA_CHECKS } else { OPEN_CHECKS }).await;
            self.fill(Placeholder::is_awaited).await?;
            if checked_at.elapsed() >= QUOTA_CHECKS {
                self.check_quota(&self.list().await?, bytes_written(pid), quota_mib)?;
                checked_at = Instant::now();
            }
        }
    }

    /// Stores the files that are new or changed, and adds them to `output`.
    pub async fn collect(mut self, owner: &Owner, quota_mib: u64, output: &mut Output) -> anyhow::Result<()> {
        let mut changed = self.list().await?;
        self.check_quota(&changed, 0, quota_mib)?;
        let removed: Vec<_> = self.given.keys().filter(|name| !changed.contains_key(*name)).collect();
        if !removed.is_empty() {
            output.text +=
                &format!("\n[Code cannot take a file out of the conversation, so {removed:?} will be back.]");
        }
        changed.retain(|name, version| self.given.get(name) != Some(version));
        // A file can be renamed without being opened.
        let is_changed = |file: Metadata| changed.values().any(|version| version.inode == file.ino());
        self.fill(|it| it.is_awaited() || it.file.metadata().is_ok_and(is_changed)).await?;
        for (name, version) in &changed {
            let mut options = OpenOptions::new();
            let file =
                options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(self.folder.join(name));
            let (file, name) = (file.await?.take(version.bytes), name.to_string_lossy());
            let saved = self.store.save_file(owner, NewFile::artifact(&name, ""), file).await;
            output
                .files
                .push(saved.map_err(|error| anyhow::anyhow!("{name:?} could not be stored. {error}"))?.reference);
        }
        Ok(())
    }

    async fn fill(&mut self, is_wanted: impl Fn(&Placeholder) -> bool) -> anyhow::Result<()> {
        while let Some(at) = self.placeholders.iter().position(&is_wanted) {
            self.placeholders[at].fill(self.store).await?;
            anyhow::ensure!(self.served_at.elapsed() < LONGEST_OPEN, "a file took too long to load");
            self.placeholders.swap_remove(at);
        }
        self.served_at = Instant::now();
        Ok(())
    }

    /// Only regular files. The sandbox lets the code make nothing else.
    async fn list(&self) -> io::Result<Listing> {
        let folder = self.folder.clone();
        let version = |entry: std::fs::DirEntry| {
            let metadata = entry.metadata().ok().filter(Metadata::is_file)?;
            Some((entry.file_name(), metadata.into()))
        };
        spawn_blocking(move || Ok(folder.read_dir()?.flatten().filter_map(version).collect())).await?
    }

    fn check_quota(&self, files: &Listing, written: u64, quota_mib: u64) -> anyhow::Result<()> {
        let size = |files: &Listing| files.values().map(|version| version.bytes).sum::<u64>();
        let added = size(files).saturating_sub(size(&self.given)).max(written);
        anyhow::ensure!(added <= quota_mib << 20, "the code wrote more than {quota_mib} MiB (ERRAND_PYTHON_DISK_MIB)");
        let new_files = files.keys().filter(|name| !self.given.contains_key(*name)).count();
        anyhow::ensure!(new_files <= MAX_NEW_FILES, "the code made more than {MAX_NEW_FILES} files");
        Ok(())
    }
}

/// It includes files that were removed but are still open, which take room and are in no listing.
fn bytes_written(pid: u32) -> u64 {
    let counts = std::fs::read_to_string(format!("/proc/{pid}/io")).unwrap_or_default();
    counts.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).unwrap_or_default()
}

impl From<Metadata> for FileVersion {
    fn from(metadata: Metadata) -> Self {
        Self { inode: metadata.ino(), bytes: metadata.len(), modified: metadata.modified().ok() }
    }
}
