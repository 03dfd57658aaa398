//! The embedding model. It has no fallback, because one model's vectors say nothing about another's.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::anyhow;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    task::JoinHandle,
    time::{Instant, timeout},
};

use super::transport::{Transport, silence};
use crate::{
    config::{Config, ConfigError, Price, ProviderEntry, WireFormat},
    domain::{Owner, Usage, Vector},
    llm::{
        failure::{Failure, Redactor, RequestError},
        prompt::{Prompt, fit::estimate_tokens},
    },
    store::{LedgerEntry, Store},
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
    store: Store,
    price: Option<Price>,
    /// A query that nobody waits for any more. It goes on, since Ollama stops loading a model when its caller hangs up.
    late_query: Mutex<Option<JoinHandle<Option<Vector>>>>,
}

/// In Ollama's format or in OpenAI's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct EmbeddingReply {
    embeddings: Vec<Vec<f32>>,
    data: Vec<IndexedEmbedding>,
    prompt_eval_count: Option<u64>,
    usage: Value,
}

/// Counts a request in the ledger when it is dropped, however it has ended.
struct EmbeddingCharge<'a> {
    embedder: &'a Embedder,
    owner: Option<&'a Owner>,
    usage: Usage,
}

impl Drop for EmbeddingCharge<'_> {
    fn drop(&mut self) {
        let Embedder { store, settings, price, .. } = self.embedder;
        let cost_usd = self.usage.cost_usd.or(price.map(|price| price.of(&self.usage)));
        let usage = Usage { model_calls: 1, cost_usd, ..self.usage };
        store.record_usage(LedgerEntry::new(self.owner, "(embeddings)", &settings.name, &settings.model, usage));
    }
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
    pub fn from_config(config: &Config, store: &Store) -> Result<Option<Arc<Self>>, ConfigError> {
        let Some(settings) = &config.providers.embedding else { return Ok(None) };
        Ok(Some(Arc::new(Self {
            name: format!("{}/{}", settings.name, settings.model),
            settings: settings.clone(),
            transport: Transport::new(settings, config)?,
            secrets: config.providers.chain.iter().chain([settings]).flat_map(ProviderEntry::secrets).collect(),
            store: store.clone(),
            price: settings.model_settings(&settings.model).price,
            late_query: Mutex::default(),
        })))
    }

    /// One vector for each text. A text that the model refuses gets an empty one, so that it does not block the rest.
    pub async fn embed_texts(&self, owner: Option<&Owner>, texts: &[&str]) -> anyhow::Result<Vec<Vector>> {
        let embed = async |texts: &[&str]| self.request(owner, texts, self.settings.first_token_timeout).await;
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
    pub async fn embed_query(self: &Arc<Self>, owner: &Owner, query: &str) -> Option<Vector> {
        let late_query = || self.late_query.lock().expect("never poisoned");
        let query = query[..query.floor_char_boundary(QUERY_BYTES)].trim().to_owned();
        if query.is_empty() || late_query().as_ref().is_some_and(|late| !late.is_finished()) {
            return None;
        }
        let (embedder, owner) = (self.clone(), owner.clone());
        let mut request = tokio::spawn(async move {
            let warn = |Failure { kind, reason, .. }| tracing::warn!(%kind, reason, "a query could not be embedded");
            embedder.request(Some(&owner), &[&query], QUERY_TIMEOUT).await.map_err(warn).ok()?.pop()
        });
        let Ok(vector) = timeout(QUERY_PATIENCE, &mut request).await else {
            tracing::warn!(model = self.name, "the embedding model is slow, so searches go by words until it answers");
            *late_query() = Some(request);
            return None;
        };
        vector.ok()?
    }

    async fn request(&self, owner: Option<&Owner>, texts: &[&str], limit: Duration) -> Result<Vec<Vector>, Failure> {
        let mut charge = EmbeddingCharge { embedder: self, owner, usage: Usage::default() };
        let outcome = timeout(limit, self.exchange(texts, limit, &mut charge.usage))
            .await
            .unwrap_or_else(|_| Err(silence(limit)));
        outcome.map_err(|error| {
            // The provider's error may quote the texts.
            let sent = Prompt::new("", texts.join("\n"), Instant::now());
            error.classify(&Redactor::new(&self.secrets, &self.settings.model, Some(&sent)))
        })
    }

    async fn exchange(&self, texts: &[&str], limit: Duration, used: &mut Usage) -> Result<Vec<Vector>, RequestError> {
        let model = &*self.settings.model;
        let (path, body) = match self.settings.vendor.wire {
            WireFormat::OpenAi => ("embeddings", json!({"model": model, "input": texts, "encoding_format": "float"})),
            WireFormat::Ollama => ("api/embed", json!({"model": model, "input": texts})),
        };
        let response = self.transport.send(self.settings.url(path), Some(body.to_string().into()), limit).await?;
        let EmbeddingReply { mut embeddings, mut data, prompt_eval_count, usage } =
            response.json().await.unwrap_or_default();
        let estimate = || texts.iter().map(|text| estimate_tokens(text) as u64).sum();
        used.input_tokens = prompt_eval_count.or(usage["prompt_tokens"].as_u64()).unwrap_or_else(estimate);
        used.cost_usd = usage["cost"].as_f64().filter(|cost| *cost >= 0.0);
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
