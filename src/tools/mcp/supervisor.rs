//! Keeps one server connected and its tools listed, and starts it again when it dies.

use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use rmcp::{
    ServiceError,
    model::{PaginatedRequestParams, Tool as ListedTool},
};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    catalog::Catalog,
    connection::{McpSession, SessionHandler},
    process::Process,
    server::{ConnectionState, McpServer},
};

/// Long enough for a launcher to download the server.
const ANSWER_TIME: Duration = Duration::from_secs(90);
const CLOSE_TIME: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const MAX_LIST_PAGES: usize = 200;

pub async fn keep_connected(server: Arc<McpServer>, catalog: Arc<Catalog>, stop: CancellationToken) {
    let (mut pause, mut last_reason) = (FIRST_PAUSE, String::new());
    while !stop.is_cancelled() {
        let (began, mut process, mut was_up) = (Instant::now(), None, false);
        let Some(Err(mut reason)) = stop.run_until_cancelled(serve(&server, &catalog, &mut process, &mut was_up)).await
        else {
            close(&server, process).await;
            break;
        };
        if was_up {
            // Calls that arrive from now on wait for the next attempt.
            server.state.send_replace(ConnectionState::Connecting);
        }
        if let Some(process) = process
            && let last_error = process.stop().await
            && !last_error.is_empty()
        {
            reason += &format!("; it last said: {last_error}");
        }
        if !was_up {
            server.state.send_replace(ConnectionState::Down(reason.clone()));
        }
        if was_up || reason != last_reason {
            tracing::warn!(server = server.name, reason, "MCP server is down; trying again in the background");
        }
        last_reason = reason;
        pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
        stop.run_until_cancelled(timeout(pause, server.wanted.notified())).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    server.state.send_replace(ConnectionState::Down("the service is stopping".into()));
}

/// Connects, and keeps the catalog current until the connection is lost.
async fn serve(
    server: &Arc<McpServer>,
    catalog: &Catalog,
    process: &mut Option<Process>,
    was_up: &mut bool,
) -> Result<Infallible, String> {
    let handler = SessionHandler::default();
    let session =
        Arc::new(in_time(server.transport.connect(&server.name, &server.section, handler.clone(), process)).await?);
    let list = || async { list_tools(&session, &server.name).await.map_err(|error| server.transport.describe(&error)) };
    catalog.offer(server, in_time(list()).await?);
    server.state.send_replace(ConnectionState::Up(session.clone()));
    *was_up = true;
    tracing::info!(server = server.name, "MCP server is connected");
    let mut state = server.state.subscribe();
    loop {
        let exited = async {
            match process {
                Some(process) => process.exited().await,
                None => std::future::pending().await,
            }
        };
        let replaced = async { state.wait_for(|state| !matches!(state, ConnectionState::Up(_))).await.is_ok() };
        tokio::select! {
            () = handler.tools_changed.notified() => {
                catalog.offer(server, in_time(list()).await?);
                server.state.send_modify(|_| ());
            }
            () = exited => return Err("its process ended".into()),
            _ = replaced => return Err("the connection was lost".into()),
        }
    }
}

async fn close(server: &McpServer, process: Option<Process>) {
    if let ConnectionState::Up(session) = server.state.send_replace(ConnectionState::Connecting)
        && let Some(mut session) = Arc::into_inner(session)
    {
        let _ = session.close_with_timeout(CLOSE_TIME).await;
    }
    if let Some(process) = process {
        process.stop().await;
    }
}

async fn in_time<T>(answer: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(ANSWER_TIME, answer).await.unwrap_or_else(|_| Err(format!("no answer in {} s", ANSWER_TIME.as_secs())))
}

/// An empty or repeated cursor ends the list, and a page that fails costs only the pages after it.
async fn list_tools(session: &McpSession, server: &str) -> Result<Vec<ListedTool>, ServiceError> {
    let first = session.list_tools(None).await?;
    let (mut tools, mut cursor, mut asked) = (first.tools, first.next_cursor, HashSet::new());
    while cursor.as_ref().is_some_and(|it| !it.is_empty() && asked.len() < MAX_LIST_PAGES && asked.insert(it.clone())) {
        match session.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor.take()))).await {
            Ok(page) => {
                tools.extend(page.tools);
                cursor = page.next_cursor;
            }
            Err(ServiceError::McpError(error)) => tracing::warn!(server, %error, "some MCP tools could not be listed"),
            Err(error) => return Err(error),
        }
    }
    let mut names = HashSet::new();
    tools.retain(|tool| names.insert(tool.name.clone()));
    Ok(tools)
}
