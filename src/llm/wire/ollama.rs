//! Ollama's own chat API.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Adapter,
    calls::CallDelta,
    messages::{self, WireCall, WireMessage, plain},
    reply::ReplyBuilder,
    request::Request,
};
use crate::{domain::Usage, llm::failure::RequestError};

pub struct Ollama;

impl Adapter for Ollama {
    fn chat_path(&self) -> &'static str {
        "api/chat"
    }

    fn write(&self, request: &Request) -> Value {
        // Without `truncate` and `shift`, Ollama drops whatever does not fit and answers as if nothing had happened.
        let mut body = json!({"model": request.model.name, "stream": true, "truncate": false, "shift": false});
        body["messages"] = messages::in_order(request).into_iter().flat_map(write_message).collect();
        if !request.tools.is_empty() {
            body["tools"] = request.tools.into();
        }
        if let Some(format) = &request.prompt.format {
            body["format"] = (*format.schema).clone();
        }
        request.model.extras.iter().for_each(|(name, value)| body[name] = value.clone());

        let mut options = body["options"].as_object().cloned().unwrap_or_default();
        // Always the configured size, because any change reloads the model.
        options.insert("num_ctx".into(), request.model.window.into());
        options.insert("num_predict".into(), request.output_tokens.into());
        if !request.stop.is_empty() {
            options.insert("stop".into(), request.stop.into());
        }
        if request.is_greedy {
            options.entry("temperature").or_insert(0.into());
            options.entry("repeat_penalty").or_insert(1.into());
        }
        body["options"] = options.into();
        body
    }

    fn read(&self, json: &[u8], reply: &mut ReplyBuilder) -> serde_json::Result<Result<(), RequestError>> {
        serde_json::from_slice(json).map(|chunk: OllamaChunk| chunk.add_to(reply))
    }

    fn check_body(&self, model: &str) -> Option<Value> {
        Some(json!({"model": model}))
    }
}

fn write_message(message: WireMessage) -> Vec<Value> {
    match message {
        WireMessage::System(text) => vec![plain("system", &text)],
        WireMessage::User(text, pictures) if pictures.is_empty() => vec![plain("user", &text)],
        WireMessage::User(text, pictures) => {
            let images: Vec<_> = pictures.iter().map(|picture| &picture.base64).collect();
            vec![json!({"role": "user", "content": text, "images": images})]
        }
        WireMessage::Assistant { text, calls, echo } => {
            let mut message = plain("assistant", &text);
            let write_call = |WireCall { id, name, arguments, .. }: &WireCall| {
                let function = json!({"name": name, "arguments": arguments});
                json!({"id": id, "type": "function", "function": function})
            };
            if !calls.is_empty() {
                message["tool_calls"] = calls.iter().map(write_call).collect();
            }
            echo.into_iter().flatten().for_each(|(name, value)| message[name] = value.clone());
            let write_result = |WireCall { id, name, result, .. }| json!({"role": "tool", "content": result, "tool_call_id": id, "tool_name": name});
            [message].into_iter().chain(calls.into_iter().map(write_result)).collect()
        }
    }
}

#[derive(Deserialize)]
struct OllamaChunk {
    model: Option<String>,
    message: Option<OllamaMessage>,
    error: Option<Value>,
    done: Option<bool>,
    done_reason: Option<String>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
}

#[derive(Deserialize)]
struct OllamaMessage {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

impl OllamaChunk {
    fn add_to(self, reply: &mut ReplyBuilder) -> Result<(), RequestError> {
        if let Some(error) = self.error {
            return Err(RequestError::in_reply(error));
        }
        reply.model = reply.model.take().or(self.model);
        if let Some(delta) = self.message {
            reply.reasoning(&delta.thinking.unwrap_or_default(), Some("thinking"));
            reply.text(&delta.content.unwrap_or_default());
            delta.tool_calls.into_iter().flatten().try_for_each(|call| reply.call(call))?;
        }
        match self.done {
            Some(true) => {
                let usage = |(input_tokens, output_tokens)| Usage { input_tokens, output_tokens, ..Usage::default() };
                reply.usage = self.prompt_eval_count.zip(self.eval_count).map(usage);
                reply.finish(self.done_reason.as_deref().filter(|reason| !reason.is_empty()).unwrap_or("stop"))?;
                reply.close();
            }
            Some(false) => reply.promises_more = true,
            None => {}
        }
        Ok(())
    }
}
