//! A stored file in a worker's folder, whose bytes are fetched only if the code opens it.
//!
//! It starts as a hole of the right size, under a lease. The kernel makes any other `open` of a leased file wait, in
//! whichever library it is made, until the lease is given up.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::TryStreamExt;
use tokio::task::spawn_blocking;

use super::policy;
use crate::{
    domain::StoredFile,
    store::{FileError, Store},
};

pub struct Placeholder {
    pub stored: StoredFile,
    pub file: Arc<File>,
    /// In the past, so that any write by the code gives the file another.
    time: SystemTime,
}

impl Placeholder {
    pub fn create(stored: StoredFile, folder: &Path) -> io::Result<Self> {
        let file = File::create_new(folder.join(&*stored.reference.name))?;
        file.set_len(stored.bytes)?;
        let time = SystemTime::now() - Duration::from_mins(1);
        file.set_modified(time)?;
        Ok(Self { stored, file: file.into(), time })
    }

    /// False on a file system without leases. The placeholder must then be filled before the code starts.
    pub fn lease(&self) -> bool {
        policy::set_lease(&self.file, true)
    }

    pub fn is_awaited(&self) -> bool {
        !policy::has_lease(&self.file)
    }

    /// Safe to repeat. The file's time stays as it was.
    pub async fn fill(&self, store: &Store) -> Result<(), FileError> {
        let (mut pieces, mut end) = (store.read_file(&self.stored), 0);
        while let Some(piece) = pieces.try_next().await? {
            let (file, start, time) = (self.file.clone(), end, self.time);
            end += piece.len() as u64;
            let written =
                spawn_blocking(move || file.write_all_at(&piece, start).and_then(|()| file.set_modified(time)));
            written.await.unwrap_or_else(|error| Err(error.into())).map_err(FileError::Unreadable)?;
        }
        Ok(())
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the descriptor.
        policy::set_lease(&self.file, false);
    }
}
