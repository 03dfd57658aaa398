//! Writes a request's body. A field that is not needed is left out, since providers refuse what they do not know.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json};

use super::{Wire, messages::Transcript};
use crate::llm::{
    Prompt,
    dialect::{Dialect, Target},
    schema,
};

pub struct Request<'a> {
    pub target: &'a Target,
    pub dialect: &'a Dialect,
    /// Fitted and worded for the target.
    pub prompt: &'a Prompt,
    pub output_tokens: usize,
    pub stop: &'a [&'a str],
    /// Whether the target gets its signatures and reasoning back.
    pub echo: bool,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

impl Request<'_> {
    pub fn body(&self, prompt_tokens: usize) -> Vec<u8> {
        let mut body = Vec::with_capacity(4 * prompt_tokens + 256);
        serde_json::to_writer(&mut body, self).expect("a request has only strings for keys");
        body
    }

    fn openai_fields<M: SerializeMap>(&self, body: &mut M) -> Result<(), M::Error> {
        let Self { target, dialect, prompt, .. } = self;
        let stream = prompt.format.is_none() || target.vendor.streams_formats;
        body.serialize_entry("stream", &stream)?;
        if stream && dialect.stream_options {
            body.serialize_entry("stream_options", &StreamOptions { include_usage: true })?;
        }
        let cap_name = if dialect.new_cap_name { "max_completion_tokens" } else { "max_tokens" };
        body.serialize_entry(cap_name, &self.output_tokens)?;
        if !self.stop.is_empty() {
            body.serialize_entry("stop", self.stop)?;
        }
        if prompt.must_call && dialect.tool_choice && !prompt.tools.is_empty() {
            body.serialize_entry("tool_choice", "required")?;
        }
        if let Some(format) = &prompt.format {
            let (schema, strict) = schema::for_format(&format.schema, target.schemas.rules);
            let json_schema = json!({"name": format.name, "strict": strict, "schema": schema});
            body.serialize_entry("response_format", &json!({"type": "json_schema", "json_schema": json_schema}))?;
        }
        let mut extras =
            target.extras.iter().filter(|(name, _)| dialect.reasoning_effort || *name != "reasoning_effort");
        extras.try_for_each(|(name, value)| body.serialize_entry(name, value))
    }

    fn ollama_fields<M: SerializeMap>(&self, body: &mut M) -> Result<(), M::Error> {
        let extras = &self.target.extras;
        body.serialize_entry("stream", &true)?;
        // Without these, Ollama drops whatever does not fit and answers as if nothing had happened.
        body.serialize_entry("truncate", &false)?;
        body.serialize_entry("shift", &false)?;

        let mut options = extras.get("options").and_then(Value::as_object).cloned().unwrap_or_default();
        // Always the configured size, because any change reloads the model.
        options.insert("num_ctx".into(), self.target.dialect.window.into());
        options.insert("num_predict".into(), self.output_tokens.into());
        if !self.stop.is_empty() {
            options.insert("stop".into(), self.stop.into());
        }
        body.serialize_entry("options", &options)?;
        if let Some(format) = &self.prompt.format {
            body.serialize_entry("format", &format.schema)?;
        }
        extras
            .iter()
            .filter(|(name, _)| *name != "options")
            .try_for_each(|(name, value)| body.serialize_entry(name, value))
    }
}

impl Serialize for Request<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut body = serializer.serialize_map(None)?;
        body.serialize_entry("model", &self.target.model)?;
        body.serialize_entry("messages", &Transcript::of(self))?;
        if !self.prompt.tools.is_empty() {
            let tools: Vec<_> = self.prompt.tools.iter().map(|tool| self.target.schemas.get(tool)).collect();
            body.serialize_entry("tools", &tools)?;
        }
        match self.target.vendor.wire {
            Wire::OpenAi => self.openai_fields(&mut body)?,
            Wire::Ollama => self.ollama_fields(&mut body)?,
        }
        body.end()
    }
}
