//! Adding to a run's log, and what follows when the run parks or ends.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    inbox::{self, Command},
    leases::Claim,
    log::Log,
    model_calls::{ModelCalls, insert_blocks},
};
use crate::{
    domain::{
        Content, ConversationKey, EVENT_FORMAT, Event, FileRef, Finding, Job, Role, RunId, RunStatus, Usage, WorkerId,
    },
    store::{
        Store,
        conversations::{MessageInsert, insert_messages, usage},
        db::{Param, Result, Session, each, row, sql, to_json},
        files::{Attachment, attach},
        jobs,
    },
};

/// Safe to repeat after an error that leaves it unknown whether it was stored.
#[derive(Clone)]
pub struct Append {
    pub claim: Claim,
    /// The number of the first of `events`.
    pub seq: usize,
    pub events: Arc<[Event]>,
    pub effects: SideEffects,
    pub release: Option<Release>,
}

impl Append {
    /// The files that its calls made, which join the conversation in the same commit.
    pub(super) fn artifacts(&self) -> impl Iterator<Item = &FileRef> {
        let results = self.events.iter().filter_map(|event| match event {
            Event::ToolFinished { result, .. } => Some(result),
            _ => None,
        });
        results.flat_map(|result| result.output.files())
    }

    /// The conversation whose rows it changes, apart from those of its own run.
    pub(super) fn changes(&self) -> Option<ConversationKey> {
        let finishes = matches!(self.release, Some(Release::Finish { .. }));
        (finishes || self.artifacts().next().is_some()).then_some(self.claim.conversation)
    }
}

/// What is written in the same commit as the events that cause it.
#[derive(Clone, Default)]
pub struct SideEffects {
    pub model_calls: ModelCalls,
    pub jobs: Vec<Job>,
    /// Commands for the inboxes of other runs, such as a child's result for its parent.
    pub commands: Vec<(RunId, Command)>,
}

/// How the driver gives the run up.
#[derive(Clone)]
pub enum Release {
    /// If the run has been woken more often than `wakes_seen`, it is ready to be claimed again instead.
    Park {
        status: RunStatus,
        wakes_seen: i64,
        reserved_for: Option<WorkerId>,
    },
    Finish {
        status: RunStatus,
        answer: Option<Content>,
        findings: Arc<[Finding]>,
        usage: Usage,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Appended {
    Stored,
    /// Stored, and this run or the next in its conversation is now waiting to be claimed.
    MadeReady,
    /// Nothing was stored: the run has changed hands or was erased.
    Fenced,
}

pub(super) struct Draft {
    pub run: RunId,
    pub epoch: i64,
    pub text: String,
}

struct FinishingRun<'a> {
    claim: &'a Claim,
    status: RunStatus,
    answer: Option<&'a Content>,
    findings: &'a [Finding],
    usage: Usage,
}

/// The runs that these appends finish.
fn finishing_runs<'a>(appends: &[&'a Append]) -> Vec<FinishingRun<'a>> {
    let finishing = |append: &&'a Append| match &append.release {
        Some(Release::Finish { status, answer, findings, usage }) => Some(FinishingRun {
            claim: &append.claim,
            status: *status,
            answer: answer.as_ref(),
            findings,
            usage: *usage,
        }),
        _ => None,
    };
    appends.iter().filter_map(finishing).collect()
}

impl Store {
    /// Ends a run that cannot be resumed as failed, without touching its log, and frees its conversation.
    pub async fn set_aside(&self, claim: &Claim) -> Result<()> {
        let finishing =
            [FinishingRun { claim, status: RunStatus::Failed, answer: None, findings: &[], usage: Usage::default() }];
        let mut tx = self.begin().await?;
        lock_conversations(&mut tx, vec![claim.conversation]).await?;
        let hold = sql("UPDATE runs SET draft = NULL WHERE id = $1 AND epoch = $2").bind(claim.run).bind(claim.epoch);
        if hold.run(&mut tx).await? > 0 {
            finish(&mut tx, &finishing).await?;
        }
        tx.commit().await
    }
}

