//! Names the tools of all servers, and keeps the registry in step with them.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex},
};

use rmcp::model::Tool as ListedTool;
use sha2::{Digest, Sha256};

use super::{server::McpServer, tool::McpTool};
use crate::{
    llm::parse::PLAN_TOOL,
    tools::{BUILT_IN, Registered, Registry},
};

/// The longest name that every provider takes.
const MAX_NAME_CHARS: usize = 64;

pub struct Catalog {
    registry: Registry,
    /// Names that mean something else already.
    reserved: HashSet<String>,
    /// An agent's list may hold these, so no server's tool may have another server's name.
    servers: Vec<String>,
    /// By the name of the server.
    listed: Mutex<BTreeMap<String, Vec<McpTool>>>,
}

impl Catalog {
    pub fn new<'a>(registry: &Registry, servers: impl Iterator<Item = &'a String>) -> Self {
        let mut reserved: HashSet<_> =
            registry.all().iter().map(|tool| tool.about.name.clone()).filter(|name| registry.has(name)).collect();
        reserved.extend(registry.all().iter().filter_map(|tool| tool.about.group.clone()));
        reserved.extend(BUILT_IN.iter().chain(&[PLAN_TOOL]).map(|name| name.to_string()));
        Self { registry: registry.clone(), reserved, servers: servers.cloned().collect(), listed: Mutex::default() }
    }

    /// A server whose tool wants this name, whether or not it got it.
    pub fn server_of(&self, name: &str) -> Option<String> {
        let listed = self.listed.lock().expect("never poisoned");
        listed.values().flatten().find(|tool| tool.name == name).map(|tool| tool.server.name.clone())
    }

    /// Replaces what `server` offered before. When two servers want one name neither gets it, so that a name
    /// does not depend on which of them answered first.
    pub fn offer(&self, server: &Arc<McpServer>, tools: Vec<ListedTool>) {
        let mut listed = self.listed.lock().expect("never poisoned");
        let offered = |listed: ListedTool| {
            let name = acceptable(&(server.section.prefix.clone() + &listed.name));
            McpTool { name, server: server.clone(), listed }
        };
        listed.insert(server.name.clone(), tools.into_iter().map(offered).collect());
        let wanted = listed.values().flatten();
        let mut given = HashSet::new();
        let registered = wanted.clone().filter_map(|McpTool { name: own, server, listed: tool }| {
            let is_taken = |name: &String| {
                self.reserved.contains(name)
                    || (self.servers.contains(name) && *name != server.name)
                    || wanted.clone().filter(|other| other.name == *name).count() > usize::from(name == own)
                    || given.contains(name)
            };
            let qualified = format!("{}_{}", server.name, tool.name);
            let choices = [own.clone(), acceptable(&qualified), with_digest(&acceptable(&qualified), &qualified)];
            let name = choices.into_iter().find(|name| !is_taken(name))?;
            given.insert(name.clone());
            Registered::new(McpTool { name, server: server.clone(), listed: tool.clone() })
                .inspect_err(|error| tracing::warn!(server = server.name, %error, "an MCP tool is left out"))
                .ok()
        });
        self.registry.replace_sourced(registered.collect());
    }
}

/// Letters, digits, `_` and `-`, not starting with a digit or `-`, and not too long.
fn acceptable(name: &str) -> String {
    let lead = if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') { "" } else { "_" };
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let clean: String = lead.chars().chain(name.chars().map(allowed)).collect();
    if clean.len() > MAX_NAME_CHARS { with_digest(&clean, name) } else { clean }
}

/// Tells apart names that cleaning or cutting would make the same.
fn with_digest(clean: &str, original: &str) -> String {
    let digest: String = Sha256::digest(original)[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{clean:.kept$}_{digest}", kept = MAX_NAME_CHARS - 1 - digest.len())
}
