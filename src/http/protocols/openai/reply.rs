//! What a whole reply and a streamed one have in common.

use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::{
    domain::{ArtifactRef, CallStatus, Run, RunId, StopReason, Usage, headline},
    http::protocols::{StreamPart, files::markdown_list, part::final_text},
};

const MAX_LINE_CHARS: usize = 200;

#[derive(Serialize, ToSchema)]
#[schema(as = ChatCompletionHeading)]
pub(super) struct CompletionHeader {
    #[serde(skip)]
    pub run: RunId,
    /// `chatcmpl-` and the run's id.
    id: String,
    created: i64,
    model: String,
}

impl CompletionHeader {
    pub fn new(Run { run_id, created_at, agent, .. }: &Run) -> Self {
        Self {
            run: *run_id,
            id: format!("chatcmpl-{run_id}"),
            created: created_at.as_second(),
            model: agent.to_string(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct ChatCompletion {
    #[serde(flatten)]
    header: CompletionHeader,
    object: &'static str,
    #[schema(inline)]
    choices: Vec<CompletionChoice>,
    usage: CompletionUsage,
}

#[derive(Serialize, ToSchema)]
struct CompletionChoice {
    index: u32,
    #[schema(inline)]
    message: AssistantMessage,
    finish_reason: &'static str,
}

#[derive(Serialize, ToSchema)]
struct AssistantMessage {
    role: &'static str,
    content: String,
    /// The plan, the tool calls and the model's thoughts.
    #[serde(skip_serializing_if = "String::is_empty")]
    reasoning_content: String,
    /// The files that tools made. Unless `content` is JSON, it ends with links to them too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    artifacts: Vec<ArtifactRef>,
}

impl ChatCompletion {
    pub fn new(header: CompletionHeader, run: &Run, reasoning_content: String) -> Self {
        let content = final_text(run) + &file_links(run).unwrap_or_default();
        let artifacts = run.artifacts().into_iter().cloned().collect();
        let message = AssistantMessage { role: "assistant", content, reasoning_content, artifacts };
        let choices = vec![CompletionChoice { index: 0, message, finish_reason: finish_reason(run) }];
        Self { header, object: "chat.completion", choices, usage: run.usage.into() }
    }
}

/// What follows the answer, if the run made files. Nothing may follow JSON.
pub(super) fn file_links(run: &Run) -> Option<String> {
    markdown_list(run).filter(|_| run.output.is_none()).map(|list| format!("\n\n{list}"))
}

/// Of all the run's model calls.
#[derive(Serialize, ToSchema)]
pub(super) struct CompletionUsage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
}

impl From<Usage> for CompletionUsage {
    fn from(usage: Usage) -> Self {
        Self { prompt_tokens: usage.input_tokens, completion_tokens: usage.output_tokens, total_tokens: usage.tokens() }
    }
}

/// An answer that was written at a limit is still whole, and SDKs refuse to parse one that ends in `length`.
pub(super) fn finish_reason(run: &Run) -> &'static str {
    match run.stop_reason {
        Some(StopReason::Length) => "length",
        Some(StopReason::Refusal) => "content_filter",
        _ => "stop",
    }
}

/// Describes a run's work in `reasoning_content`. In `tool_calls`, Open WebUI would try to run the tools itself.
#[derive(Default)]
pub(super) struct ReasoningWriter {
    plans: usize,
}

impl ReasoningWriter {
    pub fn describe(&mut self, part: &StreamPart) -> Option<String> {
        let line = |text: String| headline(&text, MAX_LINE_CHARS);
        let paragraph = match part {
            StreamPart::Thought(text) => text.to_string(),
            StreamPart::ProviderFailed(failure) => format!("{} failed ({}).", failure.provider, failure.kind),
            StreamPart::Plan { number, plan } if *number > self.plans && !plan.is_only_calls() => {
                self.plans = *number;
                let steps = plan.steps.iter().map(|step| line(format!("{}. {}", step.id, step.description)));
                [line(format!("Plan: {}", plan.goal))].into_iter().chain(steps).collect::<Vec<_>>().join("\n")
            }
            StreamPart::Call(call) => line(format!("Calling {} {}", call.tool, json!(call.arguments))),
            StreamPart::Result(call) => {
                let outcome = if call.status == CallStatus::Ok { "gave".into() } else { format!("({})", call.status) };
                line(format!("{} {outcome}: {}", call.tool, call.output.as_deref().unwrap_or_default()))
            }
            _ => return None,
        };
        Some(paragraph + "\n\n")
    }
}
