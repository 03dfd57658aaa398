//! Opens one connection to a server, over either transport and in either generation of the protocol.

use std::{collections::HashMap, sync::Arc};

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    ClientHandler, RoleClient,
    model::{ClientConfig, Implementation, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use tokio::sync::Notify;
use url::Url;

use super::{http::McpHttpClient, messages, process::Process};
use crate::{
    config::{Config, ConfigError, McpSection},
    domain::headline,
    net::HttpClient,
    tools::outbound::{root_cause, web_url},
};

const LEGACY_SSE: &str = "it speaks the old HTTP+SSE transport, which Errand does not: set `url` to its streamable HTTP \
                          endpoint (often /mcp), or start a bridge such as mcp-remote with `command`";

/// Dropping the last reference closes it.
pub type McpSession = RunningService<RoleClient, SessionHandler>;

pub enum McpTransport {
    Command(String),
    Http { client: HttpClient, url: Url, headers: HashMap<HeaderName, HeaderValue> },
}

impl McpTransport {
    pub fn new(name: &str, section: &McpSection, config: &Config) -> Result<Self, ConfigError> {
        let mistake = |key: &str, problem: &str| config.file.mistake(&["mcp", name, key], problem);
        let url = match (&section.command, &section.url) {
            (Some(_), Some(_)) => return Err(mistake("url", "a server has either `command` or `url`")),
            (None, None) => return Err(mistake("command", "missing; a server needs `command` or `url`")),
            (Some(_), None) if !section.headers.is_empty() => return Err(mistake("headers", "only goes with `url`")),
            (Some(command), None) if command.trim().is_empty() => return Err(mistake("command", "empty")),
            (Some(command), None) => return Ok(Self::Command(command.clone())),
            (None, Some(url)) => web_url(url),
        };
        let url = url.ok_or_else(|| mistake("url", "not an http or https URL"))?;
        let for_commands =
            [("args", !section.args.is_empty()), ("env", !section.env.is_empty()), ("cwd", section.cwd.is_some())];
        if let Some((key, _)) = for_commands.iter().find(|(_, is_set)| *is_set) {
            return Err(mistake(key, "only goes with `command`"));
        }
        let header = |(name, value): (&String, &String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers = section.headers.iter().map(header).collect::<Option<_>>();
        let headers = headers.ok_or_else(|| mistake("headers", "a name or a value is not allowed in HTTP"))?;

        Ok(Self::Http { client: HttpClient::new(&config.network), url, headers })
    }

    /// The process, if there is one, is left in `process` whatever happens, for the caller to stop.
    pub async fn connect(
        &self,
        name: &str,
        section: &McpSection,
        handler: SessionHandler,
        process: &mut Option<Process>,
    ) -> Result<McpSession, String> {
        // `initialize` goes first because a server without it refuses at once, while an old server may meet
        // `server/discover` with silence or a crash.
        let modern = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        let mut failures = Vec::new();
        for lifecycle in [ClientLifecycleMode::Initialize, modern] {
            let session = match self {
                Self::Command(command) => {
                    if let Some(earlier) = process.take() {
                        earlier.stop().await;
                    }
                    let (started, (output, input)) =
                        Process::spawn(name, command, section).map_err(|error| format!("{command}: {error}"))?;
                    *process = Some(started);
                    handler.clone().serve_with_lifecycle((messages::repair_lines(output), input), lifecycle).await
                }
                Self::Http { client, url, headers } => {
                    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                    config.custom_headers = headers.clone();
                    let client = McpHttpClient::new(client.get().await.map_err(|error| error.to_string())?, url);
                    let transport = StreamableHttpClientTransport::with_client(client.clone(), config);
                    let session = handler.clone().serve_with_lifecycle(transport, lifecycle).await;
                    if session.is_err() && !failures.is_empty() && client.is_legacy_sse(headers).await {
                        return Err(LEGACY_SSE.into());
                    }
                    session
                }
            };
            match session {
                Ok(session) => return Ok(session),
                Err(error) => {
                    failures.push(self.describe(&error));
                    if matches!(self, Self::Command(_)) && !matches!(error, ClientInitializeError::JsonRpcError(_)) {
                        break;
                    }
                }
            }
        }
        Err(failures.remove(0))
    }

    /// An error without the URL, which may hold a key.
    pub fn describe(&self, error: &dyn std::error::Error) -> String {
        let cause = root_cause(error);
        match self {
            Self::Command(_) => headline(&cause, 300),
            Self::Http { url, .. } => headline(&cause.replace(url.as_str(), "its url"), 300),
        }
    }
}

/// Errand's side of a session. It offers servers nothing: no sampling, roots or elicitation.
#[derive(Clone, Default)]
pub struct SessionHandler {
    pub tools_changed: Arc<Notify>,
}

impl ClientHandler for SessionHandler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("errand", env!("CARGO_PKG_VERSION"));
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}
