//! Copies a SQLite database while it is in use.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use secrecy::ExposeSecret;
use sqlx::{ConnectOptions, Connection};

use super::connection::Address;
use crate::config::DatabaseSettings;

/// The copy is of one moment, and writers do not wait for it. Nothing is migrated, so it can come before an upgrade.
pub async fn back_up(settings: &DatabaseSettings, target: &Path) -> anyhow::Result<u64> {
    let Address::Sqlite(options) = Address::parse(settings.url.expose_secret()).context("DATABASE_URL")? else {
        bail!("DATABASE_URL is a Postgres database: back it up with `pg_dump --format=custom --file=FILE URL`");
    };
    let source = options.get_filename();
    ensure!(
        source.is_file(),
        "there is no database at {}: check DATABASE_URL and the working folder",
        source.display()
    );
    ensure!(!target.exists(), "{} exists: name a new file", target.display());

    // Only a whole copy gets the name. Until then it is a file for this user alone, which is removed on an error.
    let target = std::path::absolute(target)?;
    let folder = target.parent().context("name a file")?;
    let draft =
        tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let mut db = options.connect().await?;
    sqlx::query("VACUUM INTO $1")
        .bind(draft.path().to_str().context("the path is not UTF-8")?)
        .execute(&mut db)
        .await?;
    db.close().await?;
    draft.persist_noclobber(&target)?.sync_all()?;
    File::open(folder)?.sync_all()?;
    Ok(fs::metadata(target)?.len())
}
