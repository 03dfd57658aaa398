//! `[knowledge.NAME]` in `errand.toml`: collections of documents.

use std::path::PathBuf;

use serde::Deserialize;

use crate::config::{ConfigError, ConfigFile};

/// With `search_` before it, the longest name that every provider takes for a tool.
const MAX_NAME_CHARS: usize = 57;

#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KnowledgeSection {
    pub description: String,
    /// The folder that the collection is kept in step with. In the file it is relative to the file's own folder.
    pub path: Option<PathBuf>,
}

pub(super) fn check_collection(file: &ConfigFile, name: &str) -> Result<(), ConfigError> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !is_plain || !(1..=MAX_NAME_CHARS).contains(&name.len()) {
        let problem = format!("a name is made of 1 to {MAX_NAME_CHARS} letters, digits, - and _");
        return Err(file.mistake(&["knowledge", name], problem));
    }
    Ok(())
}
