//! How the built-in providers differ, as data.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WireFormat {
    OpenAi,
    /// Ollama's own, since its `/v1` drops old messages silently.
    Ollama,
}

/// How much of JSON Schema a provider takes, from most to least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SchemaRules {
    Full,
    /// A few keywords. Bounds and patterns move into the description.
    Basic,
    /// As `Basic`, and every object lists its properties: an open one is asked for as a string of JSON.
    Closed,
}

#[derive(Debug)]
pub struct Vendor {
    pub name: &'static str,
    pub wire: WireFormat,
    pub base_url: &'static str,
    pub model: &'static str,
    pub context_tokens: usize,
    /// The default for both the first-token and the idle timeout.
    pub timeout: Duration,
    /// Whether the output limit is called `max_completion_tokens` rather than `max_tokens`.
    pub takes_max_completion_tokens: bool,
    pub takes_stop: bool,
    /// In one request.
    pub max_pictures: usize,
    /// Whether a reply that follows a JSON schema can be streamed.
    pub streams_formats: bool,
    /// Whether the first call of each round in the history must carry a thought signature.
    pub signs_calls: bool,
    /// Rules by the start of the model's name. The first match holds, and the default is `Full`.
    pub schemas: &'static [(&'static str, SchemaRules)],
    /// Request fields, as JSON, by the start of the model's name. Later matches override earlier ones.
    pub extras: &'static [(&'static str, &'static str)],
    /// Starts of the names of models that do better with the text protocol than with their own tool calling.
    pub text_models: &'static [&'static str],
    /// A path that checks the key and calls no model.
    pub check_path: &'static str,
}

/// Any server that speaks OpenAI's format, such as llama.cpp or vLLM. What it refuses is learnt from its errors.
pub const COMPATIBLE: Vendor = Vendor {
    name: "openai",
    wire: WireFormat::OpenAi,
    base_url: "https://api.openai.com/v1",
    model: "gpt-6-luna",
    context_tokens: 128_000,
    timeout: Duration::from_secs(30),
    takes_max_completion_tokens: false,
    takes_stop: true,
    max_pictures: usize::MAX,
    streams_formats: true,
    signs_calls: false,
    schemas: &[],
    extras: &[],
    text_models: &[],
    check_path: "models",
};

const NO_REASONING: &str = r#"{"reasoning_effort": "none"}"#;
const DEFAULT_REASONING: &str = r#"{"reasoning_effort": null}"#;
const LOW_REASONING: &str = r#"{"reasoning_effort": "low"}"#;

/// In the order of the default chain.
pub static VENDORS: [Vendor; 6] = [
    Vendor {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        model: "openai/gpt-6-luna",
        // With `require_parameters`, a field that the model lacks leaves no route to it.
        takes_stop: false,
        schemas: &[("google/", SchemaRules::Closed), ("x-ai/", SchemaRules::Closed)],
        extras: &[("", r#"{"provider": {"require_parameters": true}}"#)],
        check_path: "key",
        ..COMPATIBLE
    },
    Vendor {
        name: "groq",
        base_url: "https://api.groq.com/openai/v1",
        model: "openai/gpt-oss-120b",
        context_tokens: 131_072,
        takes_max_completion_tokens: true,
        streams_formats: false,
        max_pictures: 3,
        extras: &[("openai/gpt-oss", LOW_REASONING)],
        ..COMPATIBLE
    },
    Vendor {
        name: "gemini",
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        model: "gemini-3.5-flash-lite",
        context_tokens: 1_000_000,
        takes_stop: false,
        signs_calls: true,
        schemas: &[("", SchemaRules::Closed)],
        ..COMPATIBLE
    },
    Vendor {
        name: "grok",
        base_url: "https://api.x.ai/v1",
        model: "grok-4.3",
        context_tokens: 256_000,
        takes_max_completion_tokens: true,
        takes_stop: false,
        schemas: &[("", SchemaRules::Closed)],
        extras: &[("grok-4.3", LOW_REASONING)],
        ..COMPATIBLE
    },
    Vendor {
        takes_max_completion_tokens: true,
        takes_stop: false,
        // These families refuse function tools while they reason, and they reason by default.
        extras: &[
            ("gpt-6", NO_REASONING),
            ("gpt-5.6", NO_REASONING),
            ("gpt-6-astra", DEFAULT_REASONING),
            ("gpt-6.1-sol", DEFAULT_REASONING),
        ],
        // These cannot stop reasoning.
        text_models: &["gpt-6-astra", "gpt-6.1-sol"],
        ..COMPATIBLE
    },
    Vendor {
        name: "ollama",
        wire: WireFormat::Ollama,
        base_url: "http://127.0.0.1:11434",
        model: "qwen3",
        context_tokens: 8192,
        // It loads the model first, serves one request at a time, and is silent while it writes a tool call.
        timeout: Duration::from_secs(300),
        schemas: &[("", SchemaRules::Basic)],
        check_path: "api/show",
        ..COMPATIBLE
    },
];

impl Vendor {
    pub fn named(name: &str) -> Option<&'static Self> {
        VENDORS.iter().find(|vendor| vendor.name == name)
    }

    pub(super) fn is_hosted_at(&self, base_url: &str) -> bool {
        base_url.trim_end_matches('/') == self.base_url
    }
}

pub fn is_openai_model(model: &str) -> bool {
    ["gpt-4", "gpt-5", "gpt-6", "o3", "o4"].iter().any(|family| model.starts_with(family))
}
