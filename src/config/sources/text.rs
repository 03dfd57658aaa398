//! What `.env` and `errand.toml` share: reading the file, naming a line, and `${NAME}`.

use std::{fmt::Display, io};

use super::{ConfigError, Env};

/// The file's text with `\n` line ends, or `None` if there is no such file.
pub fn read(path: &str) -> Result<Option<String>, ConfigError> {
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(ConfigError::setting(path, error)),
    };
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    match text.find([char::REPLACEMENT_CHARACTER, '\0']) {
        Some(offset) => Err(mistake(path, line_at(&text, offset), "not UTF-8 text: save the file as UTF-8")),
        None => Ok(Some(text)),
    }
}

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

pub fn mistake(path: &str, line: usize, problem: impl Display) -> ConfigError {
    ConfigError(format!("{path}, line {line}: {problem}"))
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Replaces each `${NAME}`, once: what a setting holds is never read as syntax. `$${` stands for `${`.
pub fn expand(text: &str, env: &Env) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after
            .split_once('}')
            .filter(|(name, _)| is_name(name))
            .ok_or("`${` must begin a ${NAME}; write `$${` for the characters themselves")?;
        let value = env.get(name).ok_or_else(|| format!("{name} is not set: set it in the environment or in .env"))?;
        expanded.push_str(value);
        rest = after;
    }
    Ok(expanded + rest)
}
