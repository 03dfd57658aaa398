//! The temporary folder that holds a folder for each worker.
//!
//! The template removes a worker's folder when the worker ends, and all of them when Errand does. What is left if both
//! were killed at once is removed by the next process that starts.

use std::{
    env,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use uuid::Uuid;

const PREFIX: &str = "errand-python-";

pub struct WorkerFolders {
    root: TempDir,
    /// Locked while this process lives.
    _lock: File,
}

impl WorkerFolders {
    pub fn create() -> io::Result<Self> {
        let others = env::temp_dir().read_dir().into_iter().flatten().flatten();
        for other in others.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
            remove_if_abandoned(&other.path()).ok();
        }
        let root = tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?;
        let lock = File::open(root.path())?;
        lock.lock()?;
        Ok(Self { root, _lock: lock })
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// An empty folder, whose name no other worker can guess.
    pub fn add(&self) -> io::Result<PathBuf> {
        let folder = self.root().join(Uuid::new_v4().simple().to_string());
        fs::create_dir(&folder).map(|()| folder)
    }
}

fn remove_if_abandoned(root: &Path) -> io::Result<()> {
    // An empty one may belong to a process that has not locked it yet.
    if root.read_dir()?.next().is_some() {
        File::open(root)?.try_lock()?;
        fs::remove_dir_all(root)?;
    }
    Ok(())
}
