//! Converts messages as Errand and other chat programs write them into a conversation's messages.
//!
//! A conversation has only the user's and the assistant's messages. System messages and tool results become findings
//! of the message that follows, so they are kept and can be searched, but are shown to a model only as quoted data.

use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::format::{FileFinding, parse, typed};
use crate::{
    app::ImportedMessage,
    domain::{Content, FileRef, Finding, Role, headline},
};

const MAX_MESSAGE_BYTES: usize = 4 << 20;
const CALL_CHARS: usize = 200;

#[derive(Deserialize)]
#[serde(expecting = "an object with role and content")]
struct FileMessage {
    role: String,
    /// A string, or a list of parts.
    #[serde(default)]
    content: Value,
    /// Other programs use this name for other things.
    #[serde(default)]
    files: Value,
    #[serde(default)]
    created_at: Value,
    partial: Option<bool>,
    findings: Option<Vec<FileFinding>>,
    #[serde(default)]
    tool_calls: Value,
    #[serde(default)]
    tool_call_id: Value,
    #[serde(default)]
    name: Value,
}

/// A message, and its place in the file's list.
pub(super) type Placed = (usize, ImportedMessage);

#[derive(Default)]
pub(super) struct MessageConverter {
    /// Held back, since it gets the findings that no message follows.
    last: Option<Placed>,
    findings: Vec<Finding>,
    findings_bytes: usize,
    /// The tool and arguments of the latest calls, by their ids.
    calls: HashMap<String, String>,
}

impl MessageConverter {
    /// Takes the next item of the file's list, and returns an earlier message if that is complete.
    pub fn add(&mut self, place: usize, json: &str) -> anyhow::Result<Option<Placed>> {
        let path = format!("messages[{place}]");
        let mut json = parse(json).context(path.clone())?;
        if let Some(object) = json.as_object_mut()
            && object.get("content").is_none_or(is_blank)
            && let Some(parts) = object.remove("parts")
        {
            object.insert("content".into(), parts);
        }
        let has_content = json.get("content").is_some();
        let message: FileMessage = typed(&path, json)?;
        let role = match &*message.role.trim().to_lowercase() {
            "user" | "human" => Ok(Role::User),
            "assistant" | "ai" | "model" => Ok(Role::Assistant),
            "system" | "developer" => Err("system message".to_owned()),
            "tool" | "function" => Err(self.call(&message.tool_call_id, &message.name)),
            other => bail!("{path}.role is {:?}; expected user, assistant, system or tool", headline(other, 40)),
        };

        let (mut texts, mut calls, findings_before) = (Vec::new(), HashMap::new(), self.findings.len());
        for call in message.tool_calls.as_array().into_iter().flatten() {
            calls.insert(call["id"].to_string(), label(&call["function"]["name"], &call["function"]["arguments"]));
        }
        ensure!(has_content || !calls.is_empty(), "{path} has no `content`");
        for part in parts(&message.content) {
            // Gemini's parts have no type: a key says what they are.
            let (call, result) = (&part["functionCall"], &part["functionResponse"]);
            match part["type"].as_str() {
                None if part["thought"] == true => {}
                None if call.is_object() => {
                    drop(calls.insert(call["name"].to_string(), label(&call["name"], &call["args"])))
                }
                None if result.is_object() => {
                    self.keep(self.call(&result["name"], &result["name"]), result["response"].to_string(), &path)?;
                }
                Some("thinking" | "redacted_thinking" | "reasoning" | "step-start") => {}
                Some("tool_use") => drop(calls.insert(part["id"].to_string(), label(&part["name"], &part["input"]))),
                Some("tool_result") => {
                    let texts: Vec<_> = parts(&part["content"]).iter().map(text_or_json).collect();
                    self.keep(self.call(&part["tool_use_id"], &Value::Null), texts.join("\n\n"), &path)?;
                }
                _ if role.is_err() => texts.push(text_or_json(part)),
                _ => texts
                    .push(text(part).with_context(|| format!("{path}.content is neither text nor a list of parts"))?),
            }
        }
        let text = texts.join("\n\n");
        ensure!(text.len() <= MAX_MESSAGE_BYTES, "{path}.content is longer than {MAX_MESSAGE_BYTES} bytes; split it");
        let is_tool_use = !calls.is_empty() || self.findings.len() > findings_before;
        if !calls.is_empty() {
            self.calls = calls;
        }
        for FileFinding { call, output, links } in message.findings.into_iter().flatten() {
            self.keep_finding(Finding { call, output, links }, &path)?;
        }

        match role {
            Err(call) => self.keep(call, text, &path).map(|()| None),
            Ok(_) if is_tool_use && text.trim().is_empty() => Ok(None),
            Ok(role) => {
                // Other programs write times in ways that cannot be told apart. A message is worth having without one.
                let created_at = Timestamp::deserialize(&message.created_at).ok();
                let (partial, findings) = (message.partial.unwrap_or_default(), std::mem::take(&mut self.findings));
                self.findings_bytes = 0;
                let content = Content::new(text, Vec::<FileRef>::deserialize(&message.files).unwrap_or_default());
                let message = ImportedMessage { role, content, created_at, partial, findings };
                Ok(self.last.replace((place, message)))
            }
        }
    }

