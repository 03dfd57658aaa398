//! Named agents: what `errand.toml` says of each, over the service's defaults.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use crate::{
    config::{AgentSection, Config, ConfigError},
    domain::{Mode, Owner, Reflection},
    tools::{BUILT_IN, Registered, Registry},
};

pub const DEFAULT_AGENT: &str = "default";
pub const MAX_STEPS: RangeInclusive<u32> = 1..=50;

pub struct Agent {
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
    tools: Selection,
    callers: Option<Vec<String>>,
}

/// Names of tools, or of MCP servers for all of theirs.
enum Selection {
    Listed(Vec<String>),
    BuiltInAndAllBut(Vec<String>),
}

impl Agent {
    pub fn tools(&self, registry: &Registry) -> Vec<Arc<Registered>> {
        let among = |names: &[String], tool: &Registered| names.iter().any(|name| tool.answers_to(name));
        let mut tools = registry.all();
        tools.retain(|tool| match &self.tools {
            Selection::Listed(names) => among(names, tool),
            Selection::BuiltInAndAllBut(names) => BUILT_IN.contains(&&*tool.spec.name) || !among(names, tool),
        });
        tools
    }

    /// The local owner is whoever runs the process, and may use every agent.
    pub fn admits(&self, owner: &Owner) -> bool {
        (self.callers.as_ref().zip(owner.caller()))
            .is_none_or(|(callers, caller)| callers.iter().any(|it| it == caller))
    }
}

pub struct Agents(Vec<Arc<Agent>>);

impl Agents {
    pub fn from_config(Config { env, file }: &Config) -> Result<Self, ConfigError> {
        let mode = env.choice("AGENT_MODE")?.unwrap_or(Mode::Plan);
        let reflection = env.choice("AGENT_REFLECTION")?.unwrap_or(Reflection::Auto);
        let max_steps = env.number("AGENT_MAX_STEP", MAX_STEPS)?.unwrap_or(10);
        let max_retry = env.number("AGENT_MAX_RETRY", 0..=20)?.unwrap_or(3);
        let token_budget = env.number("AGENT_TOKEN_BUDGET", 1..=1_000_000_000)?.unwrap_or(200_000);
        let timeout = env.seconds("AGENT_TIMEOUT_SECS")?.unwrap_or(Duration::from_secs(600));
        let listed: Vec<_> = file.agents.values().flat_map(|agent| agent.tools.iter().flatten().cloned()).collect();

        let mut sections = file.agents.clone();
        let default = sections.remove_entry(DEFAULT_AGENT).unwrap_or_else(|| (DEFAULT_AGENT.into(), <_>::default()));
        let agent = |(name, section): (String, AgentSection)| Agent {
            tools: match section.tools {
                None if name == DEFAULT_AGENT => Selection::BuiltInAndAllBut(listed.clone()),
                tools => Selection::Listed(tools.unwrap_or_default()),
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
        };
        Ok(Self([default].into_iter().chain(sections).map(agent).map(Arc::new).collect()))
    }

    pub fn default(&self) -> &Arc<Agent> {
        &self.0[0]
    }

    /// To anyone else, an agent that does not admit them does not exist.
    pub fn open_to(&self, owner: &Owner) -> impl Iterator<Item = &Arc<Agent>> {
        self.0.iter().filter(|agent| agent.admits(owner))
    }

    pub fn find(&self, owner: &Owner, name: Option<&str>) -> Option<&Arc<Agent>> {
        self.open_to(owner).find(|agent| agent.name == name.unwrap_or(DEFAULT_AGENT))
    }
}
