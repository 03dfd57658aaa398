//! Starts the driver of a claimed run, and notices if it dies.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use jiff::Timestamp;
use tracing::Instrument;

use super::{
    active::ActiveRun,
    driver::Driver,
    journal::{Abort, persistently},
    worker::Worker,
};
use crate::{
    agent::RunContext,
    domain::{Event, ResetReason, RunError, RunErrorCode, RunRequest},
    engine::{LogIds, Snapshot, metrics},
    memory::files,
    store::{Claim, StoreError},
};

const MAX_TAKEOVERS: i64 = 3;

/// `fresh` is the log of a run that was accepted this moment. Any other is read from the store.
pub fn spawn_driver(worker: &Arc<Worker>, claim: Claim, fresh: Option<Vec<Event>>) {
    let (span, ids) = (metrics::run_span(claim.run), LogIds { run: Some(claim.run), ..LogIds::current() });
    let (run, tasks, worker) = (worker.runs.insert(claim), &worker.tasks, worker.clone());
    let task = async move {
        tokio::select! {
            biased;
            () = supervise(&worker, &run, fresh) => {}
            () = run.revoke.notified() => {}
        }
        worker.runs.remove(&run);
        metrics::run_stopped(&run.feed.record().run);
    };
    // Boxed once, or each wrapper would keep room for a copy.
    tasks.spawn(ids.scope(Box::pin(task).instrument(span)));
}

/// Sees to it that a run which cannot be driven is not claimed again without end.
async fn supervise(worker: &Worker, run: &Arc<ActiveRun>, fresh: Option<Vec<Event>>) {
    let (store, claim) = (&worker.store, &run.claim);
    match AssertUnwindSafe(drive(worker, run, fresh)).catch_unwind().await {
        Ok(Ok(()) | Err(Abort::Fenced)) => return,
        Err(_panic) if claim.takeovers <= MAX_TAKEOVERS => {
            persistently(|| store.release(claim.run, claim.epoch, worker.reservation(), true)).await.ok();
        }
        // Either the log cannot be read, or even failing the run has panicked.
        stopped => {
            let error = if let Ok(Err(Abort::Unreadable(error))) = stopped { Some(error.to_string()) } else { None };
            tracing::error!(error, "the run is set aside");
            persistently(|| store.set_aside(claim)).await.ok();
        }
    }
    worker.run_ready.notify_one();
}

async fn drive(worker: &Worker, run: &Arc<ActiveRun>, fresh: Option<Vec<Event>>) -> Result<(), Abort> {
    let (snapshot, resumed) = (worker.snapshot(), fresh.is_none());
    let log = match fresh {
        Some(log) => log,
        None => persistently(|| worker.store.whole_log(run.claim.run)).await?,
    };
    let Some(Event::RunStarted { request, .. }) = log.first() else {
        return Err(Abort::Unreadable(StoreError::Unreadable("its log has no start".into())));
    };
    run.feed.publish(0, &log);
    run.feed.write(|record| record.reset(ResetReason::Replaced));

    let (mut context, obstacle) = load_context(&snapshot, &run.claim, request).await?;
    if run.claim.has_files && obstacle.is_none() {
        context = context.with_files(&snapshot.toolbox.registry);
        let (inlined, window) = (context.files_to_inline(), snapshot.chain.context_tokens());
        context.file_list = persistently(|| files::list(&worker.store, run.claim.run, &inlined, window)).await?;
    }
    metrics::name_run(&context.agent.name);
    let mut driver = Driver::new(worker, run, snapshot, context, log);
    driver.recover(obstacle);
    if resumed {
        driver.read_inbox().await?;
    }
    driver.run().await
}

/// Also gives the reason, if there is one, why the run can only fail.
async fn load_context(
    snapshot: &Snapshot,
    claim: &Claim,
    request: &Arc<RunRequest>,
) -> Result<(RunContext, Option<RunError>), Abort> {
    let agent = snapshot.agent(&claim.owner, request.agent.as_deref());
    let obstacle = match agent {
        None => Some(RunError::new(
            RunErrorCode::AgentUnavailable,
            "The run's agent is no longer configured. Send the message again.",
        )),
        Some(_) if claim.takeovers > MAX_TAKEOVERS => Some(RunError::new(
            RunErrorCode::TooManyTakeovers,
            "Every process that took this run over died at the same point. See the service's logs.",
        )),
        Some(_) => None,
    };
    let agent = agent.unwrap_or(&snapshot.agents[0]).clone();
    let past = match obstacle {
        Some(_) => Default::default(),
        None => persistently(|| snapshot.memory.context(claim, request, &agent)).await?,
    };
    let registry = &snapshot.toolbox.registry;
    Ok((RunContext::new(&claim.owner, agent, request.clone(), registry, past, Timestamp::now()), obstacle))
}
