//! `wolfram`: Wolfram Alpha's answers, its plots, and its suggestions when it did not understand.

use std::time::Duration;

use futures_util::future::join_all;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::service::{Service, unavailable};
use crate::{
    config::ToolSettings,
    domain::{Artifact, headline, shorten},
    net::HttpClient,
    tools::{
        About, Output, Tool, ToolContext, ToolError,
        outbound::{HttpReply, items, time_share, web_url},
    },
};

/// Wolfram gives up by itself after 20 seconds.
const TIMEOUT: Duration = Duration::from_secs(25);
const PLOT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PODS: usize = 6;
const MAX_POD_BYTES: usize = 1_500;
const MAX_PLOTS: usize = 2;

pub(super) struct Wolfram {
    service: Service,
    app_id: SecretString,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WolframArgs {
    query: String,
}

impl Tool for Wolfram {
    type Args = WolframArgs;

    fn about(&self) -> About {
        About::read_only("wolfram", "Ask Wolfram Alpha, briefly and in English: maths, science, units, facts, plots.")
    }

    async fn call(&self, cx: &ToolContext<'_>, WolframArgs { query }: WolframArgs) -> Result<Output, ToolError> {
        if query.trim().is_empty() {
            return Err(ToolError::Rejected("`query` is empty.".into()));
        }
        let result = self.ask(&query, cx.deadline).await.map_err(|failure| unavailable("This tool", [failure]))?;
        let mut pods: Vec<_> = items(&result["pods"]).collect();
        let plots: Vec<&str> =
            pods.iter().copied().filter(|pod| is_plot(pod)).flat_map(pictures).take(MAX_PLOTS).collect();
        // How the query was read comes first, then the main result, then the rest.
        pods.sort_by_key(|pod| (!is_input(pod), pod["primary"] != true, pod["id"] != "Result"));
        let mut lines: Vec<_> = pods.iter().copied().filter_map(pod_text).take(MAX_PODS).collect();
        if plots.is_empty() && pods.iter().all(|pod| is_input(pod) || pod_text(pod).is_none()) {
            return Err(ToolError::Failed(no_answer(&result)));
        }
        let downloads = join_all(plots.iter().map(|plot| self.download(plot, cx.deadline))).await;
        let artifacts: Vec<_> = downloads.into_iter().flatten().collect();
        if artifacts.is_empty() && !plots.is_empty() {
            lines.push("[Its plot could not be downloaded.]".into());
        }
        if timed_out(&result) {
            lines.push("[Parts of the answer ran out of time.]".into());
        }
        Ok(Output { artifacts, ..lines.join("\n").into() })
    }
}

impl Wolfram {
    /// `None` without an app id.
    pub fn new(settings: &ToolSettings, client: &HttpClient) -> Option<Self> {
        let service = Service::new("Wolfram Alpha", &settings.wolfram_url, client);
        Some(Self { service, app_id: settings.wolfram_app_id.clone()? })
    }

    /// The reply's `queryresult`. It is read loosely, since most of its fields come in more than one shape.
    async fn ask(&self, query: &str, deadline: Instant) -> Result<Value, ToolError> {
        let (service, key) = (&self.service, self.app_id.expose_secret());
        let query = json!({
            "appid": key, "input": query, "output": "json", "format": "plaintext,image", "units": "metric",
            "plotwidth": "600",
        });
        let answer = service.get("/v2/query", &query, time_share(deadline, 1, TIMEOUT)).await?;
        let mut reply: Value = match answer.status.as_u16() {
            401 | 403 => return Err(service.failed("it refused WOLFRAM_APP_ID")),
            // Input that it could not read.
            501 => return Ok(Value::Null),
            _ => service.json(&answer)?,
        };
        let result = reply.get_mut("queryresult").map(Value::take).filter(Value::is_object);
        let result = result.ok_or_else(|| service.failed("its reply could not be read"))?;
        if matches!(result["error"], Value::Null | Value::Bool(false)) {
            return Ok(result);
        }
        let message = result["error"]["msg"].as_str().unwrap_or("it reported an error");
        Err(service.failed(headline(&message.replace(key, "…"), 200)))
    }

    /// Wolfram's links expire, so a plot is kept with the run.
    async fn download(&self, link: &str, deadline: Instant) -> Option<Artifact> {
        let url = web_url(link)?;
        let is_wolframs = url.domain().is_some_and(|host| host.ends_with(".wolframalpha.com"));
        if !is_wolframs && url.origin() != self.service.base.origin() {
            return None;
        }
        let request = self.service.client.get().await.ok()?.get(url).timeout(time_share(deadline, 1, PLOT_TIMEOUT));
        let reply = HttpReply::to(request).await.ok().filter(|reply| reply.status.is_success())?;
        Output::from(reply.body).artifacts.pop().filter(|plot| plot.media_type.starts_with("image/"))
    }
}

fn texts<'a>(list: &'a Value, key: &'a str) -> impl Iterator<Item = &'a str> {
    items(list).filter_map(move |item| item[key].as_str()).map(str::trim).filter(|text| !text.is_empty())
}

fn is_input(pod: &Value) -> bool {
    pod["id"] == "Input" && pod["primary"] != true
}

fn is_plot(pod: &Value) -> bool {
    texts(pod, "id").chain(texts(pod, "title")).any(|name| name.to_lowercase().contains("plot"))
}

fn pictures(pod: &Value) -> impl Iterator<Item = &str> {
    items(&pod["subpods"]).filter_map(|subpod| subpod["img"]["src"].as_str())
}

fn pod_text(pod: &Value) -> Option<String> {
    let text = texts(&pod["subpods"], "plaintext").collect::<Vec<_>>().join("; ");
    let title = pod["title"].as_str().unwrap_or("Result");
    (!text.is_empty()).then(|| shorten(&format!("{title}: {text}"), MAX_POD_BYTES).into_owned())
}

fn timed_out(result: &Value) -> bool {
    texts(result, "timedout").next().is_some()
}

fn no_answer(result: &Value) -> String {
    let what = if timed_out(result) { "ran out of time on" } else { "did not understand" };
    let mut message = format!("Wolfram Alpha {what} the query. Rephrase it: shorter, in English, or as a formula.");
    let suggestions: Vec<_> = texts(&result["didyoumeans"], "val").take(5).collect();
    if !suggestions.is_empty() {
        message += &format!(" Did you mean: {}?", suggestions.join("; "));
    }
    for (field, key) in [("tips", "text"), ("futuretopic", "msg"), ("languagemsg", "english")] {
        texts(&result[field], key).take(3).for_each(|hint| message += &format!(" {hint}"));
    }
    headline(&message, 1_000)
}
