//! Finds out whether each provider would answer, without calling a model.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Chain, provider::Provider, wire::Wire};
use crate::domain::FailureKind;

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Checkup {
    pub provider: Arc<str>,
    /// What was found, or what is wrong and how to mend it.
    pub finding: Result<String, String>,
}

impl Chain {
    pub async fn check_up(&self) -> Vec<Checkup> {
        let check = async |provider: &Provider| Checkup {
            provider: provider.settings.name.clone(),
            finding: examine(provider).await.map_err(|kind| format!("{} ({kind})", provider.explain(kind))),
        };
        join_all(self.providers.iter().map(check)).await
    }
}

async fn examine(provider: &Provider) -> Result<String, FailureKind> {
    let (settings, model) = (&provider.settings, &*provider.settings.model);
    let body = (settings.vendor.wire == Wire::Ollama).then(|| json!({"model": model}).to_string().into_bytes());
    let read = async {
        match provider.endpoint.send(settings.url(settings.vendor.check_path), body, PATIENCE).await {
            Ok(response) => response.json::<Value>().await.map_err(|_| FailureKind::BadReply),
            Err(failure) => Err(failure.kind),
        }
    };
    let found = timeout(PATIENCE, read).await.unwrap_or(Err(FailureKind::Timeout))?;

    // Gemini lists its models as `models/<name>`.
    let is_the_model = |entry: &Value| entry["id"].as_str().is_some_and(|id| id.trim_start_matches("models/") == model);
    let note = match (found["data"].as_array(), found["capabilities"].as_array()) {
        // A server with one model, such as llama.cpp, answers to any name.
        (Some(models), _) if models.len() > 1 && !models.iter().any(is_the_model) => {
            return Err(FailureKind::ModelNotFound);
        }
        (_, Some(capabilities)) if !capabilities.contains(&"tools".into()) => ", with tools through the text protocol",
        _ => "",
    };
    Ok(format!("{model}{note}"))
}
