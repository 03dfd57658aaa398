//! Performs the work that the agent asks for, and says what happened as an event.
//!
//! Each piece of work is a task of its own, so it makes progress while the driver waits for a commit. Otherwise a tool
//! that holds a database connection could wait for the driver, which waits for that connection.

use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    sync::Semaphore,
    task::{AbortHandle, Id, JoinError, JoinSet},
    time::{Instant, timeout_at},
};
use tracing::Instrument;

use super::{action, active::ActiveRun, pictures::PictureCache, relay::Relay};
use crate::{
    agent::{self, Call, RunContext, State, Work},
    domain::{CallResult, CallStatus, Event, Reply, RequestOutcome, ResetReason, RunError, RunErrorCode, Task},
    engine::{LogIds, Snapshot, account::Account, metrics},
    llm::{Listener, Model, Prompt},
    store::{CallRecorder, SideEffects, Store},
    tools::ToolContext,
};

const MODEL_CALLS_AT_ONCE: usize = 4;

pub(super) enum Performed {
    Event(Event),
    WaitedFor(Arc<str>),
}

/// The work that is under way in one run. Dropping it stops all of that.
pub(super) struct Effects {
    pub performer: Arc<Performer>,
    tasks: JoinSet<Performed>,
    under_way: Vec<(Work, AbortHandle)>,
}

/// What the tasks of one run share.
pub(super) struct Performer {
    snapshot: Arc<Snapshot>,
    store: Store,
    run: Arc<ActiveRun>,
    pub relay: Relay,
    account: Account,
    /// None if `ERRAND_RECORD_MODEL_CALLS` is off.
    recorder: Option<Mutex<CallRecorder>>,
    model_calls: Semaphore,
    pictures: PictureCache,
    resumed_at: Instant,
    spent_before: Duration,
    pub deadline: Instant,
}

impl Effects {
    pub fn new(
        snapshot: Arc<Snapshot>,
        store: Store,
        run: Arc<ActiveRun>,
        context: &RunContext,
        spent_ms: u64,
    ) -> Self {
        let (resumed_at, spent_before) = (Instant::now(), Duration::from_millis(spent_ms));
        let (owner, agent) = (run.claim.owner.clone(), &context.agent.name);
        let account = Account::of_run(store.clone(), snapshot.clone(), owner, agent, &run.feed.record().events);
        let performer = Performer {
            relay: Relay::new(run.feed.clone()),
            pictures: PictureCache::default(),
            account,
            recorder: snapshot.records_model_calls.then(|| store.call_recorder().into()),
            model_calls: Semaphore::new(MODEL_CALLS_AT_ONCE),
            deadline: resumed_at + context.agent.timeout.saturating_sub(spent_before),
            snapshot,
            store,
            run,
            resumed_at,
            spent_before,
        };
        Self { performer: performer.into(), tasks: JoinSet::new(), under_way: Vec::new() }
    }

    /// Starts whatever of `wanted` is not under way. All that was recorded before must have been committed.
    pub fn start(&mut self, wanted: Vec<Work>, context: &Arc<RunContext>, state: &State) {
        self.performer.relay.release();
        for work in wanted {
            if self.under_way.iter().all(|(started, _)| *started != work) {
                let performer = self.performer.clone();
                let future = match work {
                    Work::AskModel(task) => performer.ask_model(task, context, state),
                    Work::RunTool(index) => performer.run_tool(&state.calls[index], context.clone(), state),
                    Work::AwaitTool(index) => performer.await_tool(state.calls[index].tool.clone()),
                    Work::AwaitStepTool(step) => performer.await_tool(state.planned_tool(step).unwrap_or_default()),
                };
                self.under_way.push((work, self.tasks.spawn(LogIds::current().scope(future.in_current_span()))));
            }
        }
    }

    /// Waits for some work to end or leave a notice, and takes all that has ended, so that one commit serves them.
    pub async fn next(&mut self) -> Vec<Performed> {
        let first = tokio::select! {
            biased;
            Some(joined) = self.tasks.join_next_with_id() => self.ended(joined),
            () = self.performer.relay.noticed() => None,
        };
        let mut performed = Vec::from_iter(first);
        while let Some(joined) = self.tasks.try_join_next_with_id() {
            performed.extend(self.ended(joined));
        }
        performed
    }

    /// Stops the other work and waits until it has gone. Gives what ended meanwhile, wanted or not.
    pub async fn stop_all_but(&mut self, wanted: &[Work]) -> Vec<Performed> {
        let is_unwanted = |(work, _): &&(Work, AbortHandle)| !wanted.contains(work);
        self.under_way.iter().filter(is_unwanted).for_each(|(_, task)| task.abort());
        let mut performed = Vec::new();
        while self.under_way.iter().any(|task| is_unwanted(&task))
            && let Some(joined) = self.tasks.join_next_with_id().await
        {
            performed.extend(self.ended(joined));
        }
        performed
    }

