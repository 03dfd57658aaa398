//! A scripted embedding model, in OpenAI's format and in Ollama's, which refuses what real ones refuse.

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
};

use axum::{Json, http::StatusCode};

use super::{Gate, Mock, Seen, Setup, Value, json};

/// The words of one row mean the same. Each row is a dimension.
const TOPICS: [&[&str]; 4] =
    [&["refund", "money"], &["parcel", "delivery"], &["vegetarian", "dinner"], &["password", "login"]];

#[derive(Clone, Default)]
pub enum Mood {
    #[default]
    Working,
    Down,
    /// It answers once the gate opens.
    Held(Gate),
}

pub struct Embeddings {
    server: Mock,
    mood: Arc<Mutex<Mood>>,
}

impl Embeddings {
    pub async fn start() -> Self {
        let mood = Arc::new(Mutex::new(Mood::default()));
        let current = mood.clone();
        let server = Mock::start(move |seen| {
            let mood = current.lock().unwrap().clone();
            async move {
                match mood {
                    Mood::Working => {}
                    Mood::Down => return (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"error": "overloaded"}))),
                    Mood::Held(gate) => gate.pass().await,
                }
                answer(&seen)
            }
        });
        Self { server: server.await, mood }
    }

    pub fn set(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
    }

    /// Every text that it has been sent.
    pub fn texts(&self) -> Vec<String> {
        self.seen().iter().flat_map(inputs).collect()
    }
}

fn inputs(seen: &Seen) -> Vec<String> {
    serde_json::from_value(seen.json()["input"].take()).unwrap()
}

fn answer(seen: &Seen) -> (StatusCode, Json<Value>) {
    let texts = inputs(seen);
    if texts.len() > 100 || texts.iter().any(|text| text.is_empty() || text.contains("unembeddable")) {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": "'$.input' is invalid."}})));
    }
    let vector = |text: &String| {
        let is_about = TOPICS.map(|words| words.iter().any(|word| text.to_lowercase().contains(word)));
        let mut vector = is_about.map(f32::from).to_vec();
        vector.push(f32::from(!is_about.contains(&true)));
        // One model's vectors mean nothing to another.
        vector.rotate_left(usize::from(seen.json()["model"] == "second"));
        vector
    };
    // As Gemini does, it leaves out an index of 0. Nothing promises an order.
    let item = |(index, text)| match index {
        0 => json!({"embedding": vector(text)}),
        _ => json!({"index": index, "embedding": vector(text)}),
    };
    match seen.uri.path() {
        "/api/embed" => (StatusCode::OK, Json(json!({"embeddings": Vec::from_iter(texts.iter().map(vector))}))),
        "/v1/embeddings" => {
            (StatusCode::OK, Json(json!({"data": Vec::from_iter(texts.iter().enumerate().rev().map(item))})))
        }
        _ => (StatusCode::NOT_FOUND, Json(Value::Null)),
    }
}

impl Deref for Embeddings {
    type Target = Mock;

    fn deref(&self) -> &Mock {
        &self.server
    }
}

impl Setup {
    /// The provider makes embeddings only: it is not in the chain.
    pub fn embedding(self, model: &Embeddings) -> Self {
        self.provider("GEMINI", model).env("LLM_PROVIDERS", "openai").env("EMBEDDING_MODEL", "gemini/first")
    }
}