    /// The last message.
    pub fn finish(mut self) -> anyhow::Result<Option<Placed>> {
        match &mut self.last {
            Some((_, last)) => last.findings.append(&mut self.findings),
            None => ensure!(self.findings.is_empty(), "no message is from the user or the assistant"),
        }
        Ok(self.last)
    }

    fn call(&self, id: &Value, tool: &Value) -> String {
        self.calls.get(&id.to_string()).cloned().unwrap_or_else(|| label(tool, &Value::Null))
    }

    fn keep(&mut self, call: String, output: String, path: &str) -> anyhow::Result<()> {
        self.keep_finding(Finding { call, output, links: Vec::new() }, path)
    }

    fn keep_finding(&mut self, finding: Finding, path: &str) -> anyhow::Result<()> {
        self.findings_bytes += finding.call.len() + finding.output.len();
        self.findings.push(finding);
        ensure!(
            self.findings_bytes <= MAX_MESSAGE_BYTES,
            "{path}: the tool results of one message are longer than {MAX_MESSAGE_BYTES} bytes; shorten them"
        );
        Ok(())
    }
}

fn is_blank(content: &Value) -> bool {
    parts(content).iter().all(|part| part.as_str().is_some_and(|text| text.trim().is_empty()))
}

fn parts(content: &Value) -> &[Value] {
    match content {
        Value::Null => &[],
        Value::Array(parts) => parts,
        part => std::slice::from_ref(part),
    }
}

/// A part that has no text, such as a picture, leaves a note of its type.
fn text(part: &Value) -> Option<String> {
    let text = [part, &part["text"], &part["refusal"]].into_iter().find_map(Value::as_str).map(str::to_owned);
    let gemini_type =
        || ["inlineData", "inline_data", "fileData", "file_data"].into_iter().find(|key| part[key].is_object());
    text.or_else(|| Some(format!("[{} not imported]", headline(part["type"].as_str().or_else(gemini_type)?, 40))))
}

/// A tool may have returned any JSON.
fn text_or_json(part: &Value) -> String {
    let is_media = matches!(part["type"].as_str(), Some("image" | "image_url" | "audio" | "document" | "file"));
    let is_text = part.is_string() || part["type"] == "text";
    text(part).filter(|_| is_text || is_media).unwrap_or_else(|| part.to_string())
}

fn label(tool: &Value, arguments: &Value) -> String {
    let arguments = match arguments {
        Value::Null => String::new(),
        Value::String(json) => json.clone(),
        other => other.to_string(),
    };
    headline(&format!("{} {arguments}", tool.as_str().unwrap_or("tool")), CALL_CHARS)
}
