//! Finds out whether a provider would answer, without calling a model.

use std::{sync::Arc, time::Duration};

use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::{
    advice::advice,
    profile::ModelProfile,
    transport::{Transport, silence},
};
use crate::{
    config::{ModelSettings, ProviderEntry, ToolProtocol, is_openai_model},
    domain::FailureKind,
    llm::{
        failure::{Failure, Redactor, Remedy, RequestError},
        wire,
    },
};

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Checkup {
    pub provider: Arc<str>,
    /// What was found, or what is wrong and what to do about it.
    pub finding: Result<String, String>,
}

pub async fn run(
    settings: &ProviderEntry,
    transport: &Transport,
    secrets: &[SecretString],
    model: &ModelSettings,
) -> Checkup {
    let found = timeout(TIMEOUT, examine(settings, transport, model.tool_protocol))
        .await
        .unwrap_or_else(|_| Err(silence(TIMEOUT)));
    let finding = found.map_err(|error| {
        let Failure { kind, reason, .. } = error.classify(&Redactor::new(secrets, &settings.model, None));
        match kind {
            FailureKind::BadRequest => format!("refused the request ({kind}: {reason})"),
            _ => format!("{} ({kind}: {reason})", advice(settings, kind)),
        }
    });
    Checkup { provider: settings.name.clone(), finding }
}

async fn examine(
    settings: &ProviderEntry,
    transport: &Transport,
    protocol: Option<ToolProtocol>,
) -> Result<String, RequestError> {
    let model = &*settings.model;
    let body = wire::adapter(settings.vendor.wire).check_body(model).map(|body| body.to_string().into());
    let response = transport.send(settings.url(settings.vendor.check_path), body, TIMEOUT).await?;
    let found: Value = response.json().await.map_err(|_| RequestError::bad_reply("the reply is not JSON"))?;

    // Gemini lists its models as `models/<name>`.
    let ids = found["data"].as_array().into_iter().flatten().filter_map(|entry| entry["id"].as_str());
    let listed: Vec<&str> = ids.map(|id| id.trim_start_matches("models/")).collect();
    let is_small = || ModelProfile::deserialize(&found).is_ok_and(|profile| profile.is_small());
    let is_guided = protocol.map_or_else(is_small, |protocol| protocol == ToolProtocol::Guided);
    let note = match found["capabilities"].as_array() {
        Some(_) if is_guided => ", with guided planning",
        Some(capabilities) if !capabilities.contains(&"tools".into()) => ", with tools through the text protocol",
        // A server with one model, such as llama.cpp, answers to any name.
        _ if listed.len() <= 1 || listed.contains(&model) => "",
        // Azure lists OpenAI's catalogue, and not the deployments that requests name.
        _ if !settings.is_official() && listed.iter().any(|id| is_openai_model(id)) => {
            ", not among the listed models, so taken to be a deployment's name"
        }
        _ => {
            let what = format!("it lists {}", listed.join(", "));
            return Err(RequestError::Observed(FailureKind::ModelNotFound, Remedy::CoolDown, what));
        }
    };
    Ok(format!("{model}{note}"))
}
