//! The agents, providers and tools that one set of settings gives. A run keeps the snapshot that it was claimed
//! under, so replacing it disturbs nothing that is under way.

use std::{sync::Arc, time::Duration};

use crate::{
    config::{AgentSettings, DailyCaps},
    domain::{DEFAULT_AGENT, Owner},
    knowledge::Collection,
    llm::Chain,
    memory::Memory,
    tools::{Registered, Toolbox},
};

pub struct Snapshot {
    /// The default agent comes first.
    pub agents: Vec<Arc<AgentSettings>>,
    pub chain: Arc<Chain>,
    pub toolbox: Toolbox,
    pub memory: Memory,
    pub tool_timeout: Duration,
    pub daily_caps: DailyCaps,
    pub records_model_calls: bool,
}

impl Snapshot {
    /// To anyone else, an agent that does not admit them does not exist.
    pub fn agents_of(&self, owner: &Owner) -> impl Iterator<Item = &Arc<AgentSettings>> {
        self.agents.iter().filter(|agent| agent.admits(owner))
    }

    pub fn agent(&self, owner: &Owner, name: Option<&str>) -> Option<&Arc<AgentSettings>> {
        self.agents_of(owner).find(|agent| agent.name == name.unwrap_or(DEFAULT_AGENT))
    }

    pub fn tools_of(&self, agent: &AgentSettings, owner: &Owner) -> Vec<Arc<Registered>> {
        self.toolbox.registry.select(&agent.tools, agent.remembers(owner))
    }

    /// Those that one of the owner's agents can search.
    pub fn collections_of(&self, owner: &Owner) -> Vec<Arc<Collection>> {
        let tools: Vec<_> = self.agents_of(owner).flat_map(|agent| self.tools_of(agent, owner)).collect();
        let is_offered = |it: &&Arc<Collection>| tools.iter().any(|tool| tool.about.name == it.tool_name());
        self.toolbox.knowledge.collections.iter().filter(is_offered).cloned().collect()
    }
}
