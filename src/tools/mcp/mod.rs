//! The MCP client: offers the tools of each `[mcp.NAME]` server, and keeps those servers running.

mod catalog;
mod connection;
mod http;
mod messages;
mod process;
mod server;
mod supervisor;
mod tool;

use std::{sync::Arc, time::Duration};

use futures_util::future::{join_all, select_all};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use self::{catalog::Catalog, server::McpServer};
use super::Registry;
use crate::{
    config::{Config, ConfigError},
    supervise::supervise,
};

const DEFAULT_WAIT: Duration = Duration::from_secs(5);

/// Dropping this also ends the servers, but does not wait for them.
pub struct Servers {
    servers: Vec<Arc<McpServer>>,
    catalog: Arc<Catalog>,
    tasks: TaskTracker,
    stop: DropGuard,
}

impl Servers {
    /// Waits a short while for each server's first answer. One that is down or slow is tried again in the
    /// background, and its tools join `registry` when it answers.
    pub async fn start(config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        let servers = config.file.mcp.iter().map(|(name, section)| McpServer::new(name, section, config).map(Arc::new));
        let servers = servers.collect::<Result<Vec<_>, _>>()?;
        let catalog = Arc::new(Catalog::new(registry, config.file.mcp.keys()));
        let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
        for server in &servers {
            let (server, catalog, stop) = (server.clone(), catalog.clone(), stop.clone());
            tasks.spawn(supervise("MCP server", move || {
                supervisor::keep_connected(server.clone(), catalog.clone(), stop.clone())
            }));
        }
        tasks.close();
        let this = Self { servers, catalog, tasks, stop: stop.drop_guard() };
        let waits = this.servers.iter().map(|server| {
            let wait = server.section.wait_secs.map_or(DEFAULT_WAIT, Duration::from_secs_f64);
            tokio::time::timeout(wait, server.settled())
        });
        join_all(waits).await;
        Ok(this)
    }

    /// Each server's name, with what is wrong if it is not connected.
    pub fn health(&self) -> impl Iterator<Item = (&str, Result<(), String>)> {
        self.servers.iter().map(|server| (server.name.as_str(), server.health()))
    }

    /// A server that has answered and offers a tool of this name.
    pub(super) fn server_of(&self, tool: &str) -> Option<String> {
        self.catalog.server_of(tool)
    }

    /// Returns once every server is connected, or `is_enough` holds. It is asked whenever a server's tools change.
    pub(super) async fn connected_or(&self, is_enough: impl Fn() -> bool) {
        let mut states: Vec<_> = self.servers.iter().map(|server| server.state.subscribe()).collect();
        while !is_enough() && self.health().any(|(_, health)| health.is_err()) {
            let _ = select_all(states.iter_mut().map(|state| Box::pin(state.changed()))).await;
        }
    }

    /// Closes every connection, and returns once the servers that Errand started have gone.
    pub async fn shutdown(&self) {
        self.stop.token().cancel();
        self.tasks.wait().await;
    }
}
