//! The keys in `ERRAND_API_KEYS`. A name may have several, so that one can be replaced without a gap.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::config::{ConfigError, Env};

const SETTING: &str = "ERRAND_API_KEYS";
const MIN_KEY_CHARS: usize = 16;

pub(super) struct ApiKeys(Vec<Key>);

struct Key {
    name: Arc<str>,
    /// Digests all have one length, so comparing them does not give away the key's.
    digest: [u8; 32],
}

impl ApiKeys {
    pub fn from_env(env: &Env) -> Result<Option<Self>, ConfigError> {
        let Some(entries) = env.list(SETTING) else { return Ok(None) };
        let mut keys = Vec::<Key>::new();
        for (entry, number) in entries.into_iter().zip(1..) {
            // Named by its number, since any part of a mistyped entry may be the secret.
            let mistake = |problem: &str| ConfigError::setting(SETTING, format!("entry {number} {problem}"));
            let key = Key::parse(entry).map_err(|problem| mistake(&problem))?;
            if keys.iter().any(|earlier| earlier.digest == key.digest) {
                return Err(mistake("repeats an earlier key"));
            }
            keys.push(key);
        }
        if keys.is_empty() {
            return Err(ConfigError::setting(SETTING, "holds no key; write name:key,name:key"));
        }
        Ok(Some(Self(keys)))
    }

    pub fn name_of(&self, token: &str) -> Option<Arc<str>> {
        let digest = Sha256::digest(token);
        self.0.iter().find(|key| key.digest[..].ct_eq(&digest).into()).map(|key| key.name.clone())
    }
}

impl Key {
    fn parse(entry: &str) -> Result<Self, String> {
        let parts = entry.split_once(':').map(|(name, key)| (name.trim(), key.trim()));
        let (name, key) = parts.filter(|(name, _)| !name.is_empty()).ok_or("is not name:key")?;
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("has a space or a character outside ASCII in its key; put commas between entries".into());
        }
        if key.len() < MIN_KEY_CHARS {
            return Err(format!(
                "has a key shorter than {MIN_KEY_CHARS} characters; make one with `openssl rand -hex 32`"
            ));
        }
        Ok(Self { name: name.into(), digest: Sha256::digest(key).into() })
    }
}
