//! Drives one run until it ends or parks: ask the agent what is next, commit, perform, repeat.

use std::{pin::pin, sync::Arc, task::Poll};

use futures_util::future::{BoxFuture, poll_fn};
use jiff::Timestamp;

use super::{
    Shared,
    effects::{Effects, Performed},
    journal::{Fenced, Journal, persistently},
    measure,
    relay::Relay,
    seat::Seat,
};
use crate::{
    agent::{self, Next, Phase, RunContext, Work},
    domain::{Decision, Event, Halt, ResetReason, RunError, RunErrorCode, RunRequest, StopReason},
    store::{Ending, Letter},
};

const MAX_TAKEOVERS: i64 = 3;

/// `fresh` is the log of a run that was accepted this moment. Any other is read from the store.
pub(super) async fn drive(shared: &Shared, seat: &Seat, fresh: Option<Vec<Event>>) -> Result<(), Fenced> {
    let (claim, resumed) = (&seat.claim, fresh.is_none());
    let log = match fresh {
        Some(log) => log,
        None => persistently(|| shared.store.events(claim.run, 0)).await?,
    };
    let Some(Event::RunStarted { request, .. }) = log.first() else { return Err(Fenced) };
    seat.feed.publish(0, &log);
    seat.feed.write(|record| record.reset(ResetReason::Replaced));

    let (context, obstacle) = context(shared, seat, request).await?;
    measure::name_run(&context.agent.name);
    let journal = Journal::new(shared, seat, &log);
    drop(log);
    let effects = Effects::new(shared, claim, &context, Relay::new(&seat.feed), journal.state.elapsed_ms);
    let mut driver = Driver { shared, seat, context: &context, effects: &effects, journal, others_waiting: false };
    if resumed {
        driver.recover(obstacle);
        driver.read_mail().await?;
    }
    driver.run().await?;
    if context.request.history.is_none() {
        shared.memory.keep_up(claim.conversation, claim.earlier_messages + 2);
    }
    Ok(())
}

/// Also gives the reason, if there is one, why the run can only be wound up.
async fn context(
    shared: &Shared,
    seat: &Seat,
    request: &Arc<RunRequest>,
) -> Result<(RunContext, Option<RunError>), Fenced> {
    let claim = &seat.claim;
    let agent = shared.snapshot.agent(&claim.owner, request.agent.as_deref());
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
    let past = match obstacle {
        Some(_) => Default::default(),
        None => persistently(|| shared.memory.context(claim, request)).await?,
    };
    let agent = agent.unwrap_or(&shared.snapshot.agents[0]).clone();

    let window = shared.snapshot.chain.context_tokens();
    Ok((
        RunContext::new(agent, request.clone(), &shared.snapshot.toolbox.registry, past, Timestamp::now(), window),
        obstacle,
    ))
}

struct Driver<'a> {
    shared: &'a Shared,
    seat: &'a Seat,
    context: &'a RunContext,
    effects: &'a Effects<'a>,
    journal: Journal<'a>,
    others_waiting: bool,
}

