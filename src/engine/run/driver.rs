//! Drives one run until it ends or parks: ask the agent what is next, commit, perform, repeat.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use super::{
    action::capped,
    active::ActiveRun,
    effects::{Effects, Performed},
    journal::{Abort, Journal, persistently},
    worker::Worker,
};
use crate::{
    agent::{self, Next, Phase, RunContext, Work},
    domain::*,
    engine::Snapshot,
    memory,
    store::{Command, Release},
};

pub(super) struct Driver<'a> {
    worker: &'a Worker,
    run: &'a ActiveRun,
    snapshot: Arc<Snapshot>,
    context: Arc<RunContext>,
    effects: Effects,
    journal: Journal,
    /// Whether a newer message is queued behind this run.
    others_waiting: bool,
}

impl<'a> Driver<'a> {
    pub fn new(
        worker: &'a Worker,
        run: &'a Arc<ActiveRun>,
        snapshot: Arc<Snapshot>,
        context: RunContext,
        log: Vec<Event>,
    ) -> Self {
        let journal = Journal::new(&log);
        let effects =
            Effects::new(snapshot.clone(), worker.store.clone(), run.clone(), &context, journal.state.elapsed_ms);
        Self { worker, run, snapshot, context: context.into(), effects, journal, others_waiting: false }
    }

    pub async fn run(mut self) -> Result<(), Abort> {
        let mut deadline = pin!(tokio::time::sleep_until(self.effects.performer.deadline));
        loop {
            let mut results = self.journal.state.calls.iter().filter_map(|call| call.result());
            if !self.context.has_files && results.any(|result| result.output.has_files()) {
                self.context = self.context.with_files(&self.snapshot.toolbox.registry).into();
            }
            let wanted = match agent::next(&self.context, &self.journal.state) {
                Next::Record(Event::RunFinished { outcome, .. }) => match self.stop_all_but(&[]).await {
                    true => continue,
                    false => return self.finish(outcome).await,
                },
                Next::Record(event) => {
                    self.journal.record(event);
                    continue;
                }
                Next::Perform(wanted) => wanted,
            };
            if self.stop_all_but(&wanted).await {
                continue;
            }
            if self.others_waiting && self.give_way().await? {
                continue;
            }
            if wanted.is_empty() {
                return self.park().await;
            }
            self.journal.commit(self.worker, self.run, None).await?;
            self.effects.start(wanted, &self.context, &self.journal.state);

            tokio::select! {
                biased;
                () = self.run.wake.notified() => self.read_inbox().await?,
                () = &mut deadline, if self.journal.state.halt.is_none() => {
                    self.stop_all_but(&[]).await;
                    self.journal.record(Event::Halted(Halt::Limit(StopReason::Deadline)));
                }
                performed = self.effects.next() => self.record(performed),
            }
        }
    }

    /// Records what model calls have reported on their way, and then what has ended.
    fn record(&mut self, performed: impl IntoIterator<Item = Performed>) {
        self.effects.performer.relay.take_notices().into_iter().for_each(|notice| self.journal.record(notice));
        self.effects.performer.hand_over_requests(&mut self.journal.effects);
        for performed in performed {
            match performed {
                Performed::Event(event) => self.journal.record(event),
                Performed::WaitedFor(tool) => {
                    self.context = self.context.after_waiting_for(tool, &self.snapshot.toolbox.registry).into();
                }
            }
        }
    }

    /// Returns whether any work ended just before it could be stopped, in which case the agent must decide anew.
    async fn stop_all_but(&mut self, wanted: &[Work]) -> bool {
        let performed = self.effects.stop_all_but(wanted).await;
        let has_news = !performed.is_empty();
        self.record(performed);
        has_news
    }

