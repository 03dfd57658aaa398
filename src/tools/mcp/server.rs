//! Keeps one server connected, and starts it again when it dies.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    catalog::Catalog,
    connection::{Client, Endpoint, Session},
    process::Process,
};
use crate::config::McpSection;

/// Long enough for a launcher to download the server.
const ANSWER_TIME: Duration = Duration::from_secs(90);
const CLOSE_TIME: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub struct Server {
    pub name: String,
    pub section: McpSection,
    pub endpoint: Endpoint,
    state: watch::Sender<State>,
    /// A call is waiting, so the pause between attempts ends now.
    wanted: Notify,
}

#[derive(Clone)]
pub enum State {
    Connecting,
    Up(Arc<Session>),
    Down(String),
}

impl Server {
    pub fn new(name: &str, section: &McpSection, endpoint: Endpoint) -> Self {
        let state = watch::Sender::new(State::Connecting);
        Self { name: name.to_owned(), section: section.clone(), endpoint, state, wanted: Notify::new() }
    }

    pub fn health(&self) -> Result<(), String> {
        match &*self.state.borrow() {
            State::Up(_) => Ok(()),
            State::Connecting => Err("it has not answered yet".into()),
            State::Down(reason) => Err(reason.clone()),
        }
    }

    /// Changes when the connection or the list of tools does.
    pub fn watch(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    pub async fn first_attempt(&self) {
        self.settled().await;
    }

    /// The open session. If there is none, this waits for one more attempt.
    pub async fn session(&self) -> Option<Arc<Session>> {
        self.state.send_if_modified(|state| {
            let is_lost = !matches!(state, State::Up(session) if !session.is_transport_closed());
            if is_lost {
                *state = State::Connecting;
                self.wanted.notify_one();
            }
            is_lost
        });
        self.settled().await
    }

    /// Has `broken` replaced, unless it already has been. Calls that are still using it may finish.
    pub fn replace(&self, broken: &Arc<Session>) {
        self.state.send_modify(|state| {
            if matches!(state, State::Up(session) if Arc::ptr_eq(session, broken)) {
                *state = State::Down("the connection was lost".into());
            }
        });
    }

    async fn settled(&self) -> Option<Arc<Session>> {
        match &*self.state.subscribe().wait_for(|state| !matches!(state, State::Connecting)).await.ok()? {
            State::Up(session) => Some(session.clone()),
            _ => None,
        }
    }

    pub async fn supervise(self: Arc<Self>, catalog: Arc<Catalog>, stop: CancellationToken) {
        let (mut pause, mut last_reason) = (FIRST_PAUSE, String::new());
        while !stop.is_cancelled() {
            let (began, mut process, mut was_up) = (Instant::now(), None, false);
            let Some(Err(mut reason)) = stop.run_until_cancelled(self.serve(&catalog, &mut process, &mut was_up)).await
            else {
                self.close(process).await;
                break;
            };
            if was_up {
                // Calls that arrive from now on wait for the next attempt.
                self.state.send_replace(State::Connecting);
            }
            if let Some(process) = process
                && let last_words = process.stop().await
                && !last_words.is_empty()
            {
                reason += &format!("; it last said: {last_words}");
            }
            if !was_up {
                self.state.send_replace(State::Down(reason.clone()));
            }
            if was_up || reason != last_reason {
                tracing::warn!(server = self.name, reason, "MCP server is down; trying again in the background");
            }
            last_reason = reason;
            pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
            stop.run_until_cancelled(async {
                tokio::select! { () = sleep(pause) => {} () = self.wanted.notified() => {} }
            })
            .await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        self.state.send_replace(State::Down("the service is stopping".into()));
    }

    /// Connects, and keeps the catalog current until the connection is lost.
    async fn serve(
        self: &Arc<Self>,
        catalog: &Catalog,
        process: &mut Option<Process>,
        was_up: &mut bool,
    ) -> Result<Infallible, String> {
        let client = Client::default();
        let session =
            Arc::new(in_time(self.endpoint.connect(&self.name, &self.section, client.clone(), process)).await?);
        let list = || async { session.list_all_tools().await.map_err(|error| self.endpoint.describe(&error)) };
        catalog.offer(self, in_time(list()).await?);
        self.state.send_replace(State::Up(session.clone()));
        *was_up = true;
        tracing::info!(server = self.name, "MCP server is connected");
        let mut state = self.state.subscribe();
        loop {
            let exited = async {
                match process {
                    Some(process) => process.exited().await,
                    None => std::future::pending().await,
                }
            };
            let replaced = async { state.wait_for(|state| !matches!(state, State::Up(_))).await.is_ok() };
            tokio::select! {
                () = client.tools_changed.notified() => {
                    catalog.offer(self, in_time(list()).await?);
                    self.state.send_modify(|_| ());
                }
                () = exited => return Err("its process ended".into()),
                _ = replaced => return Err("the connection was lost".into()),
            }
        }
    }

    async fn close(&self, process: Option<Process>) {
        if let State::Up(session) = self.state.send_replace(State::Connecting)
            && let Some(mut session) = Arc::into_inner(session)
        {
            let _ = session.close_with_timeout(CLOSE_TIME).await;
        }
        if let Some(process) = process {
            process.stop().await;
        }
    }
}

async fn in_time<T>(answer: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(ANSWER_TIME, answer).await.unwrap_or_else(|_| Err(format!("no answer in {} s", ANSWER_TIME.as_secs())))
}
