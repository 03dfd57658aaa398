//! Puts together the tools that the settings ask for, and checks that every tool they name can exist.

use std::time::Duration;

use super::{
    Registry, builtin, http,
    knowledge::SearchCollection,
    mcp::Servers,
    outbound, personal,
    python::{Python, Unavailable},
};
use crate::{
    config::{BUILT_IN, Config, ConfigError, ConfigFile, READ_FILE},
    knowledge::{self, Knowledge},
    net::HttpClient,
    store::Store,
};

/// The tool may have been removed, and the server that is down may have nothing to do with it.
const LONGEST_TOOL_WAIT: Duration = Duration::from_secs(20);

/// Every tool of this process, and whatever runs on their behalf.
pub struct Toolbox {
    pub registry: Registry,
    /// None if `ERRAND_TOOLS` leaves it out.
    pub python: Option<Result<Python, Unavailable>>,
    pub servers: Servers,
    pub knowledge: Knowledge,
}

impl Toolbox {
    /// Adds to `extra`, which holds the tools of a program that uses Errand as a library. Some need `store`.
    pub async fn start(config: &Config, extra: Registry, store: Option<&Store>) -> Result<Self, ConfigError> {
        let (registry, settings) = (extra, &config.tools);
        let python =
            if settings.enables("python") { Some(Python::start(settings.python.clone(), store).await) } else { None };
        match python.as_ref().map(|started| started.as_ref().map(Python::lacks_files)) {
            Some(Err(reason)) => tracing::warn!("the python tool is left out: {reason}"),
            Some(Ok(Some(reason))) => tracing::warn!("the python tool can't open or save files: {reason}"),
            _ => {}
        }
        let client = HttpClient::with(&config.network, outbound::compressed);
        builtin::add_all(config, &client, store, python.iter().flatten().next(), &registry)?;
        http::add_all(&config.file, &client, &registry)?;
        check_collection_names(&config.file, |name| {
            let is_built_in = BUILT_IN.iter().chain(&personal::NAMES).chain(&[READ_FILE]).any(|it| *it == name);
            let tool = (is_built_in || registry.has(name)).then(|| "a tool".into());
            tool.or_else(|| config.file.mcp.contains_key(name).then(|| "an MCP server".into()))
        })?;
        let mut knowledge = Knowledge::default();
        if let Some(store) = store {
            knowledge = Knowledge::open(config, store).await?;
            knowledge.collections.iter().try_for_each(|it| registry.add(SearchCollection(it.clone())))?;
            personal::add_all(config, store, &registry)?;
        }

        // MCP servers start after this line, so that their tools get their settings as they arrive.
        registry.configure(&config.file);
        let servers = Servers::start(config, &registry).await?;
        let of_server = |name: &str| Some(format!("a tool of the MCP server {}", servers.server_of(name)?));
        if let Err(clash) = check_collection_names(&config.file, of_server) {
            servers.shutdown().await;
            return Err(clash);
        }
        let every_server_answered = servers.health().all(|(_, health)| health.is_ok());
        if let Some(unknown) = unknown_name(config, &registry) {
            if every_server_answered {
                servers.shutdown().await;
                return Err(unknown);
            }
            tracing::warn!("{unknown}; an MCP server that has not answered yet may have it");
        }
        Ok(Self { registry, python, servers, knowledge })
    }

    /// For a process that will serve many runs: prepares, in the background, what makes first calls quick.
    pub async fn warm_up(&self) {
        if let Some(Ok(python)) = &self.python {
            python.warm_up().await;
        }
    }

    /// Returns once the tool `name` is registered, or every MCP server is connected, or the wait has grown too long.
    pub async fn wait_for_tool(&self, name: &str) {
        tokio::time::timeout(LONGEST_TOOL_WAIT, self.servers.connected_or(|| self.registry.has(name))).await.ok();
    }

    /// Ends the child processes that tools started.
    pub async fn shutdown(&self) {
        if let Some(Ok(python)) = &self.python {
            python.shutdown().await;
        }
        self.servers.shutdown().await;
    }
}

/// An agent's list may hold a collection's name or its tool's, so neither may mean anything else. `holder` says what
/// else has a name.
fn check_collection_names(file: &ConfigFile, holder: impl Fn(&str) -> Option<String>) -> Result<(), ConfigError> {
    for collection in file.knowledge.keys() {
        let tool = knowledge::tool_name(collection);
        let other_collection = file.knowledge.contains_key(&tool).then(|| "another collection".into());
        let clashes = [(collection, holder(collection)), (&tool, holder(&tool).or(other_collection))];
        if let Some((name, holder)) = clashes.into_iter().find_map(|(name, holder)| Some((name, holder?))) {
            let problem = format!("it needs the name {name:?}, which {holder} has: rename one");
            return Err(file.mistake(&["knowledge", collection], problem));
        }
    }
    Ok(())
}

/// The first place where the file names a tool that is neither present nor a built-in one that is switched off.
fn unknown_name(config: &Config, registry: &Registry) -> Option<ConfigError> {
    let (file, present) = (&config.file, registry.all());
    let others = present
        .iter()
        .map(|tool| tool.about.name.as_str())
        .filter(|name| !BUILT_IN.contains(name) && *name != READ_FILE);
    let personal = personal::NAMES.into_iter().filter(|_| config.has_user_memory());
    let known: Vec<&str> = BUILT_IN.iter().copied().chain([READ_FILE]).chain(personal).chain(others).collect();
    let tables = file.tools.keys().map(|name| (vec!["tools", name], name));
    let lists = file.agents.iter().flat_map(|(agent, section)| {
        section.tools.iter().flatten().map(move |name| (vec!["agents", agent, "tools"], name))
    });
    let lists = lists.filter(|(_, name)| !file.mcp.contains_key(*name) && !file.knowledge.contains_key(*name));
    let (key, name) = tables.chain(lists).find(|(_, name)| !known.contains(&name.as_str()))?;
    Some(file.mistake(&key, format_args!("no tool is named {name:?} (there are {})", known.join(", "))))
}
