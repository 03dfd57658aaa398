//! The embedding model. It has no fallback, because one model's vectors say nothing about another's.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::anyhow;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    task::JoinHandle,
    time::{Instant, timeout},
};

use super::transport::{Transport, silence};
use crate::{
    config::{Config, ConfigError, ProviderEntry, WireFormat},
    domain::Vector,
    llm::{
        failure::{Failure, Redactor, RequestError},
        prompt::Prompt,
    },
};

/// How long a search waits for its query's vector before it goes on by words alone.
const QUERY_PATIENCE: Duration = Duration::from_secs(2);
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
const QUERY_BYTES: usize = 1000;

pub struct Embedder {
    /// `provider/model`, which is stored with each vector.
    pub name: String,
    settings: ProviderEntry,
    transport: Transport,
    secrets: Vec<SecretString>,
    /// A query that nobody waits for any more. It goes on, since Ollama stops loading a model when its caller hangs up.
    late_query: Mutex<Option<JoinHandle<Option<Vector>>>>,
}

/// In Ollama's format or in OpenAI's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct EmbeddingReply {
    embeddings: Vec<Vec<f32>>,
    data: Vec<IndexedEmbedding>,
}

#[derive(Deserialize)]
struct IndexedEmbedding {
    /// Gemini leaves out a 0.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    /// How many texts every provider takes in one request.
    pub const BATCH: usize = 32;

    /// None without `EMBEDDING_MODEL`.
    pub fn from_config(config: &Config) -> Result<Option<Arc<Self>>, ConfigError> {
        let Some(settings) = &config.providers.embedding else { return Ok(None) };
        Ok(Some(Arc::new(Self {
            name: format!("{}/{}", settings.name, settings.model),
            settings: settings.clone(),
            transport: Transport::new(settings, config)?,
            secrets: config.providers.chain.iter().chain([settings]).flat_map(ProviderEntry::secrets).collect(),
            late_query: Mutex::default(),
        })))
    }

    /// One vector for each text. A text that the model refuses gets an empty one, so that it does not block the rest.
    pub async fn embed_texts(&self, texts: &[&str]) -> anyhow::Result<Vec<Vector>> {
        let embed = async |texts: &[&str]| self.request(texts, self.settings.first_token_timeout).await;
        let is_refusal = |failure: &Failure| matches!(failure.status, Some(400 | 413 | 422));
        let failed = |Failure { kind, reason, .. }| anyhow!("{} made no embeddings ({kind}: {reason})", self.name);
        match embed(texts).await {
            // A wrong key or model is refused in the same way, whatever the text.
            Err(failure) if is_refusal(&failure) => embed(&["test"]).await.map_err(failed)?,
            outcome => return outcome.map_err(failed),
        };
        let mut vectors = Vec::new();
        for text in texts {
            match embed(&[text]).await {
                Err(failure) if is_refusal(&failure) => vectors.push(Vector::default()),
                outcome => vectors.extend(outcome.map_err(failed)?),
            }
        }
        Ok(vectors)
    }

    /// None if the model fails or is slow. While an earlier query is overdue, the model is not asked.
    pub async fn embed_query(self: &Arc<Self>, query: &str) -> Option<Vector> {
        let late_query = || self.late_query.lock().expect("never poisoned");
        let query = query[..query.floor_char_boundary(QUERY_BYTES)].trim().to_owned();
        if query.is_empty() || late_query().as_ref().is_some_and(|late| !late.is_finished()) {
            return None;
        }
        let embedder = self.clone();
        let mut request = tokio::spawn(async move {
            let warn = |Failure { kind, reason, .. }| tracing::warn!(%kind, reason, "a query could not be embedded");
            embedder.request(&[&query], QUERY_TIMEOUT).await.map_err(warn).ok()?.pop()
        });
        let Ok(vector) = timeout(QUERY_PATIENCE, &mut request).await else {
            tracing::warn!(model = self.name, "the embedding model is slow, so searches go by words until it answers");
            *late_query() = Some(request);
            return None;
        };
        vector.ok()?
    }

    async fn request(&self, texts: &[&str], limit: Duration) -> Result<Vec<Vector>, Failure> {
        let outcome = timeout(limit, self.exchange(texts, limit)).await.unwrap_or_else(|_| Err(silence(limit)));
        outcome.map_err(|error| {
            // The provider's error may quote the texts.
            let sent = Prompt::new("", texts.join("\n"), Instant::now());
            error.classify(&Redactor::new(&self.secrets, &self.settings.model, Some(&sent)))
        })
    }

    async fn exchange(&self, texts: &[&str], limit: Duration) -> Result<Vec<Vector>, RequestError> {
        let model = &*self.settings.model;
        let (path, body) = match self.settings.vendor.wire {
            WireFormat::OpenAi => ("embeddings", json!({"model": model, "input": texts, "encoding_format": "float"})),
            WireFormat::Ollama => ("api/embed", json!({"model": model, "input": texts})),
        };
        let response = self.transport.send(self.settings.url(path), Some(body.to_string().into()), limit).await?;
        let EmbeddingReply { mut embeddings, mut data } = response.json().await.unwrap_or_default();
        data.sort_by_key(|item| item.index);
        embeddings.extend(data.into_iter().map(|item| item.embedding));
        if embeddings.len() != texts.len()
            || embeddings.iter().any(|it| it.is_empty() || it.len() != embeddings[0].len())
        {
            return Err(RequestError::bad_reply("the reply does not hold one vector for each text"));
        }
        Ok(embeddings.iter().map(|embedding| Vector::new(embedding)).collect())
    }
}
