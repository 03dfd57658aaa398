//! `errand import` and `errand export`: one owner's conversations as folders of JSON files.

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
    #[arg(long, default_value = "local", value_parser = owner)]
    owner: Owner,
}

fn owner(text: &str) -> Result<Owner, &'static str> {
    if text == "local" {
        return Ok(Owner::Local);
    }
    if let Some(token) = text.strip_prefix("jwt:") {
        let named = token.split_once('#').filter(|(_, subject)| !subject.is_empty());
        let (issuer, subject) = named.ok_or("write a token's owner as jwt:ISSUER#SUBJECT")?;
        return Ok(Owner::Jwt { issuer: issuer.into(), subject: subject.into() });
    }
    let key = text.strip_prefix("key:").unwrap_or(text);
    match key.split_once(':').map_or((key, None), |(name, user)| (name, Some(user))) {
        ("", _) | (_, Some("")) => Err("write a key's owner as key:NAME or key:NAME:USER"),
        (name, user) => Ok(Owner::Key { name: name.into(), user: user.map(Into::into) }),
    }
}

/// As `--owner` takes it.
fn owner_name(owner: &Owner) -> String {
    match owner {
        Owner::Local => "local".into(),
        Owner::Key { name, user: None } => format!("key:{name}"),
        Owner::Key { name, user: Some(user) } => format!("key:{name}:{user}"),
        Owner::Jwt { issuer, subject } => format!("jwt:{issuer}#{subject}"),
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_owner_can_be_named() {
        let key = |name: &str, user: Option<&str>| Ok(Owner::Key { name: name.into(), user: user.map(Into::into) });
        assert_eq!(owner("local"), Ok(Owner::Local));
        assert_eq!(owner("shop"), key("shop", None));
        assert_eq!(owner("key:local"), key("local", None));
        assert_eq!(owner("key:jwt:urn:user#7"), key("jwt", Some("urn:user#7")));
        let (issuer, subject) = ("https://id.example:8443/".into(), "a#b".into());
        assert_eq!(owner("jwt:https://id.example:8443/#a#b"), Ok(Owner::Jwt { issuer, subject }));
        assert!(["", "key:", "shop:", "jwt:issuer"].iter().all(|text| owner(text).is_err()));
    }
}
