//! Puts together the tools that the settings ask for, and checks that every tool they name can exist.

use super::{
    Registry, builtin, http,
    mcp::Servers,
    python::{Python, Unavailable},
};
use crate::net::HttpClient;
use crate::{
    config::{Config, ConfigError, ConfigFile, Env},
    store::Store,
};

/// The tools that come with Errand. Each is present only if it is enabled and can work.
pub const BUILT_IN: &[&str] = &[
    "calculator",
    "python",
    "clock",
    "web_search",
    "fetch_url",
    "weather",
    "crypto_price",
    "wolfram",
    "translate",
    "recall",
];

/// Every tool of this process, and whatever runs on their behalf.
pub struct Toolbox {
    pub registry: Registry,
    /// None if `ERRAND_TOOLS` leaves it out.
    pub python: Option<Result<Python, Unavailable>>,
    pub servers: Servers,
}

impl Toolbox {
    /// Adds to `extra`, which holds the tools of a program that uses Errand as a library. Only `recall` needs `store`.
    pub async fn start(config: &Config, extra: Registry, store: Option<&Store>) -> Result<Self, ConfigError> {
        let (registry, enabled) = (extra, enabled(&config.env)?);
        builtin::add_local(&enabled, store, &registry)?;
        let python = if enabled.contains(&"python") { Some(Python::start(&config.env).await) } else { None };
        match python {
            Some(Ok(ref python)) => registry.add(python.clone())?,
            Some(Err(Unavailable::Setting(mistake))) => return Err(mistake),
            Some(Err(ref reason)) => tracing::warn!("the python tool is left out: {reason}"),
            None => {}
        }
        let client = HttpClient::new(&config.network);
        builtin::add_remote(config, &enabled, &client, &registry)?;
        http::add_all(&config.file, &client, &registry)?;

        // MCP servers start after this line, so that their tools get their settings as they arrive.
        registry.configure(&config.file);
        let servers = Servers::start(config, &registry).await?;
        let every_server_answered = servers.health().all(|(_, health)| health.is_ok());
        if let Some(unknown) = unknown_name(&config.file, &registry) {
            if every_server_answered {
                servers.shutdown().await;
                return Err(unknown);
            }
            tracing::warn!("{unknown}; an MCP server that has not answered yet may have it");
        }
        Ok(Self { registry, python, servers })
    }

    /// For a process that will serve many runs: prepares, in the background, what makes first calls quick.
    pub async fn warm_up(&self) {
        if let Some(Ok(python)) = &self.python {
            python.warm_up().await;
        }
    }

    /// Returns once the tool `name` is registered, or every MCP server is connected. The caller limits the wait.
    pub async fn wait_for_tool(&self, name: &str) {
        self.servers.connected_or(|| self.registry.all().iter().any(|tool| tool.about.name == name)).await;
    }

    /// Ends the child processes that tools started.
    pub async fn shutdown(&self) {
        if let Some(Ok(python)) = &self.python {
            python.shutdown().await;
        }
        self.servers.shutdown().await;
    }
}

fn enabled(env: &Env) -> Result<Vec<&str>, ConfigError> {
    let names = env.list("ERRAND_TOOLS").unwrap_or_else(|| BUILT_IN.to_vec());
    match names.iter().find(|name| !BUILT_IN.contains(name)) {
        None => Ok(names),
        Some(_) if names == ["none"] => Ok(Vec::new()),
        Some(name) => {
            let problem = format!("{name:?} is not a built-in tool; choose from {}, or none", BUILT_IN.join(", "));
            Err(ConfigError::setting("ERRAND_TOOLS", problem))
        }
    }
}

/// The first place where the file names a tool that is neither present nor a built-in one that is switched off.
fn unknown_name(file: &ConfigFile, registry: &Registry) -> Option<ConfigError> {
    let present = registry.all();
    let others = present.iter().map(|tool| tool.about.name.as_str()).filter(|name| !BUILT_IN.contains(name));
    let known: Vec<&str> = BUILT_IN.iter().copied().chain(others).collect();
    let tables = file.tools.keys().map(|name| (vec!["tools", name], name));
    let lists = file.agents.iter().flat_map(|(agent, section)| {
        section.tools.iter().flatten().map(move |name| (vec!["agents", agent, "tools"], name))
    });
    let lists = lists.filter(|(_, name)| !file.mcp.contains_key(*name));
    let (key, name) = tables.chain(lists).find(|(_, name)| !known.contains(&name.as_str()))?;
    Some(file.mistake(&key, format_args!("no tool is named {name:?} (there are {})", known.join(", "))))
}
