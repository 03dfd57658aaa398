//! The agents, providers and tools that one set of settings gives. A run keeps the snapshot that it was claimed
//! under, so replacing it disturbs nothing that is under way.

use std::{sync::Arc, time::Duration};

use crate::{
    config::AgentSettings,
    domain::{DEFAULT_AGENT, Owner},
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
}

impl Snapshot {
    /// To anyone else, an agent that does not admit them does not exist.
    pub fn agents_of(&self, owner: &Owner) -> impl Iterator<Item = &Arc<AgentSettings>> {
        self.agents.iter().filter(|agent| agent.admits(owner))
    }

    pub fn agent(&self, owner: &Owner, name: Option<&str>) -> Option<&Arc<AgentSettings>> {
        self.agents_of(owner).find(|agent| agent.name == name.unwrap_or(DEFAULT_AGENT))
    }

    pub fn tools_of(&self, agent: &AgentSettings) -> Vec<Arc<Registered>> {
        self.toolbox.registry.select(&agent.tools)
    }
}
