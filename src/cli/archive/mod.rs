//! `errand import` and `errand export`: conversations as folders of JSON files.

pub(super) mod export;
mod files;
mod format;
pub(super) mod import;
mod messages;
mod reader;
mod text_file;

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::logging;
use crate::{
    app::Archives,
    config::{DatabaseSettings, Env},
    domain::Owner,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Has a folder for each conversation, with conversation.json, memory.json and its files in it
    dir: PathBuf,
    /// Whose conversations: local, key:NAME, key:NAME:USER or jwt:ISSUER#SUBJECT (`key:` may be left out)
    #[arg(long, default_value = "local")]
    owner: Owner,
    /// Every owner's, each in a folder of their own under DIR
    #[arg(long, conflicts_with = "owner")]
    all: bool,
}

/// With `--all`, each owner's folder has a file of this name that holds theirs, which not every file system could.
const OWNER_FILE: &str = ".owner";

fn create_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn create_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

async fn open_archives() -> anyhow::Result<Archives> {
    let env = Env::load()?;
    logging::start(&env, "error")?;
    Ok(Archives::open(&DatabaseSettings::read(&env)?).await?)
}