    /// A call that the last driver started is made again only if that is known to be harmless.
    pub fn recover(&mut self, obstacle: Option<RunError>) {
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

    pub async fn read_inbox(&mut self) -> Result<(), Abort> {
        let inbox = persistently(|| self.worker.store.inbox(&self.run.claim)).await?;
        self.run.wakes_seen.store(inbox.wakes, Relaxed);
        self.others_waiting = inbox.others_waiting;
        for command in inbox.commands {
            match command {
                Command::Cancel if !matches!(self.journal.state.halt, Some(Halt::Cancelled { .. })) => {
                    self.stop_all_but(&[]).await;
                    let partial_answer =
                        self.run.feed.record().draft().filter(|draft| !draft.trim().is_empty()).map(Arc::from);
                    self.journal.record(Event::Halted(Halt::Cancelled { partial_answer }));
                }
                Command::Resolve { call_id, resolution, by }
                    if self.suspended().any(|(id, wait)| *id == call_id && resolution.ends(wait)) =>
                {
                    self.journal.record(Event::CallResolved { call_id, resolution, by });
                }
                Command::Watch(worker) if worker != self.worker.id => self.run.is_watched.store(true, Relaxed),
                _ => {}
            }
        }
        Ok(())
    }

    fn suspended(&self) -> impl Iterator<Item = (&Arc<str>, Wait)> {
        self.journal.state.calls.iter().filter_map(|call| Some((&call.id, call.wait()?)))
    }

    /// Denies the calls that wait for the user, who has sent a new message instead. The denials go through the inbox,
    /// and so lose to a resolution that has just been sent. Returns whether there was any such call.
    async fn give_way(&mut self) -> Result<bool, Abort> {
        const REASON: &str = "the user sent a new message instead";
        let deny = |(call_id, wait): (&Arc<str>, Wait)| {
            let resolution = match wait {
                Wait::Child | Wait::Approval { approver: Approver::Admin, .. } => return None,
                Wait::Approval { .. } => Resolution::Decision(Decision { approve: false, reason: Some(REASON.into()) }),
                Wait::Client => Resolution::Result(agent::denial(Some(REASON)).into()),
            };
            Some(Command::Resolve { call_id: call_id.clone(), resolution, by: Some(Actor::Service) })
        };
        let denials: Vec<_> = self.suspended().filter_map(deny).collect();
        if denials.is_empty() {
            return Ok(false);
        }
        // The run that was waiting may have been cancelled since.
        self.read_inbox().await?;
        for denial in denials.iter().filter(|_| self.others_waiting) {
            persistently(|| self.worker.store.send(self.run.claim.run, denial)).await?;
        }
        self.read_inbox().await.map(|()| true)
    }

    async fn park(mut self) -> Result<(), Abort> {
        if !self.journal.state.parked {
            self.journal.record(Event::Parked { elapsed_ms: self.effects.performer.elapsed_ms() });
        }
        let needs_approval = self.suspended().any(|(_, wait)| matches!(wait, Wait::Approval { .. }));
        let release = Release::Park {
            status: if needs_approval { RunStatus::AwaitingApproval } else { RunStatus::Suspended },
            wakes_seen: self.run.wakes_seen.load(Relaxed),
            reserved_for: self.worker.reservation(),
        };
        self.journal.commit(self.worker, self.run, Some(release)).await
    }

    /// Notes an answer that is free of outside text, before the client has it and can send it back as history.
    async fn trust(&self, outcome: &Outcome) -> Result<(), Abort> {
        let (context, state, claim) = (&self.context, &self.journal.state, &self.run.claim);
        if let Some(answer) =
            outcome.answer().filter(|_| context.request.history.is_some() && context.is_trusted(&state.calls))
        {
            let streamed = state.words_before_calls() + answer;
            let texts = [&**answer, &streamed];
            persistently(|| self.worker.store.trust_answers(&claim.owner, claim.conversation, &texts)).await?;
        }
        Ok(())
    }

    /// One commit ends the run, adds its answer to the conversation, and causes whatever follows from it.
    async fn finish(mut self, outcome: Outcome) -> Result<(), Abort> {
        self.trust(&outcome).await?;
        let (claim, RunContext { request, past, .. }) = (&self.run.claim, &*self.context);
        let Journal { state, effects, .. } = &mut self.journal;

        let messages = claim.earlier_messages + 1 + i64::from(outcome.answer().is_some());
        if request.history.is_none() && self.snapshot.memory.is_summary_due(messages - past.summarized) {
            effects.jobs.push(Job::Summarize(claim.conversation));
        }
        if past.is_index_behind {
            effects.jobs.push(Job::Index(claim.conversation));
        }
        if past.personal.is_some_and(|personal| personal.lacks_vectors) {
            effects.jobs.push(Job::EmbedFacts(claim.owner.clone()));
        }
        if let Some(ParentCall { run_id, call_id }) = request.parent.clone() {
            let resolution = Resolution::Result(child_result(&outcome, state.usage).into());
            let by = Some(Actor::ChildRun(claim.run));
            effects.commands.push((run_id, Command::Resolve { call_id, resolution, by }));
        }
        let calls = state.calls.iter().filter(|call| self.context.has_finding(call));
        let calls = calls.filter_map(|call| Some((&*call.tool, &call.arguments, call.result()?)));
        let release = Release::Finish {
            status: outcome.status(),
            answer: outcome.answer().cloned().map(Content::from),
            findings: memory::findings(calls).into(),
            usage: state.usage,
        };
        self.journal.record(Event::RunFinished { outcome, elapsed_ms: self.effects.performer.elapsed_ms() });
        self.journal.commit(self.worker, self.run, Some(release)).await
    }
}

fn child_result(outcome: &Outcome, usage: Usage) -> CallResult {
    let (status, text) = match outcome {
        Outcome::Completed { answer, .. } => (CallStatus::Ok, &**answer),
        Outcome::Cancelled { .. } => (CallStatus::Interrupted, "The run that was to answer this call was cancelled."),
        Outcome::Failed(error) => (CallStatus::Error, &*error.detail),
    };
    CallResult { usage, ..CallResult::new(status, capped(text)) }
}
