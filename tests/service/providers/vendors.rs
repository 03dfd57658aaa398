//! Scripted providers that also refuse what is particular to each vendor, and reply in its manner.

use std::sync::{Arc, Mutex};

use crate::support::{
    provider::refusals::{each_schema, ensure},
    *,
};

pub const VENDORS: [&str; 6] = ["openrouter", "groq", "gemini", "grok", "openai", "ollama"];

const SKIP_SIGNATURE: &str = "skip_thought_signature_validator";

pub enum Turn {
    /// Two calls to the calculator at once.
    Calls,
    Says(&'static str),
    Fails,
}

pub struct Vendor {
    pub name: &'static str,
    pub server: Provider,
    /// Why it refused each request that it refused.
    pub refusals: Arc<Mutex<Vec<String>>>,
}

impl Vendor {
    pub async fn start(name: &'static str, turn: impl Fn(&Asked) -> Turn + Send + Sync + 'static) -> Self {
        let refusals = Arc::new(Mutex::new(Vec::new()));
        let log = refusals.clone();
        let server = Provider::answering(move |asked| match check(name, asked) {
            Ok(()) => reply(name, turn(asked), asked.tool_results().len() / 2),
            Err(refusal) => {
                log.lock().unwrap().push(format!("{name} {refusal}"));
                Script::error(400, "Invalid request")
            }
        });
        Self { name, server: server.await, refusals }
    }

    /// With the vendor's default model.
    pub fn join(&self, setup: Setup) -> Setup {
        let prefix = self.name.to_uppercase();
        setup.provider(&prefix, &self.server).env(&format!("{prefix}_MODEL"), "")
    }
}

/// Gemini's is empty, Grok's too long for OpenAI, and Ollama's the same in every round.
fn call_id(vendor: &str, round: usize, index: usize) -> String {
    match vendor {
        "gemini" => String::new(),
        "grok" => format!("call-{round:036}-{index}"),
        "ollama" => format!("functions.calculator:{index}"),
        _ => format!("{vendor}_{round}_{index}"),
    }
}

fn reasoning_details(round: usize) -> Value {
    json!([{"type": "reasoning.text", "index": 0, "text": "Add them.", "signature": format!("or-{round}")}])
}

fn signature(text: &str) -> Value {
    json!({"google": {"thought_signature": text}})
}

fn reply(vendor: &str, turn: Turn, round: usize) -> Script {
    let ndjson = |message: Value| {
        let end = json!({"done": true, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 10});
        Script::raw(200, "application/x-ndjson", [format!("{}\n{end}\n", json!({"message": message, "done": false}))])
    };
    let call = |index: usize| {
        let arguments = json!({"expression": format!("{round} * 10 + {index}")});
        let arguments = if vendor == "ollama" { arguments } else { arguments.to_string().into() };
        let mut call =
            json!({"id": call_id(vendor, round, index), "function": {"name": "calculator", "arguments": arguments}});
        match (vendor, index) {
            ("gemini", 0) => call["extra_content"] = signature(&format!("gemini-{round}")),
            ("gemini" | "ollama", _) => {}
            _ => call["index"] = index.into(),
        }
        call
    };
    match (turn, vendor) {
        (Turn::Fails, _) => Script::error(503, "Overloaded"),
        (Turn::Says(text), "ollama") => ndjson(json!({"content": text})),
        (Turn::Says(text), _) => says(text),
        (Turn::Calls, "ollama") => ndjson(json!({"thinking": "Add them.", "tool_calls": [call(0), call(1)]})),
        (Turn::Calls, _) => {
            let fragment = |field: &str, text: &str| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, field: text}]});
            let reasoning = match vendor {
                "openrouter" => {
                    vec![
                        fragment("text", "Add "),
                        fragment("text", "them."),
                        fragment("signature", &format!("or-{round}")),
                    ]
                }
                "grok" => vec![json!({"reasoning_content": "Add them."})],
                "groq" => vec![json!({"reasoning": "Add them."})],
                _ => Vec::new(),
            };
            let calls = [0, 1].map(|index| json!({"tool_calls": [call(index)]}));
            reasoning.into_iter().chain(calls).fold(says(""), Script::delta)
        }
    }
}

fn only_fields(object: &Value, allowed: &str) -> Result<(), String> {
    let mut fields = object.as_object().unwrap().keys();
    fields.try_for_each(|field| ensure(allowed.split(' ').any(|name| name == field), format!("does not know {field}")))
}

fn check(vendor: &str, asked: &Asked) -> Result<(), String> {
    let body = &asked.0;
    let own_fields = match vendor {
        "openrouter" => "max_tokens provider stop",
        "groq" => "max_completion_tokens reasoning_effort stop",
        "gemini" => "max_tokens",
        "grok" | "openai" => "max_completion_tokens reasoning_effort",
        _ => "truncate shift options format think",
    };
    let shared = if vendor == "ollama" { "" } else { "stream_options tool_choice response_format" };
    only_fields(body, &format!("model messages tools stream {shared} {own_fields}"))?;
    let (has_tools, format) = (body.get("tools").is_some(), &body["response_format"]["json_schema"]);
    match vendor {
        "openai" => ensure(!has_tools || body["reasoning_effort"] == "none", "has no tools while it reasons")?,
        "groq" => {
            ensure(body["reasoning_effort"] != "none", "cannot stop reasoning")?;
            ensure(format.is_null() || (!has_tools && body["stream"] != true), "has no schemas with tools or streams")?;
        }
        "ollama" => ensure(body["truncate"] == false && body["options"]["num_ctx"].is_u64(), "would truncate")?,
        _ => {}
    }
    if matches!(vendor, "gemini" | "grok") {
        for tool in body["tools"].as_array().into_iter().flatten() {
            each_schema(&tool["function"]["parameters"], &|node| {
                only_fields(node, "type description enum properties required items anyOf")?;
                ensure(node["type"] != "object" || node["properties"].is_object(), "refuses open objects")
            })?;
        }
    }
    check_history(vendor, asked.messages())
}

fn check_history(vendor: &str, messages: &[Value]) -> Result<(), String> {
    let own_fields = match vendor {
        "openrouter" => "reasoning_details",
        "grok" => "reasoning_content",
        "ollama" => "thinking tool_name",
        _ => "",
    };
    let (mut ids, mut round) = (Vec::new(), 0);
    for (at, message) in messages.iter().enumerate() {
        only_fields(message, &format!("role content tool_calls tool_call_id {own_fields}"))?;
        let Some(calls) = message["tool_calls"].as_array() else { continue };
        for (index, call) in calls.iter().enumerate() {
            let (id, is_own) = (call["id"].as_str().unwrap(), call["id"] == call_id(vendor, round, index));
            let is_plain = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
            ensure(!id.is_empty() && (is_own || is_plain) && !ids.contains(&id), "refuses this call id")?;
            ids.push(id);
            ensure(messages[at + 1 + index]["tool_call_id"] == id, "needs each result after its call")?;
            ensure(call["function"]["arguments"].is_object() == (vendor == "ollama"), "refuses these arguments")?;

            let signatures = [signature(&format!("gemini-{round}")), signature(SKIP_SIGNATURE)];
            match (vendor, index, is_own) {
                ("gemini", 0, _) => ensure(signatures.contains(&call["extra_content"]), "is missing a signature")?,
                _ => only_fields(call, "id type function")?,
            }
            if vendor == "openrouter" {
                let expected = if is_own { reasoning_details(round) } else { Value::Null };
                ensure(message["reasoning_details"] == expected, "needs its own reasoning back, and no other")?;
            }
        }
        round += 1;
    }
    Ok(())
}
