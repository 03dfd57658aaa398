//! A scripted model behind OpenAI's wire format, which refuses what real ones refuse.

pub mod refusals;

use std::{collections::VecDeque, io, ops::Deref, sync::Mutex, time::Duration};

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{Gate, Mock, Seen};

/// Where Ollama is asked about a model, which is no chat call.
const OLLAMA_PROFILE: &str = "/api/show";

/// One reply: the parts of a stream in order, then its end.
#[derive(Clone)]
pub struct Script {
    status: u16,
    content_type: &'static str,
    parts: Vec<Part>,
    finish: Option<&'static str>,
}

#[derive(Clone)]
enum Part {
    Bytes(Vec<u8>),
    Wait(Gate),
    Pause(Duration),
}

/// Streams `text` a word at a time.
pub fn says(text: &str) -> Script {
    Script { status: 200, content_type: "text/event-stream", parts: Vec::new(), finish: Some("stop") }.then_says(text)
}

/// `arguments` that are a JSON string are sent as they are, so that they can be broken.
pub fn calls(tool: &str, arguments: Value) -> Script {
    calls_all([(tool, arguments)])
}

pub fn calls_all<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Script {
    says("").then_calls(calls)
}

pub fn plans(steps: Value) -> Script {
    calls("submit_plan", json!({"goal": "the goal", "summary": "the summary", "steps": steps}))
}

pub fn reviews(status: &str, correction: &str) -> Script {
    let corrections: Vec<_> =
        (status != "pass").then(|| json!({"action": "modify", "description": correction})).into_iter().collect();
    says(
        &json!({"status": status, "score": 0.5, "summary": "Checked.", "issues": [], "corrections": corrections})
            .to_string(),
    )
}

impl Script {
    /// Exactly these bytes, in these pieces.
    pub fn raw(status: u16, content_type: &'static str, pieces: impl IntoIterator<Item: Into<Vec<u8>>>) -> Self {
        Self {
            status,
            content_type,
            parts: pieces.into_iter().map(|piece| Part::Bytes(piece.into())).collect(),
            finish: None,
        }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::raw(status, "application/json", [json!({"error": {"message": message}}).to_string()])
    }

    pub fn delta(mut self, delta: Value) -> Self {
        self.parts.push(frame(json!({"model": "scripted", "choices": [{"index": 0, "delta": delta}]})));
        self
    }

    pub fn then_says(self, text: &str) -> Self {
        text.split_inclusive(' ').fold(self, |script, word| script.delta(json!({"content": word})))
    }

    pub fn then_calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let add = |script: Self, (index, (name, arguments)): (usize, (&str, Value))| {
            let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
            let function = json!({"name": name, "arguments": arguments});
            script.delta(json!({"tool_calls": [{"index": index, "id": format!("c{index}"), "type": "function", "function": function}]}))
        };
        calls.into_iter().enumerate().fold(self, add).finishing("tool_calls")
    }

    pub fn then_waits(mut self, gate: &Gate) -> Self {
        self.parts.push(Part::Wait(gate.clone()));
        self
    }

    /// Says nothing until `gate` opens.
    pub fn after(mut self, gate: &Gate) -> Self {
        self.parts.insert(0, Part::Wait(gate.clone()));
        self
    }

    pub fn paced(self, pause: Duration) -> Self {
        Self { parts: self.parts.into_iter().flat_map(|part| [part, Part::Pause(pause)]).collect(), ..self }
    }

    pub fn finishing(self, reason: &'static str) -> Self {
        Self { finish: Some(reason), ..self }
    }

    /// Closes the stream without its end.
    pub fn cut_off(self) -> Self {
        Self { finish: None, ..self }
    }
}

fn frame(chunk: Value) -> Part {
    Part::Bytes(format!("data: {chunk}\n\n").into())
}

impl IntoResponse for Script {
    fn into_response(mut self) -> Response {
        if let Some(reason) = self.finish {
            let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
            self.parts
                .push(frame(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage})));
            self.parts.push(Part::Bytes("data: [DONE]\n\n".into()));
        }
        let body = stream::iter(self.parts).filter_map(async |part| {
            match part {
                Part::Bytes(bytes) => return Some(io::Result::Ok(bytes)),
                Part::Wait(gate) => gate.pass().await,
                Part::Pause(pause) => tokio::time::sleep(pause).await,
            }
            None
        });
        let status = StatusCode::from_u16(self.status).unwrap();
        (status, [(header::CONTENT_TYPE, self.content_type)], Body::from_stream(body)).into_response()
    }
}

/// The body of a request to the model.
#[derive(Clone, Debug)]
pub struct Asked(pub Value);

impl Asked {
    pub fn messages(&self) -> &[Value] {
        self.0["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn contents(&self, role: &str) -> Vec<&str> {
        self.messages()
            .iter()
            .filter(|it| it["role"] == role)
            .map(|it| it["content"].as_str().unwrap_or_default())
            .collect()
    }

    pub fn last_user(&self) -> &str {
        self.contents("user").pop().unwrap_or_default()
    }

    pub fn tool_results(&self) -> Vec<&str> {
        self.contents("tool")
    }

    pub fn tools(&self) -> Vec<&str> {
        self.0["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["function"]["name"].as_str()).collect()
    }

    pub fn is_planner(&self) -> bool {
        self.tools().contains(&"submit_plan")
    }

    /// `reflection`, `memory` or `output`.
    pub fn schema_name(&self) -> Option<&str> {
        self.0["response_format"]["json_schema"]["name"].as_str()
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.messages().iter().any(|message| message["content"].as_str().is_some_and(|content| content.contains(text)))
    }
}

pub struct Provider(Mock);

impl Provider {
    /// Decides each reply from its request, so that order and repeats do not matter.
    pub async fn answering(script: impl Fn(&Asked) -> Script + Send + Sync + 'static) -> Self {
        let reply = move |asked: Asked| match refusals::check(&asked.0) {
            Ok(()) => script(&asked),
            Err(message) => Script::error(400, &message),
        };
        let answer = move |seen: Seen| match seen.uri.path() {
            OLLAMA_PROFILE => Script::raw(200, "application/json", [r#"{"capabilities": ["completion", "tools"]}"#]),
            _ => reply(Asked(seen.json())),
        };
        Self(Mock::start(move |seen| std::future::ready(answer(seen))).await)
    }

    /// Gives these replies in order, and refuses any further request.
    pub async fn scripted(replies: impl IntoIterator<Item = Script>) -> Self {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        Self::answering(move |_| {
            replies.lock().unwrap().pop_front().unwrap_or(Script::error(400, "the script has ended"))
        })
        .await
    }

    /// Why it refused each request that a real provider would have. Errand may have adjusted them and gone on.
    pub fn refusals(&self) -> Vec<String> {
        self.asked().iter().filter_map(|asked| refusals::check(&asked.0).err()).collect()
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.seen().iter().filter(|seen| seen.uri.path() != OLLAMA_PROFILE).map(|seen| Asked(seen.json())).collect()
    }
}

impl Deref for Provider {
    type Target = Mock;

    fn deref(&self) -> &Mock {
        &self.0
    }
}
