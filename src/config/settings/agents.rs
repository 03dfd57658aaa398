//! Named agents: what `errand.toml` says of each, over the environment's defaults.

use std::{ops::RangeInclusive, time::Duration};

use super::JwtSettings;
use crate::{
    config::{AgentSection, ConfigError, ConfigFile, Env, MemoryScope, file::YEAR_SECS},
    domain::{DEFAULT_AGENT, Mode, Owner, Reflection},
};

pub const MAX_STEPS: RangeInclusive<u32> = 1..=50;
const MAX_RETRY: RangeInclusive<u32> = 0..=20;
const TOKEN_BUDGET: RangeInclusive<u64> = 1..=1_000_000_000;

#[derive(Clone)]
pub struct AgentSettings {
    pub name: String,
    pub description: String,
    pub instructions: String,
    pub mode: Mode,
    pub reflection: Reflection,
    pub max_steps: u32,
    pub max_retry: u32,
    pub token_budget: u64,
    pub timeout: Duration,
    pub require_tool: bool,
    pub tools: ToolSelection,
    pub callers: Option<Vec<String>>,
    pub memory: MemoryScope,
}

/// Names of tools, or of MCP servers and collections for theirs.
#[derive(Clone)]
pub enum ToolSelection {
    Listed(Vec<String>),
    BuiltInAndAllBut(Vec<String>),
}

impl AgentSettings {
    /// The default agent comes first.
    pub(in crate::config) fn read(env: &Env, file: &ConfigFile, jwt: &JwtSettings) -> Result<Vec<Self>, ConfigError> {
        let mode = env.choice("AGENT_MODE")?.unwrap_or(Mode::Plan);
        let reflection = env.choice("AGENT_REFLECTION")?.unwrap_or(Reflection::Auto);
        let max_steps = env.number("AGENT_MAX_STEP", MAX_STEPS)?.unwrap_or(10);
        let max_retry = env.number("AGENT_MAX_RETRY", MAX_RETRY)?.unwrap_or(3);
        let token_budget = env.number("AGENT_TOKEN_BUDGET", TOKEN_BUDGET)?.unwrap_or(200_000);
        let timeout = env.seconds("AGENT_TIMEOUT_SECS")?.unwrap_or(Duration::from_secs(600));
        let listed = file.agents.values().flat_map(|agent| agent.tools.iter().flatten());
        // With JWTs anybody who can sign in reaches the default agent, so it gets no collection unasked.
        let withheld: Vec<_> = listed.chain(file.knowledge.keys().filter(|_| jwt.is_on())).cloned().collect();

        file.agents.iter().try_for_each(|(name, section)| check(file, name, section))?;
        let mut sections = file.agents.clone();
        let default = sections.remove_entry(DEFAULT_AGENT).unwrap_or_else(|| (DEFAULT_AGENT.into(), <_>::default()));
        let agent = |(name, section): (String, AgentSection)| Self {
            tools: match section.tools {
                None if name == DEFAULT_AGENT => ToolSelection::BuiltInAndAllBut(withheld.clone()),
                tools => ToolSelection::Listed(tools.unwrap_or_default()),
            },
            name,
            description: section.description,
            instructions: section.instructions,
            mode: section.mode.unwrap_or(mode),
            reflection: section.reflection.unwrap_or(reflection),
            max_steps: section.max_steps.unwrap_or(max_steps),
            max_retry: section.max_retry.unwrap_or(max_retry),
            token_budget: section.token_budget.unwrap_or(token_budget),
            timeout: section.timeout_secs.map_or(timeout, Duration::from_secs),
            require_tool: section.require_tool,
            callers: section.callers,
            memory: section.memory.unwrap_or(MemoryScope::Conversation),
        };
        Ok([default].into_iter().chain(sections).map(agent).collect())
    }

    /// Whether its runs have this owner's personal memory.
    pub fn remembers(&self, owner: &Owner) -> bool {
        self.memory == MemoryScope::User && owner.is_one_person()
    }

    /// The local owner is whoever runs the process, and may use every agent.
    pub fn admits(&self, owner: &Owner) -> bool {
        (self.callers.as_ref().zip(owner.caller()))
            .is_none_or(|(callers, caller)| callers.iter().any(|it| it == caller))
    }
}

fn check(file: &ConfigFile, name: &str, agent: &AgentSection) -> Result<(), ConfigError> {
    if name.is_empty() || name.chars().any(|c| c.is_whitespace() || c.is_control()) {
        return Err(file.mistake(&["agents", name], "an agent's name is one word"));
    }
    file.check_range(&["agents", name, "max_steps"], agent.max_steps, MAX_STEPS)?;
    file.check_range(&["agents", name, "max_retry"], agent.max_retry, MAX_RETRY)?;
    file.check_range(&["agents", name, "token_budget"], agent.token_budget, TOKEN_BUDGET)?;
    file.check_range(&["agents", name, "timeout_secs"], agent.timeout_secs, 1..=YEAR_SECS)?;
    if agent.require_tool && agent.tools.as_ref().map_or(name != DEFAULT_AGENT, Vec::is_empty) {
        return Err(file.mistake(&["agents", name, "require_tool"], "the agent lists no `tools` to call"));
    }
    Ok(())
}
