//! Performs the work that the agent asks for, and says what happened as an event.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::{sync::Semaphore, time::Instant};
use tracing::{Instrument, field::Empty};

use super::{Shared, action, measure, relay::Relay};
use crate::{
    agent::{self, Call, RunContext, State, Work},
    domain::{CallResult, CallStatus, Event, Reply, ResetReason, RunError, RunErrorCode, Task},
    llm::{Listener, Model, Prompt},
    store::Claim,
    tools::ToolContext,
};

const MODEL_CALLS_AT_ONCE: usize = 4;

pub(super) type Performed = (Event, action::Artifacts);

pub(super) struct Effects<'a> {
    shared: &'a Shared,
    claim: &'a Claim,
    context: &'a RunContext,
    pub relay: Relay<'a>,
    model_calls: Semaphore,
    resumed_at: Instant,
    spent_before: Duration,
}

impl<'a> Effects<'a> {
    pub fn new(shared: &'a Shared, claim: &'a Claim, context: &'a RunContext, relay: Relay<'a>, spent_ms: u64) -> Self {
        let (model_calls, spent_before) = (Semaphore::new(MODEL_CALLS_AT_ONCE), Duration::from_millis(spent_ms));
        Self { shared, claim, context, relay, model_calls, resumed_at: Instant::now(), spent_before }
    }

    pub fn elapsed_ms(&self) -> u64 {
        (self.spent_before + self.resumed_at.elapsed()).as_millis() as u64
    }

    pub fn deadline(&self) -> Instant {
        self.resumed_at + self.context.agent.timeout.saturating_sub(self.spent_before)
    }

    pub fn perform(&self, work: Work, state: &State) -> BoxFuture<'_, Performed> {
        match work {
            Work::AskModel(task) => self.ask_model(task, state),
            Work::RunTool(index) => self.run_tool(&state.calls[index], state),
        }
    }

    fn ask_model(&self, task: Task, state: &State) -> BoxFuture<'_, Performed> {
        // The driver stops other calls at the deadline. These come after it, and get a little time of their own.
        let closing = matches!(task, Task::LastAnswer | Task::Output).then(|| {
            let grace = (self.context.agent.timeout / 10).clamp(Duration::from_secs(5), Duration::from_secs(60));
            self.deadline().max(Instant::now() + grace)
        });
        let prompt = agent::prompt(self.context, state, task, closing.unwrap_or(self.deadline()));
        let writes_answer = agent::writes_answer(self.context, state, task);
        if writes_answer {
            self.relay.reset(ResetReason::Replaced);
        }
        Box::pin(async move {
            let listener = self.relay.listener(writes_answer);
            let reply = self.complete(&prompt, &listener);
            let too_slow = |_| Err(RunError::new(RunErrorCode::ProvidersUnavailable, "No provider replied in time."));
            let reply = match closing {
                Some(end) => tokio::time::timeout_at(end, reply).await.unwrap_or_else(too_slow),
                None => reply.await,
            };
            let event = match reply {
                Ok(reply) => {
                    if writes_answer && !reply.calls.is_empty() {
                        self.relay.reset(ResetReason::ToolCall);
                    }
                    Event::ModelReplied { task, reply: Arc::new(reply), elapsed_ms: self.elapsed_ms() }
                }
                Err(error) => Event::ModelFailed { task, error },
            };
            (event, Vec::new())
        })
    }

    fn run_tool(&self, call: &Call, state: &State) -> BoxFuture<'_, Performed> {
        let (call_id, arguments, tool) = (call.id.clone(), call.arguments.clone(), self.context.tool(&call.tool));
        let found = state.calls.iter().filter_map(Call::result).flat_map(|result| &result.links);
        let links: Vec<_> = self.context.past.links.iter().chain(found).cloned().collect();
        let span = tracing::debug_span!(
            "execute_tool",
            otel.name = format!("execute_tool {}", call.tool),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = &*call.tool,
            gen_ai.tool.call.id = &*call.id,
            gen_ai.tool.type = "function",
            otel.status_code = Empty,
            "error.type" = Empty,
        );
        let run = async move {
            let cx = ToolContext {
                owner: &self.claim.owner,
                conversation: self.claim.conversation,
                run_id: self.claim.run,
                call_id: &call_id,
                user_texts: &self.context.past.user_texts,
                links: &links,
                model: self,
                prefer: self.context.request.model.as_ref(),
                timezone: &self.context.timezone,
                deadline: self.deadline(),
            };
            let (result, artifacts) = match tool {
                Some(tool) => {
                    let started = Instant::now();
                    let (result, artifacts) =
                        action::execute(tool, &cx, &arguments, self.shared.snapshot.tool_timeout).await;
                    measure::tool_ran(&tool.spec.name, &result, started.elapsed());
                    (result, artifacts)
                }
                None => (CallResult::new(CallStatus::Rejected, "The tool is no longer available."), Vec::new()),
            };
            (Event::ToolFinished { call_id, result: Arc::new(result) }, artifacts)
        };
        Box::pin(run.instrument(span))
    }
}

/// The chain, within this run's share of it. Tools that use a model count too.
impl Model for Effects<'_> {
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Reply, RunError>> {
        Box::pin(async move {
            let _turn = self.model_calls.acquire().await;
            self.shared.snapshot.chain.complete(prompt, listener).await
        })
    }
}
