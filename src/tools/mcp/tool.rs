//! One tool of an MCP server: sends the call, and turns its content into text and artifacts.

use std::{error::Error, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResult, ContentBlock, ErrorCode, Tool as ListedTool},
    transport::streamable_http_client::StreamableHttpError,
};
use serde_json::{Map, Value, json};

use super::server::McpServer;
use crate::{
    convert::Media,
    domain::shorten,
    schema,
    tools::{About, Output, Tool, ToolContext, ToolError},
};

const MAX_DESCRIPTION_BYTES: usize = 2_000;

pub struct McpTool {
    /// What the model calls it.
    pub name: String,
    pub server: Arc<McpServer>,
    pub listed: ListedTool,
}

impl Tool for McpTool {
    type Args = Map<String, Value>;

    fn about(&self) -> About {
        let (section, hints) = (&self.server.section, self.listed.annotations.as_ref());
        let read_only = hints.is_some_and(|hints| hints.read_only_hint == Some(true));
        let hinted = read_only || hints.is_some_and(|hints| hints.idempotent_hint == Some(true));
        let description = self.listed.description.as_deref().or(self.listed.title.as_deref()).unwrap_or(&self.name);
        let returns = self.listed.output_schema.as_deref().map(|it| schema::fields(&it.clone().into()));
        About {
            // SDKs describe a bare value as an object with the one field `result`, but the model gets the value.
            returns: returns.filter(|fields| *fields != ["result"]).unwrap_or_default(),
            read_only,
            idempotent: section.idempotent.unwrap_or(hinted),
            approval: section.approval.0.is_some(),
            approver: section.approval.0.unwrap_or_default(),
            strings_are_data: true,
            timeout: section.timeout_secs.map(Duration::from_secs_f64),
            source: Some(self.server.name.clone()),
            ..About::with_effects(&self.name, shorten(description.trim(), MAX_DESCRIPTION_BYTES))
        }
    }

    fn parameters(&self) -> Value {
        let mut schema = Map::clone(&self.listed.input_schema);
        schema.entry("type").or_insert(json!("object"));
        schema.entry("properties").or_insert(json!({}));
        schema.into()
    }

    async fn call(&self, _: &ToolContext<'_>, arguments: Self::Args) -> Result<Output, ToolError> {
        let server = &self.server.name;
        let request = CallToolRequestParams::new(self.listed.name.clone()).with_arguments(arguments);
        // A server that was restarted turns away the old session, which costs the first attempt.
        for _ in 0..2 {
            let Some(session) = self.server.session().await else { break };
            let error = match session.call_tool(request.clone()).await {
                Ok(result) => return output(result),
                Err(error) => error,
            };
            match &error {
                _ if was_turned_away(&error) => self.server.replace(&session),
                ServiceError::McpError(error) if error.code == ErrorCode::INVALID_PARAMS => {
                    return Err(ToolError::Rejected(error.message.to_string()));
                }
                ServiceError::McpError(error) => return Err(ToolError::Failed(error.message.to_string())),
                _ => {
                    tracing::warn!(server, error = self.server.transport.describe(&error), "an MCP call got no answer");
                    self.server.replace(&session);
                    return Err(ToolError::OutcomeUnknown(format!("The MCP server {server} gave no clear answer.")));
                }
            }
        }
        Err(ToolError::Failed(format!("the MCP server {server} can't be reached; the call was not made")))
    }
}

/// Whether the call certainly did not reach the tool.
fn was_turned_away(error: &ServiceError) -> bool {
    // The reference servers answer an unknown session with this, where the specification has a 404.
    const BAD_SESSION: ErrorCode = ErrorCode(-32000);
    let cause: &(dyn Error + 'static) = match error {
        ServiceError::McpError(error) => return error.code == BAD_SESSION && error.message.contains("session ID"),
        ServiceError::TransportSend(error) => &*error.error,
        _ => return false,
    };
    match cause.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => error.is_connect(),
        Some(StreamableHttpError::UnexpectedServerResponse(reply)) => reply.starts_with("HTTP 4"),
        _ => false,
    }
}

/// [`messages`](super::messages) has reduced the content to text and bytes.
fn output(result: CallToolResult) -> Result<Output, ToolError> {
    let (mut texts, mut artifacts) = (Vec::new(), Vec::new());
    for block in result.content {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(block) => {
                // Some servers send a data URL, wrap the lines or use the alphabet for URLs.
                let data = block.data.rsplit(',').next().unwrap_or_default();
                let data = data.replace(['\r', '\n', '='], "").replace('-', "+").replace('_', "/");
                let shown = match BASE64_STANDARD_NO_PAD.decode(data) {
                    Ok(bytes) => Output::from(Media::new(&block.mime_type, bytes)),
                    Err(_) => "[content that is not valid base64]".to_owned().into(),
                };
                texts.push(shown.text);
                artifacts.extend(shown.artifacts);
            }
            _ => {}
        }
    }
    // Structured content comes last, and a long text must not crowd it out.
    let last = texts.pop().unwrap_or_default();
    let output = Output { artifacts, ..Output::of_two(&texts.join("\n"), &last) };
    match (result.is_error == Some(true), output.text.is_empty()) {
        (true, true) => Err(ToolError::Failed("the tool failed without saying why".into())),
        (true, false) => Err(ToolError::Failed(output.text)),
        (false, true) => Ok("[done; the tool returned nothing]".to_owned().into()),
        (false, false) => Ok(output),
    }
}