impl Driver<'_> {
    async fn run(mut self) -> Result<(), Fenced> {
        let Self { seat, effects, .. } = self;
        let mut under_way: Vec<(Work, BoxFuture<'_, Performed>)> = Vec::new();
        let mut deadline = pin!(tokio::time::sleep_until(effects.deadline()));
        loop {
            let wanted = match agent::next(self.context, &self.journal.state) {
                Next::Record(Event::RunFinished { outcome, .. }) => {
                    under_way.clear();
                    let ending = self.journal.ending(&outcome);
                    self.journal.record(Event::RunFinished { outcome, elapsed_ms: effects.elapsed_ms() });
                    return self.journal.commit(Some(ending)).await;
                }
                Next::Record(event) => {
                    self.journal.record(event);
                    continue;
                }
                Next::Perform(wanted) => wanted,
            };
            under_way.retain(|(work, _)| wanted.contains(work));
            if self.others_waiting && self.deny_approvals().await? {
                continue;
            }
            if wanted.is_empty() {
                return self.park().await;
            }
            self.journal.commit(None).await?;
            effects.relay.release();
            for work in wanted {
                if under_way.iter().all(|(started, _)| *started != work) {
                    under_way.push((work, effects.perform(work, &self.journal.state)));
                }
            }

            let mut performed = Vec::new();
            tokio::select! {
                biased;
                () = seat.mail_came.notified() => self.read_mail().await?,
                () = &mut deadline, if self.journal.state.halt.is_none() => {
                    self.journal.record(Event::Halted(Halt::Limit(StopReason::Deadline)));
                }
                done = any_news(&mut under_way, &effects.relay) => performed = done,
            }
            effects.relay.take_notices().into_iter().for_each(|notice| self.journal.record(notice));
            for (event, mut artifacts) in performed {
                self.journal.record(event);
                self.journal.artifacts.append(&mut artifacts);
            }
        }
    }

    /// A call that the last driver started is made again only if that is known to be harmless.
    fn recover(&mut self, obstacle: Option<RunError>) {
        let repeatable = |tool| obstacle.is_none() && self.context.tool(tool).is_some_and(|tool| tool.about.idempotent);
        let calls = self.journal.state.calls.iter();
        let lost = calls.filter(|call| matches!(call.phase, Phase::Started) && !repeatable(&call.tool));
        for call_id in lost.map(|call| call.id.clone()).collect::<Vec<_>>() {
            let result = Arc::new(agent::unknown_outcome("The service was restarted during the call."));
            self.journal.record(Event::ToolFinished { call_id, result });
        }
        if let Some(error) = obstacle {
            self.journal.record(Event::Halted(Halt::Failed(error)));
        }
    }

    async fn read_mail(&mut self) -> Result<(), Fenced> {
        let mail = persistently(|| self.shared.store.mail(&self.seat.claim)).await?;
        self.seat.note_mail_read(mail.count);
        self.others_waiting = mail.others_waiting;
        for letter in mail.letters {
            match letter {
                Letter::Cancel if !matches!(self.journal.state.halt, Some(Halt::Cancelled { .. })) => {
                    let partial_answer =
                        self.seat.feed.record().draft().filter(|it| !it.trim().is_empty()).map(Arc::from);
                    self.journal.record(Event::Halted(Halt::Cancelled { partial_answer }));
                }
                Letter::Decision { call_id, decision } if self.awaiting_approval().contains(&call_id) => {
                    self.journal.record(Event::ApprovalDecided { call_id, decision });
                }
                Letter::Watch(worker) if worker != self.shared.worker => self.seat.note_watched(),
                _ => {}
            }
        }
        Ok(())
    }

    fn awaiting_approval(&self) -> Vec<Arc<str>> {
        let calls = self.journal.state.calls.iter().filter(|call| matches!(call.phase, Phase::AwaitingApproval));
        calls.map(|call| call.id.clone()).collect()
    }

    /// So that nobody is stuck behind an approval. The denials go through the inbox like any other decision, and
    /// so lose to one that the owner has just made. Returns whether there was any approval to look at.
    async fn deny_approvals(&mut self) -> Result<bool, Fenced> {
        if self.awaiting_approval().is_empty() {
            return Ok(false);
        }
        // The run that was waiting may have been cancelled since.
        self.read_mail().await?;
        for call_id in self.awaiting_approval().into_iter().filter(|_| self.others_waiting) {
            let decision = Decision { approve: false, reason: Some("the user sent a new message instead".into()) };
            let letter = Letter::Decision { call_id, decision };
            persistently(|| self.shared.store.post(self.seat.claim.run, &letter)).await?;
        }
        self.read_mail().await.map(|()| true)
    }

    async fn park(mut self) -> Result<(), Fenced> {
        if !self.journal.state.parked {
            self.journal.record(Event::Parked { elapsed_ms: self.effects.elapsed_ms() });
        }
        let reserved_for = self.shared.scope.reservation(self.shared.worker);
        self.journal.commit(Some(Ending::Park { mail_read: self.seat.mail_read(), reserved_for })).await
    }
}

/// Waits for some of the work to end or leave a notice, and takes all that has ended, so that one commit serves them.
async fn any_news(under_way: &mut Vec<(Work, BoxFuture<'_, Performed>)>, relay: &Relay<'_>) -> Vec<Performed> {
    poll_fn(|cx| {
        let mut done = Vec::new();
        under_way.retain_mut(|(_, future)| future.as_mut().poll(cx).map(|it| done.push(it)).is_pending());
        if done.is_empty() && !relay.has_notices() { Poll::Pending } else { Poll::Ready(done) }
    })
    .await
}
