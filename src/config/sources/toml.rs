//! Reads TOML so that any mistake, found now or later, can be named by line and key.
//!
//! Messages never quote a value, since any value may be a secret.

use std::fmt::Display;

use ::toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};
use serde::de::DeserializeOwned;

use super::{ConfigError, Env, text};

/// Where each key of a file stands.
#[derive(Default)]
pub struct Source {
    pub path: String,
    text: String,
    /// Each key's full path, and the offset at which its last part ends.
    keys: Vec<(Vec<String>, usize)>,
}

impl Source {
    pub fn parse<T: DeserializeOwned>(path: &str, text: &str, env: &Env) -> Result<(T, Self), ConfigError> {
        let mut source = Self { path: path.into(), text: text.into(), keys: Vec::new() };
        let (mut root, errors) = DeTable::parse_recoverable(text);
        source.note_keys(root.get_ref(), &[]);
        if let Some(error) = errors.first() {
            return Err(source.syntax_mistake(error));
        }
        for (key, value) in root.get_mut().iter_mut() {
            source.expand(value, key.get_ref(), env)?;
        }
        let parsed = serde_path_to_error::deserialize(Deserializer::from(root)).map_err(|error| {
            let offset = error.inner().span().map_or(0, |span| span.start);
            source.mistake_at(offset, error.path(), without_value(error.inner().message()))
        })?;
        Ok((parsed, source))
    }

    /// Points at `key` or, if the file lacks it, at the table that should hold it.
    pub fn mistake(&self, key: &[&str], problem: impl Display) -> ConfigError {
        let offset = (1..=key.len()).rev().find_map(|depth| self.keys.iter().find(|(path, _)| path == &key[..depth]));
        match offset {
            Some((_, offset)) => self.mistake_at(*offset, key.join("."), problem),
            None => ConfigError::setting(&key.join("."), problem),
        }
    }

    fn mistake_at(&self, offset: usize, key: impl Display, problem: impl Display) -> ConfigError {
        text::mistake(&self.path, text::line_at(&self.text, offset), format_args!("{key}: {problem}"))
    }

    fn syntax_mistake(&self, error: &::toml::de::Error) -> ConfigError {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text::line_at(&self.text, offset);
        // A stray word, such as a pasted token, is also read as a key; only one that is given a value is named.
        let is_assigned = |end: usize| {
            let value = self.text[end..].trim_start_matches([' ', '\t']).strip_prefix('=');
            value.is_some_and(|value| !value.starts_with(['=', '\n']))
        };
        let on_line = self.keys.iter().filter(|(_, end)| text::line_at(&self.text, *end) == line && is_assigned(*end));
        let pasted = self.text.lines().nth(line - 1).is_some_and(|line| line.contains(['\u{a0}', '“', '”', '‘', '’']));
        let hint = if pasted { " (the line holds curly quotes or a non-breaking space: retype them)" } else { "" };
        let problem = format!("{}{hint}", error.message());
        match on_line.min_by_key(|(_, end)| end) {
            Some((key, _)) => self.mistake_at(offset, key.join("."), problem),
            None => text::mistake(&self.path, line, problem),
        }
    }

    fn note_keys(&mut self, table: &DeTable, parent: &[String]) {
        for (key, value) in table {
            let path = [parent, &[key.get_ref().to_string()]].concat();
            if let DeValue::Table(table) = value.get_ref() {
                self.note_keys(table, &path);
            }
            self.keys.push((path, key.span().end));
        }
    }

    /// Works on parsed strings, so that a setting's value cannot add keys and a comment is left alone.
    fn expand(&self, value: &mut Spanned<DeValue>, key: &str, env: &Env) -> Result<(), ConfigError> {
        let offset = value.span().start;
        match value.get_mut() {
            DeValue::String(string) => {
                *string = text::expand(string, env).map_err(|problem| self.mistake_at(offset, key, problem))?.into();
                Ok(())
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.expand(item, key, env)),
            DeValue::Table(table) => table
                .iter_mut()
                .try_for_each(|(name, item)| self.expand(item, &format!("{key}.{}", name.get_ref()), env)),
            _ => Ok(()),
        }
    }
}

/// Serde's messages run "invalid type: string "…", expected a map".
fn without_value(message: &str) -> String {
    match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("unknown field") => format!("unknown key, expected {expected}"),
        Some((_, "u8" | "u16" | "u32" | "u64" | "usize")) => "expected a whole number, unquoted and not below 0".into(),
        Some((_, "f64")) => "expected a number, unquoted".into(),
        Some((_, "a boolean")) => "expected true or false, unquoted".into(),
        Some((_, "a sequence")) => "expected a list, such as [\"a\", \"b\"]".into(),
        Some((_, expected)) if expected == "a map" || expected.starts_with("struct ") => "expected a table".into(),
        Some((_, expected)) => format!("expected {expected}"),
        None => message.into(),
    }
}