pub(super) async fn write_drafts(tx: &mut Session, drafts: &[&Draft]) -> Result<()> {
    let latest: HashMap<_, _> = drafts.iter().map(|draft| (draft.run, draft)).collect();
    let update = "WITH v (run, held, text) AS ({rows})
                  UPDATE runs SET draft = v.text FROM v WHERE id = v.run AND epoch = v.held";
    each(update, latest.values().map(|draft| row![draft.run, draft.epoch, &*draft.text])).run(tx).await
}

/// Keeps the lock order for the conversations that appends change. SQLite has one lock for everything.
pub(super) async fn lock_conversations(tx: &mut Session, mut keys: Vec<ConversationKey>) -> Result<()> {
    if !tx.is_postgres() {
        return Ok(());
    }
    keys.sort_unstable();
    let lock = "SELECT id FROM conversations WHERE id IN ({rows}) ORDER BY id FOR NO KEY UPDATE";
    each(lock, keys.into_iter().map(|key| row![key])).run(tx).await
}

pub(super) async fn write(tx: &mut Session, appends: &[&Append]) -> Result<Vec<Appended>> {
    let stored = insert_events(tx, appends).await?;
    let is_stored = |append: &Append| stored.contains(&(append.claim.run, append.seq as i64));
    let held: Vec<_> = appends.iter().copied().filter(|append| is_stored(append)).collect();

    for append @ Append { claim, .. } in &held {
        let to = Attachment {
            owner: &claim.owner,
            conversation: claim.conversation,
            turn: claim.turn,
            run: Some(claim.run),
        };
        for file in append.artifacts() {
            attach(tx, to, file).await?;
        }
    }

    insert_blocks(tx, &Vec::from_iter(held.iter().map(|it| (&it.claim, &it.effects.model_calls)))).await?;

    let mut made_ready = finish(tx, &finishing_runs(&held)).await?;
    for Append { claim, effects, release, .. } in held {
        for job in &effects.jobs {
            jobs::enqueue(tx, &claim.owner, Some(claim.worker), job).await?;
        }
        for (run, command) in &effects.commands {
            inbox::send(tx, *run, command).await?;
        }
        if let Some(Release::Park { status, wakes_seen, reserved_for }) = *release {
            let park = sql("UPDATE runs SET epoch = epoch + 1, worker = $3,
                                status = CASE WHEN wakes = $2 THEN $4 ELSE 'ready' END
                            WHERE id = $1 RETURNING status");
            let park = park.bind(claim.run).bind(wakes_seen).bind(reserved_for).bind(<&str>::from(status));
            let (status,): (String,) = park.one(tx).await?;
            made_ready.extend((status == "ready").then_some(claim.run));
        }
    }

    let outcome = |append: &&Append| match is_stored(append) {
        false => Appended::Fenced,
        true if made_ready.contains(&append.claim.run) => Appended::MadeReady,
        true => Appended::Stored,
    };
    Ok(appends.iter().map(outcome).collect())
}

/// Stores the events of each run that is still in the appender's epoch.
async fn insert_events(tx: &mut Session, appends: &[&Append]) -> Result<HashSet<(RunId, i64)>> {
    let lock = tx.dialect("", "FOR NO KEY UPDATE OF r");
    let insert = format!(
        "WITH v (run, epoch, seq, body, model_calls) AS ({{rows}})
         INSERT INTO events (run, seq, event_format, body, model_calls)
         SELECT v.run, v.seq, {EVENT_FORMAT}, v.body, v.model_calls
         FROM v CROSS JOIN runs r WHERE r.id = v.run AND r.epoch = v.epoch {lock}
         ON CONFLICT (run, seq) DO UPDATE SET body = excluded.body, model_calls = excluded.model_calls
         RETURNING run, seq"
    );
    let rows = appends.iter().map(|it| {
        let model_calls = Param::Text(it.effects.model_calls.column().map(Into::into));
        row![it.claim.run, it.claim.epoch, it.seq, to_json(&*it.events), model_calls]
    });
    Ok(each(&insert, rows).all(tx).await?.into_iter().collect())
}

/// Closes the finishing runs and adds their answers. Returns those that handed their conversation to a queued run.
async fn finish(tx: &mut Session, finishing: &[FinishingRun<'_>]) -> Result<Vec<RunId>> {
    let close = "WITH v (run, outcome) AS ({rows})
        UPDATE runs SET status = v.outcome, epoch = epoch + 1, worker = NULL, draft = NULL FROM v WHERE id = v.run";
    each(close, finishing.iter().map(|run| row![run.claim.run, <&str>::from(run.status)])).run(tx).await?;

    // A run that was cancelled in the queue never held its conversation, and matches nothing here.
    let release = format!(
        "WITH v (key, run, added, {}) AS ({{rows}})
         UPDATE conversations AS c SET active_run = NULL, messages = messages + v.added, {}
         FROM v WHERE id = v.key AND active_run = v.run RETURNING id, messages, turns",
        usage::COLUMNS,
        usage::ADD
    );
    let rows = finishing.iter().map(|FinishingRun { claim, answer, usage: used, .. }| {
        let [calls, input, output, cached, cost] = usage::params(used);
        row![claim.conversation, claim.run, answer.is_some(), calls, input, output, cached, cost]
    });
    let released: Vec<(ConversationKey, i64, i64)> = each(&release, rows).all(tx).await?;

    let (mut answers, mut handed_on) = (Vec::new(), Vec::new());
    for (conversation, messages, turns) in released {
        let holder = finishing.iter().find(|run| run.claim.conversation == conversation);
        let &FinishingRun { claim, status, answer, findings, .. } = holder.expect("released by one of them");
        if let Some(answer) = answer {
            let message = MessageInsert::of_run(conversation, claim.run, messages - 1, Role::Assistant, answer);
            answers.push(MessageInsert { partial: status == RunStatus::Cancelled, findings, ..message });
        } else if !findings.is_empty() {
            let keep = sql("UPDATE messages SET findings = $3 WHERE conversation = $1 AND idx = $2");
            keep.bind(conversation).bind(messages - 1).bind(to_json(findings)).run(tx).await?;
        }
        if turns > claim.turn && start_next(tx, claim, messages).await? {
            handed_on.push(claim.run);
        }
    }
    insert_messages(tx, &answers).await?;
    Ok(handed_on)
}

/// Gives the conversation to the run that has waited longest, whose message now gets its index.
async fn start_next(tx: &mut Session, after: &Claim, index: i64) -> Result<bool> {
    let lock = tx.dialect("", "FOR NO KEY UPDATE");
    let promote = sql(format!(
        "UPDATE runs SET status = 'ready' WHERE id = (
             SELECT id FROM runs WHERE conversation = $1 AND turn > $2 AND status = 'queued' ORDER BY turn LIMIT 1 {lock}
         ) RETURNING id"
    ));
    let Some((next,)) = promote.bind(after.conversation).bind(after.turn).optional::<(RunId,)>(tx).await? else {
        return Ok(false);
    };
    // A run whose start cannot be read adds no message. Its driver will set it aside.
    let log = Log::read(tx, next, 0).await?;
    let message = log.events.first().and_then(|event| match event {
        Event::RunStarted { request, .. } => {
            Some(MessageInsert::of_run(after.conversation, next, index, Role::User, &request.user_input))
        }
        _ => None,
    });
    let take = sql("UPDATE conversations SET active_run = $2, messages = messages + $3 WHERE id = $1");
    take.bind(after.conversation).bind(next).bind(message.is_some()).run(tx).await?;
    insert_messages(tx, message.as_slice()).await?;
    Ok(true)
}
