//! Names for runs, conversations and the people who own them.

use std::{fmt, str::FromStr, sync::Arc};

use uuid::Uuid;

/// The agent of a request that names none.
pub const DEFAULT_AGENT: &str = "default";

/// A version 7 UUID, so that ids sort by age.
pub type RunId = Uuid;

/// One process, for as long as it lives.
pub type WorkerId = Uuid;

/// A step's number within its plan.
pub type StepId = i64;

/// A conversation's row. Never reused, so late work cannot reach a conversation that was erased and made again.
pub type ConversationKey = i64;

/// Who a run or a conversation belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Local,
    Key { name: Arc<str>, user: Option<Arc<str>> },
    Jwt { issuer: Arc<str>, subject: Arc<str> },
}

impl Owner {
    /// The key's name or the token's issuer, which an agent's `callers` lists.
    pub fn caller(&self) -> Option<&str> {
        match self {
            Self::Local => None,
            Self::Key { name: caller, .. } | Self::Jwt { issuer: caller, .. } => Some(caller),
        }
    }

    /// A key that names no user may stand for many people.
    pub fn is_one_person(&self) -> bool {
        !matches!(self, Self::Key { user: None, .. })
    }

    /// The end user, if the caller named one.
    pub fn user(&self) -> Option<&str> {
        match self {
            Self::Local => None,
            Self::Key { user, .. } => user.as_deref(),
            Self::Jwt { subject, .. } => Some(subject),
        }
    }
}

/// `local`, `key:NAME`, `key:NAME:USER` or `jwt:ISSUER#SUBJECT`.
impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("local"),
            Self::Key { name, user: None } => write!(f, "key:{name}"),
            Self::Key { name, user: Some(user) } => write!(f, "key:{name}:{user}"),
            Self::Jwt { issuer, subject } => write!(f, "jwt:{issuer}#{subject}"),
        }
    }
}

/// As it is displayed, where `key:` may be left out.
impl FromStr for Owner {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "local" {
            return Ok(Self::Local);
        }
        if let Some(token) = text.strip_prefix("jwt:") {
            let named = token.split_once('#').filter(|(_, subject)| !subject.is_empty());
            let (issuer, subject) = named.ok_or("write a token's owner as jwt:ISSUER#SUBJECT")?;
            return Ok(Self::Jwt { issuer: issuer.into(), subject: subject.into() });
        }
        let key = text.strip_prefix("key:").unwrap_or(text);
        match key.split_once(':').map_or((key, None), |(name, user)| (name, Some(user))) {
            ("", _) | (_, Some("")) => Err("write a key's owner as key:NAME or key:NAME:USER"),
            (name, user) => Ok(Self::Key { name: name.into(), user: user.map(Into::into) }),
        }
    }
}

/// Whether `id` can name a conversation: 1 to 128 printable characters.
pub fn is_conversation_id(id: &str) -> bool {
    !id.is_empty() && id.chars().count() <= 128 && !id.chars().any(char::is_control)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_owner_can_be_named() {
        let owner = Owner::from_str;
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
