//! What the engine tells the metrics recorder, the log and the tracer about its runs. Every label comes from the
//! configuration or from a fixed list, never from a caller or a model, so the number of series is bounded.

use std::time::Duration;

use ::metrics::{counter, gauge, histogram};
use opentelemetry::trace::TraceContextExt;
use tracing::{Span, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::Engine;
use crate::{
    agent::Call,
    domain::{CallResult, CallStatus, Event, Run, RunId},
    llm::ProviderStatus,
};

impl Engine {
    /// Sets the gauges, just before they are read.
    pub async fn measure(&self) {
        gauge!("errand_runs_active").set(self.parts.worker.runs.count() as f64);
        gauge!("errand_streams_open").set(self.parts.capacity.readers() as f64);
        for provider in self.snapshot().chain.health() {
            let is_up = matches!(provider.status, ProviderStatus::Untried | ProviderStatus::Healthy);
            gauge!("errand_provider_up", "provider" => provider.name).set(u8::from(is_up));
        }
        // The other metrics matter most when the database is down.
        if let Ok(Ok((queued, parked))) =
            tokio::time::timeout(Duration::from_secs(1), self.parts.worker.store.backlog()).await
        {
            gauge!("errand_runs_queued").set(queued as f64);
            gauge!("errand_runs_awaiting_approval").set(parked as f64);
        }
    }
}

/// `events` have just been committed, and `run` includes them.
pub(super) fn count(events: &[Event], run: &Run) {
    for event in events {
        match event {
            Event::ToolFinished { call_id, result } => {
                let called = run.call(call_id).filter(|_| result.status != CallStatus::Rejected);
                let tool = called.map_or("".into(), |call| call.tool.clone());
                counter!("errand_tool_calls_total", "tool" => tool, "status" => <&str>::from(result.status))
                    .increment(1);
            }
            Event::RunFinished { outcome, elapsed_ms } => {
                counter!("errand_runs_total", "status" => <&str>::from(outcome.status())).increment(1);
                histogram!("errand_run_duration_seconds").record(Duration::from_millis(*elapsed_ms));
            }
            _ => {}
        }
    }
}

/// Follows the OpenTelemetry conventions for generative AI, and holds no prompt or reply.
pub(super) fn run_span(run: RunId) -> Span {
    tracing::debug_span!(
        "invoke_agent",
        otel.status_code = Empty,
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = Empty,
        gen_ai.conversation.id = Empty,
        gen_ai.provider.name = Empty,
        gen_ai.response.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        "error.type" = Empty,
        errand.run.id = %run,
    )
}

pub(super) fn name_run(agent: &str) {
    let span = Span::current();
    if !span.is_disabled() {
        span.record("gen_ai.agent.name", agent).context().span().update_name(format!("invoke_agent {agent}"));
    }
}

pub(super) fn run_stopped(run: &Run) {
    let span = Span::current();
    span.record("gen_ai.conversation.id", &*run.conversation_id)
        .record("gen_ai.provider.name", run.provider.as_deref())
        .record("gen_ai.response.model", run.model.as_deref())
        .record("gen_ai.usage.input_tokens", run.usage.input_tokens.cast_signed())
        .record("gen_ai.usage.output_tokens", run.usage.output_tokens.cast_signed());
    let error = run.error.as_ref().map(|error| <&str>::from(error.code));
    if error.is_some() {
        span.record("error.type", error).record("otel.status_code", "error");
    }
    let (status, provider) = (<&str>::from(run.status), run.provider.as_deref());
    tracing::info!(status, error, provider, tokens = run.usage.tokens(), elapsed_ms = run.elapsed_ms, "run stopped");
}

pub(super) fn tool_span(call: &Call) -> Span {
    tracing::debug_span!(
        "execute_tool",
        otel.name = format!("execute_tool {}", call.tool),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = &*call.tool,
        gen_ai.tool.call.id = &*call.id,
        gen_ai.tool.type = "function",
        otel.status_code = Empty,
        "error.type" = Empty,
    )
}

/// Inside the call's `execute_tool` span.
pub(super) fn tool_ran(tool: &str, result: &CallResult, took: Duration) {
    histogram!("errand_tool_duration_seconds", "tool" => tool.to_owned()).record(took);
    if result.status != CallStatus::Ok {
        Span::current().record("error.type", <&str>::from(result.status)).record("otel.status_code", "error");
    }
}
