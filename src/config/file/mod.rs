//! `errand.toml`: agents, tools, collections, MCP servers and further providers.

mod knowledge;
mod mcp;
mod providers;

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive, path::Path};

use serde::{Deserialize, Deserializer, de::IntoDeserializer};
use serde_json::{Map, Value};

use super::{
    ConfigError, Env, Result,
    sources::{Source, expected, text},
};
use crate::domain::{Approver, Mode, Reflection};
pub use knowledge::KnowledgeSection;
pub use mcp::*;
pub use providers::*;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigFile {
    pub agents: BTreeMap<String, AgentSection>,
    pub knowledge: BTreeMap<String, KnowledgeSection>,
    pub mcp: BTreeMap<String, McpSection>,
    pub providers: BTreeMap<String, ProviderSection>,
    pub tools: BTreeMap<String, ToolSection>,
    #[serde(skip)]
    source: Source,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSection {
    pub description: String,
    pub instructions: String,
    pub tools: Option<Vec<String>>,
    #[serde(deserialize_with = "in_any_case")]
    pub mode: Option<Mode>,
    #[serde(deserialize_with = "in_any_case")]
    pub reflection: Option<Reflection>,
    pub max_steps: Option<u32>,
    pub max_retry: Option<u32>,
    pub token_budget: Option<u64>,
    pub timeout_secs: Option<u64>,
    pub require_tool: bool,
    pub callers: Option<Vec<String>>,
    #[serde(deserialize_with = "in_any_case")]
    pub memory: Option<MemoryScope>,
}

/// How far what an agent remembers reaches.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemoryScope {
    Conversation,
    User,
}

/// With `url`, an HTTP tool. Without, settings for the built-in, library or MCP tool of that name.
#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSection {
    pub description: Option<String>,
    pub method: Option<String>,
    pub url: Option<String>,
    pub headers: Option<BTreeMap<String, String>>,
    pub parameters: Option<Map<String, Value>>,
    /// The fields of its result: a list of names, or a JSON Schema.
    pub returns: Option<Value>,
    pub approval: Option<Approval>,
    pub read_only: Option<bool>,
    pub idempotent: Option<bool>,
    pub timeout_secs: Option<f64>,
}

/// `approval = true`, `false` or `"admin"`: who decides each call, if anyone.
#[derive(Default, Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Approval(pub Option<Approver>);

impl TryFrom<Value> for Approval {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Bool(is_needed) => Ok(Self(is_needed.then_some(Approver::Owner))),
            Value::String(who) if who.eq_ignore_ascii_case("admin") => Ok(Self(Some(Approver::Admin))),
            _ => Err(r#"expected true, false or "admin""#),
        }
    }
}

/// As the environment's settings of the same name are read.
fn in_any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(choice: D) -> Result<Option<T>, D::Error> {
    T::deserialize(String::deserialize(choice)?.to_lowercase().into_deserializer()).map(Some)
}

pub(super) const YEAR_SECS: u64 = 365 * 24 * 60 * 60;

impl ConfigFile {
    pub fn load(env: &Env) -> Result<Self> {
        let named = env.get("ERRAND_CONFIG");
        let path = named.unwrap_or("errand.toml");
        match text::read(path)? {
            Some(text) => Self::parse(path, &text, env),
            None if named.is_none() => Ok(Self::default()),
            None => Err(ConfigError::setting("ERRAND_CONFIG", format_args!("there is no file {path}"))),
        }
    }

    /// False for the defaults that stand in for a missing file.
    pub(super) fn exists(&self) -> bool {
        !self.source.path.is_empty()
    }

    /// `path` is what messages call the file.
    pub fn parse(path: &str, text: &str, env: &Env) -> Result<Self> {
        let (file, source) = Source::parse(path, text, env)?;
        let mut file = Self { source, ..file };
        for folder in file.knowledge.values_mut().filter_map(|collection| collection.path.as_mut()) {
            *folder = Path::new(".").join(path).with_file_name("").join(&folder);
        }
        file.knowledge.keys().try_for_each(|name| knowledge::check_collection(&file, name))?;
        file.tools.iter().try_for_each(|(name, tool)| file.check_tool(name, tool))?;
        for (name, server) in &file.mcp {
            file.check_range(&["mcp", name, "timeout_secs"], server.timeout_secs, 0.001..=YEAR_SECS as f64)?;
            file.check_range(&["mcp", name, "wait_secs"], server.wait_secs, 0.0..=600.0)?;
        }
        Ok(file)
    }

    /// An error that names the line of `key`, such as `["tools", "refund", "url"]`. `problem` must not quote the value.
    pub fn mistake(&self, key: &[&str], problem: impl Display) -> ConfigError {
        self.source.mistake(key, problem)
    }

    fn check_tool(&self, name: &str, tool: &ToolSection) -> Result<()> {
        let describes_a_request = tool.description.is_some()
            || tool.method.is_some()
            || tool.headers.is_some()
            || tool.parameters.is_some()
            || tool.returns.is_some();
        if describes_a_request && tool.url.is_none() {
            let problem =
                "missing; without it the table may hold only `approval`, `read_only`, `idempotent` and `timeout_secs`";
            return Err(self.mistake(&["tools", name, "url"], problem));
        }
        self.check_range(&["tools", name, "timeout_secs"], tool.timeout_secs, 0.001..=YEAR_SECS as f64)
    }

    pub(super) fn check_range<T: PartialOrd + Display>(
        &self,
        key: &[&str],
        value: Option<T>,
        range: RangeInclusive<T>,
    ) -> Result<()> {
        match value {
            Some(value) if !range.contains(&value) => Err(self.mistake(key, expected(&range))),
            _ => Ok(()),
        }
    }
}
