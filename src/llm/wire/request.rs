//! What an adapter needs to write a request.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use crate::{
    config::{ModelSettings, SchemaRules, ToolProtocol},
    llm::prompt::Prompt,
};

pub struct Request<'a> {
    pub model: &'a ModelSettings,
    pub capabilities: &'a Capabilities,
    /// Fitted to the model's window, and rewritten if it uses the text protocol.
    pub prompt: &'a Prompt,
    /// The declarations of the tools on offer.
    pub tools: &'a [Value],
    /// How many of the prompt's pictures are sent.
    pub pictures: usize,
    pub output_tokens: usize,
    pub stop: &'a [&'a str],
    /// Whether the model gets its signatures and reasoning back.
    pub echo: bool,
    /// Whether the model should take its likeliest token each time, since it must copy values exactly.
    pub is_greedy: bool,
}

/// What a model accepts, whoever asks it. It starts from the settings, and the provider's refusals correct it.
#[derive(Debug, Clone, PartialEq)]
pub struct Capabilities {
    pub text_protocol: bool,
    /// The tokens that prompt and reply may take together.
    pub window: usize,
    /// A prompt that overflows a window which is only a guess is still sent, for the provider to judge.
    pub window_is_certain: bool,
    pub max_output: usize,
    pub max_completion_tokens: bool,
    pub stop: bool,
    pub tool_choice: bool,
    pub stream_options: bool,
    pub system_role: bool,
    pub effort: EffortMode,
    pub needs_reasoning_content: bool,
    pub schema_rules: SchemaRules,
    pub max_tools: usize,
    pub max_pictures: usize,
    /// Tools whose schema was refused, and is sent in its simplest form.
    pub simplified_tools: BTreeSet<Arc<str>>,
    /// Tools that were refused even then.
    pub refused_tools: BTreeSet<Arc<str>>,
}

/// What is sent as `reasoning_effort`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EffortMode {
    Configured,
    NoneWithTools,
    Omitted,
}

impl Capabilities {
    pub fn of(model: &ModelSettings) -> Self {
        Self {
            text_protocol: model.tool_protocol == Some(ToolProtocol::Text),
            window: model.window,
            window_is_certain: model.window_is_certain,
            max_output: model.max_output,
            max_completion_tokens: model.vendor.takes_max_completion_tokens,
            stop: model.vendor.takes_stop,
            tool_choice: true,
            stream_options: true,
            system_role: true,
            effort: EffortMode::Configured,
            needs_reasoning_content: false,
            schema_rules: model.schema_rules,
            max_tools: usize::MAX,
            max_pictures: model.vendor.max_pictures,
            simplified_tools: BTreeSet::new(),
            refused_tools: BTreeSet::new(),
        }
    }
}
