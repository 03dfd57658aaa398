//! The settings of one model at one provider: its own table, then the provider's, then the vendor's defaults.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{
    entry::ProviderEntry,
    vendors::{COMPATIBLE, SchemaRules, Vendor, WireFormat, is_openai_model},
};
use crate::config::{ModelSection, Price, ToolProtocol};

const DEFAULT_OUTPUT_TOKENS: usize = 8192;

pub struct ModelSettings {
    pub provider: Arc<str>,
    pub name: Arc<str>,
    pub vendor: &'static Vendor,
    pub schema_rules: SchemaRules,
    /// Further fields of each request's body.
    pub extras: Map<String, Value>,
    /// Without one, small models on Ollama get guided planning, and others native calls.
    pub tool_protocol: Option<ToolProtocol>,
    /// The tokens that prompt and reply may take together.
    pub window: usize,
    /// False if the window is only the vendor's default.
    pub window_is_certain: bool,
    pub max_output: usize,
    pub price: Option<Price>,
}

impl ProviderEntry {
    pub fn model_settings(&self, name: &str) -> ModelSettings {
        // `openai` also stands for other people's servers, which have OpenAI's rules only for OpenAI's models.
        let is_compatible = self.vendor.name == COMPATIBLE.name && !self.is_official() && !is_openai_model(name);
        let vendor = if is_compatible { &COMPATIBLE } else { self.vendor };
        let (shared, unset) = (&self.section, ModelSection::default());
        let own = shared.models.get(name).unwrap_or(&unset);

        let mut extras = Map::new();
        for (_, fields) in vendor.extras.iter().filter(|(start, _)| name.starts_with(start)) {
            merge(&mut extras, &serde_json::from_str(fields).expect("a vendor's extras are a JSON object"));
        }
        merge(&mut extras, &shared.extras);
        merge(&mut extras, &own.extras);

        let window = own.context_tokens.or(shared.context_tokens);
        let schemas = vendor.schemas.iter().find(|(start, _)| name.starts_with(start));
        let prefers_text = vendor.text_models.iter().any(|start| name.starts_with(start));
        ModelSettings {
            provider: self.name.clone(),
            name: name.into(),
            vendor,
            schema_rules: schemas.map_or(SchemaRules::Full, |(_, rules)| *rules),
            extras,
            tool_protocol: own.tool_protocol.or(shared.tool_protocol).or(prefers_text.then_some(ToolProtocol::Text)),
            window: window.unwrap_or(vendor.context_tokens),
            window_is_certain: window.is_some() || vendor.wire == WireFormat::Ollama,
            price: own.price.or(shared.price),
            max_output: own.max_output_tokens.or(shared.max_output_tokens).unwrap_or(DEFAULT_OUTPUT_TOKENS),
        }
    }
}

/// Overrides fields, keeping the other members of an object that both have. A null removes a field.
fn merge(fields: &mut Map<String, Value>, overrides: &Map<String, Value>) {
    for (name, value) in overrides {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(value)) => merge(inner, value),
            (_, Value::Null) => drop(fields.shift_remove(name)),
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}
