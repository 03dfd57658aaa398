//! The state of the connection to one server, which its supervisor sets and its tools wait for.

use std::sync::Arc;

use tokio::sync::{Notify, watch};

use super::connection::{McpSession, McpTransport};
use crate::config::{Config, ConfigError, McpSection};

pub struct McpServer {
    pub name: String,
    pub section: McpSection,
    pub transport: McpTransport,
    /// Also changes when the list of tools does.
    pub state: watch::Sender<ConnectionState>,
    /// A call is waiting, so the pause between attempts ends now.
    pub wanted: Notify,
}

#[derive(Clone)]
pub enum ConnectionState {
    Connecting,
    Up(Arc<McpSession>),
    Down(String),
}

impl McpServer {
    pub fn new(name: &str, section: &McpSection, config: &Config) -> Result<Self, ConfigError> {
        let transport = McpTransport::new(name, section, config)?;
        let state = watch::Sender::new(ConnectionState::Connecting);
        Ok(Self { name: name.to_owned(), section: section.clone(), transport, state, wanted: Notify::new() })
    }

    pub fn health(&self) -> Result<(), String> {
        match &*self.state.borrow() {
            ConnectionState::Up(_) => Ok(()),
            ConnectionState::Connecting => Err("it has not answered yet".into()),
            ConnectionState::Down(reason) => Err(reason.clone()),
        }
    }

    /// The open session. If there is none, this waits for one more attempt.
    pub async fn session(&self) -> Option<Arc<McpSession>> {
        self.state.send_if_modified(|state| {
            let is_lost = !matches!(state, ConnectionState::Up(session) if !session.is_transport_closed());
            if is_lost {
                *state = ConnectionState::Connecting;
                self.wanted.notify_one();
            }
            is_lost
        });
        self.settled().await
    }

    /// Has `broken` replaced, unless it already has been. Calls that are still using it may finish.
    pub fn replace(&self, broken: &Arc<McpSession>) {
        self.state.send_modify(|state| {
            if matches!(state, ConnectionState::Up(session) if Arc::ptr_eq(session, broken)) {
                *state = ConnectionState::Down("the connection was lost".into());
            }
        });
    }

    /// Waits for the attempt that is under way, if there is one.
    pub async fn settled(&self) -> Option<Arc<McpSession>> {
        match &*self.state.subscribe().wait_for(|state| !matches!(state, ConnectionState::Connecting)).await.ok()? {
            ConnectionState::Up(session) => Some(session.clone()),
            _ => None,
        }
    }
}
