//! HTTP tools: an operator's own endpoints, described in `errand.toml`.

mod define;
mod template;

use reqwest::{
    Method, RequestBuilder, StatusCode,
    header::{HeaderMap, HeaderName},
};
use serde_json::{Map, Value};
use url::Url;

pub(super) use self::define::add_all;
use self::template::{UrlTemplate, as_text};
use super::{
    About, Output, Tool, ToolContext, ToolError,
    outbound::{self, HttpReply, cause, items},
};
use crate::{domain::shorten, net::HttpClient};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const USER_ID: HeaderName = HeaderName::from_static("x-user-id");
/// The key's name or the token's issuer: a user id is unique only within one.
const CALLER: HeaderName = HeaderName::from_static("x-errand-caller");

const MAX_ERROR_BYTES: usize = 2_000;

struct HttpTool {
    about: About,
    parameters: Value,
    method: Method,
    template: UrlTemplate,
    headers: HeaderMap,
    /// Struck from error replies, which often quote the request.
    secrets: Vec<String>,
    client: HttpClient,
}

impl Tool for HttpTool {
    type Args = Map<String, Value>;

    fn about(&self) -> About {
        self.about.clone()
    }

    fn parameters(&self) -> Value {
        self.parameters.clone()
    }

    async fn call(&self, cx: &ToolContext<'_>, arguments: Self::Args) -> Result<Output, ToolError> {
        let mut request = self.request(arguments).await?.header(IDEMPOTENCY_KEY, cx.idempotency_key());
        for (name, value) in [(USER_ID, cx.owner.user()), (CALLER, cx.owner.caller())] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        match HttpReply::whole(request).await {
            Ok(reply) => self.read(reply),
            Err(error) if error.is_connect() || error.is_builder() => {
                Err(ToolError::Failed(format!("The request was not sent ({}).", cause(error))))
            }
            Err(error) => Err(ToolError::OutcomeUnknown(format!("The service gave no reply ({}).", cause(error)))),
        }
    }
}

impl HttpTool {
    async fn request(&self, mut arguments: Map<String, Value>) -> Result<RequestBuilder, ToolError> {
        let mut url = self.template.fill(&arguments).map_err(ToolError::Rejected)?;
        arguments.retain(|name, _| self.template.names().all(|placed| placed != name));
        if self.method == Method::GET {
            append_query(&mut url, &arguments)?;
        }
        let request =
            outbound::client(&self.client).await?.request(self.method.clone(), url).headers(self.headers.clone());
        let has_body = self.method != Method::GET && !(self.method == Method::DELETE && arguments.is_empty());
        Ok(if has_body { request.json(&arguments) } else { request })
    }

    fn read(&self, HttpReply { status, body, .. }: HttpReply) -> Result<Output, ToolError> {
        let output = Output::from(body);
        if status.is_success() {
            // Silence after a change would leave the model wondering whether to try again.
            let unconfirmed = output.text.trim().is_empty() && self.method != Method::GET;
            return Ok(if unconfirmed { format!("HTTP {status}").into() } else { output });
        }
        let text = self.secrets.iter().fold(output.text, |text, secret| text.replace(secret, "…"));
        let message = format!("HTTP {status}\n{}", shorten(text.trim(), MAX_ERROR_BYTES)).trim_end().to_owned();
        // These redirects are how many servers say that they have done the work.
        let maybe_done = matches!(status, StatusCode::FOUND | StatusCode::SEE_OTHER) && self.method != Method::GET;
        Err(if status.is_server_error() || maybe_done {
            // The engine adds a sentence.
            ToolError::OutcomeUnknown(if message.ends_with(['.', '!', '?']) { message } else { message + "." })
        } else {
            ToolError::Failed(message)
        })
    }
}

/// A list repeats its name. What the configured URL fixes, such as a tenant, cannot be given a second value.
fn append_query(url: &mut Url, arguments: &Map<String, Value>) -> Result<(), ToolError> {
    if let Some((name, _)) = url.query_pairs().find(|(name, _)| arguments.contains_key(&**name)) {
        return Err(ToolError::Rejected(format!("`{name}` is fixed: leave it out.")));
    }
    for (name, value) in arguments {
        for value in items(value) {
            url.query_pairs_mut().append_pair(name, &as_text(value));
        }
    }
    Ok(())
}