    fn ended(&mut self, joined: Result<(Id, Performed), JoinError>) -> Option<Performed> {
        let id = joined.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        self.under_way.retain(|(_, task)| task.id() != id);
        match joined {
            Ok((_, performed)) => Some(performed),
            Err(error) => error.try_into_panic().map_or(None, |panic| resume_unwind(panic)),
        }
    }
}

impl Performer {
    pub fn elapsed_ms(&self) -> u64 {
        (self.spent_before + self.resumed_at.elapsed()).as_millis() as u64
    }

    /// Moves the requests that have ended to the next commit.
    pub fn hand_over_requests(&self, effects: &mut SideEffects) {
        if let Some(recorder) = &self.recorder {
            recorder.lock().expect("never poisoned").move_to(&mut effects.model_calls);
        }
    }

    /// The chain, within this run's share of it.
    async fn ask(&self, task: &'static str, prompt: &Prompt, listener: &dyn Listener) -> Result<Reply, RunError> {
        let (_turn, meter) = (self.model_calls.acquire().await, self.relay.meter());
        let observe = |body: &[u8], outcome: &RequestOutcome| {
            meter.add(outcome.usage);
            if let Some(recorder) = &self.recorder {
                recorder.lock().expect("never poisoned").record(task, body, outcome);
            }
        };
        self.account.ask(prompt, listener, observe).await.inspect(|_| meter.settle())
    }

    fn ask_model(self: Arc<Self>, task: Task, context: &RunContext, state: &State) -> BoxFuture<'static, Performed> {
        // The driver stops other calls at the deadline. These come after it, and get a little time of their own.
        let closing = matches!(task, Task::LastAnswer | Task::Output).then(|| {
            let grace = (context.agent.timeout / 10).clamp(Duration::from_secs(5), Duration::from_secs(60));
            self.deadline.max(Instant::now() + grace)
        });
        let mut prompt = agent::prompt(context, state, task, closing.unwrap_or(self.deadline));
        let writes_answer = agent::writes_answer(context, state, task);
        if writes_answer {
            let goes_on = agent::goes_on_after_answer(state, task);
            self.relay.reset(if goes_on { ResetReason::ToolCall } else { ResetReason::Replaced });
        }
        Box::pin(async move {
            self.pictures.fill(&mut prompt, &self.store, &self.run.claim.owner).await;
            let failed = |detail| Err(RunError::new(RunErrorCode::ProvidersUnavailable, detail));
            let listener = self.relay.listener(writes_answer);
            // Asking again after a panic would cost tokens, and most likely panic again.
            let reply = AssertUnwindSafe(self.ask(task.into(), &prompt, &listener)).catch_unwind();
            let reply = reply
                .map(|reply| reply.unwrap_or_else(|_| failed("Reading the reply crashed. See the service's log.")));
            let reply = match closing {
                Some(end) => timeout_at(end, reply).await.unwrap_or_else(|_| failed("No provider replied in time.")),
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
            Performed::Event(event)
        })
    }

    fn run_tool(
        self: Arc<Self>,
        call: &Call,
        context: Arc<RunContext>,
        state: &State,
    ) -> BoxFuture<'static, Performed> {
        let (call_id, name, arguments) = (call.id.clone(), call.tool.clone(), call.arguments.clone());
        if let Some(result) = context.request.stubs.as_ref().and_then(|stubs| stubs.result(&name, &arguments)) {
            let output = action::capped(result.output.text()).into();
            let result = Arc::new(CallResult { output, ..result });
            return Box::pin(std::future::ready(Performed::Event(Event::ToolFinished { call_id, result })));
        }
        let found = state.calls.iter().filter_map(Call::result).flat_map(|result| &result.links);
        let links: Vec<_> = context.past.links.iter().chain(found).cloned().collect();
        let run = async move {
            let claim = &self.run.claim;
            let cx = ToolContext {
                owner: &claim.owner,
                conversation: claim.conversation,
                run_id: claim.run,
                call_id: &call_id,
                user_texts: &context.past.user_texts,
                links: &links,
                model: &*self,
                prefer: context.request.model.as_ref(),
                timezone: &context.timezone,
                has_files: context.has_files,
                deadline: self.deadline,
            };
            let result = match context.tool(&name) {
                Some(tool) => action::execute(tool, &cx, &arguments, self.snapshot.tool_timeout, &self.store).await,
                None => CallResult::new(CallStatus::Rejected, "The tool is no longer available."),
            };
            Performed::Event(Event::ToolFinished { call_id, result: Arc::new(result) })
        };
        Box::pin(run.instrument(metrics::tool_span(call)))
    }

    fn await_tool(self: Arc<Self>, name: Arc<str>) -> BoxFuture<'static, Performed> {
        Box::pin(async move {
            self.snapshot.toolbox.wait_for_tool(&name).await;
            Performed::WaitedFor(name)
        })
    }
}

/// For tools that use a model.
impl Model for Performer {
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Reply, RunError>> {
        Box::pin(self.ask("tool", prompt, listener))
    }
}
