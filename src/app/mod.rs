//! Builds the service from its settings, and holds the use cases that front ends share. A front end reaches the
//! store only through here or through the [`Engine`].

mod administration;
mod archives;
mod conversations;
pub mod doctor;
mod files;
mod run_task;

use std::sync::Arc;

pub use administration::Administration;
pub use archives::Archives;
pub use conversations::{ConversationError, Conversations};
pub use files::Files;
use futures_util::future::join_all;

pub use crate::memory::search::SearchResult;
pub use crate::store::{
    Conversation, ConversationCursor, ConversationInfo, Coverage, DocumentPassage, DocumentStatus, FileError,
    ImportedMessage, NewFact, NewFile, Page, RunFilter, Scope, StoreError, StoredMemory, StoredMessage, StoredOwner,
    StoredPassage, UsageGroup, UsageTotal, back_up,
};
use crate::{
    config::{Config, ConfigError},
    engine::{Engine, Snapshot},
    llm::Chain,
    memory::Memory,
    store::Store,
    tools::{Registry, Toolbox},
};

#[derive(Clone)]
pub struct App {
    pub engine: Engine,
    pub conversations: Conversations,
    pub administration: Administration,
    pub files: Files,
    store: Store,
}

impl App {
    /// `tools` are the calling program's own, offered beside the configured ones.
    pub async fn open(config: &Config, tools: Registry, scope: Scope) -> Result<Self, ConfigError> {
        let chain = Chain::from_config(config)?;
        let store = Store::open(&config.database).await?;
        let snapshot = snapshot(config, chain, tools, &store).await?;
        if scope == Scope::AnyRun {
            snapshot.toolbox.warm_up().await;
        } else if let Err(error) = snapshot.toolbox.knowledge.read_now().await {
            tracing::warn!(%error, "some documents could not be read yet");
        }
        let engine = Engine::launch(config, store.clone(), snapshot, scope).await?;
        let conversations = Conversations { store: store.clone(), engine: engine.clone() };
        let administration = Administration { store: store.clone(), engine: engine.clone() };
        Ok(Self { conversations, administration, files: Files { store: store.clone() }, engine, store })
    }

    /// Gives later runs the agents, providers and tools of `config`. If it has a mistake, the old ones stay. The old
    /// tools' processes end with the last run that has them.
    pub async fn reconfigure(&self, config: &Config, tools: Registry) -> Result<(), ConfigError> {
        let snapshot = snapshot(config, Chain::from_config(config)?, tools, &self.store).await?;
        snapshot.toolbox.warm_up().await;
        // An MCP server that is slow to start again must not cost runs the tools that they have today.
        let today = self.engine.snapshot().toolbox.registry.all();
        let from_servers = today.iter().filter(|tool| tool.about.source.is_some());
        join_all(from_servers.map(|tool| snapshot.toolbox.wait_for_tool(&tool.about.name))).await;
        self.engine.replace_snapshot(snapshot);
        Ok(())
    }

    /// A random secret that is made once and then shared by every process on this database.
    pub async fn secret(&self, name: &str) -> Result<Vec<u8>, StoreError> {
        self.store.secret(name).await
    }
}

impl Engine {
    /// For a program that only starts and reads runs. `tools` are its own, offered beside the configured ones.
    pub async fn open(config: &Config, tools: Registry, scope: Scope) -> Result<Self, ConfigError> {
        Ok(App::open(config, tools, scope).await?.engine)
    }
}

async fn snapshot(config: &Config, chain: Chain, tools: Registry, store: &Store) -> Result<Snapshot, ConfigError> {
    let chain = Arc::new(chain);
    for provider in config.providers.chain.iter().filter(|_| config.engine.daily_caps.limit_cost()) {
        if provider.model_settings(&provider.model).price.is_none() {
            tracing::warn!(
                provider = &*provider.name,
                "without a `price`, ERRAND_DAILY_USD counts only costs that it reports"
            );
        }
    }
    Ok(Snapshot {
        agents: config.agents.iter().cloned().map(Arc::new).collect(),
        toolbox: Toolbox::start(config, tools, Some(store)).await?,
        memory: Memory::new(config, store.clone(), chain.clone())?,
        chain,
        daily_caps: config.engine.daily_caps,
        records_model_calls: config.engine.records_model_calls,
        tool_timeout: config.engine.tool_timeout,
    })
}
