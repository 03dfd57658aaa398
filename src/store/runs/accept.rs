//! Storing a new run. It starts at once if its conversation is free, and otherwise queues.

use std::{collections::HashMap, sync::Arc};

use super::{
    inbox::{self, QUEUED_IN_CONVERSATION},
    leases::{Claim, PARKED, Scope},
};
use crate::{
    domain::{Content, ConversationKey, EVENT_FORMAT, Event, FileRef, Owner, Role, RunId, WorkerId, last_of_each},
    store::{
        conversations::{MessageInsert, insert_messages, title},
        db::{Result, Session, each, now_ms, owner_key, row, sql, to_json},
        files::{Attachment, attach},
    },
};

const FIRST_EPOCH: i64 = 1;

pub struct NewRun {
    pub id: RunId,
    pub owner: Owner,
    pub conversation_id: Arc<str>,
    pub agent: String,
    pub user_input: Content,
    /// Oldest first, if the client sent a history. The run sees these in place of the conversation's.
    pub history_files: Option<Vec<FileRef>>,
    pub started: Event,
    /// The caller's key, and a digest of the request that came with it.
    pub idempotency: Option<(String, String)>,
    pub worker: WorkerId,
    pub scope: Scope,
    pub max_queued: usize,
}

pub enum Accepted {
    Started(Claim),
    Queued { behind: RunId },
    QueueFull,
}

#[derive(sqlx::FromRow)]
struct LockedConversation {
    id: ConversationKey,
    owner: String,
    name: String,
    messages: i64,
    turns: i64,
    active_run: RunId,
    has_files: bool,
}

pub(super) async fn write(tx: &mut Session, runs: &[&NewRun]) -> Result<Vec<Accepted>> {
    let conversations = lock_conversations(tx, runs).await?;
    let conversations: HashMap<_, _> =
        conversations.iter().map(|conversation| ((&*conversation.owner, &*conversation.name), conversation)).collect();

    let (mut outcomes, mut rows, mut events, mut messages) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for &run in runs {
        let owner = owner_key(&run.owner);
        let &LockedConversation { id, turns, active_run, messages: count, has_files, .. } =
            conversations[&(&*owner, &*run.conversation_id)];
        let has_history = run.history_files.is_some();
        // A file that comes twice is attached once, and its last place decides which file has the name.
        let files = Vec::from_iter(run.history_files.iter().flatten().chain(run.user_input.files()));
        let files = last_of_each(files, |file| (file.file_id, file.name.clone()));
        let (status, worker) = if active_run == run.id {
            let claim = Claim {
                run: run.id,
                worker: run.worker,
                owner: run.owner.clone(),
                conversation: id,
                turn: turns,
                epoch: FIRST_EPOCH,
                earlier_messages: count - 1,
                takeovers: 0,
                has_files: !files.is_empty() || (has_files && !has_history),
            };
            messages.push(MessageInsert::of_run(id, run.id, claim.earlier_messages, Role::User, &run.user_input));
            outcomes.push(Accepted::Started(claim));
            ("running", Some(run.worker))
        } else if queue_length(tx, id).await? < run.max_queued {
            // The run ahead may be waiting for an approval, which this message denies.
            inbox::wake(tx, active_run, PARKED).await?;
            outcomes.push(Accepted::Queued { behind: active_run });
            ("queued", run.scope.reservation(run.worker))
        } else {
            outcomes.push(Accepted::QueueFull);
            continue;
        };
        for file in files {
            attach(tx, Attachment { owner: &run.owner, conversation: id, turn: turns, run: None }, file).await?;
        }
        let (key, fingerprint) = run.idempotency.as_ref().map(|(key, digest)| (&**key, &**digest)).unzip();
        rows.push(row![
            run.id,
            id,
            turns,
            owner,
            &*run.agent,
            status,
            worker,
            FIRST_EPOCH,
            key,
            fingerprint,
            has_history
        ]);
        events.push(row![run.id, 0_i64, EVENT_FORMAT, to_json(&[&run.started])]);
    }

    let columns =
        "id, conversation, turn, owner, agent, status, worker, epoch, idempotency_key, fingerprint, has_history";
    each(&format!("INSERT INTO runs ({columns}) {{rows}}"), rows).run(tx).await?;
    each("INSERT INTO events (run, seq, event_format, body) {rows}", events).run(tx).await?;
    insert_messages(tx, &messages).await?;
    Ok(outcomes)
}

/// Creates or locks each run's conversation, and gives it to the run if it is free.
async fn lock_conversations(tx: &mut Session, runs: &[&NewRun]) -> Result<Vec<LockedConversation>> {
    let now = now_ms();
    let rows = runs.iter().map(|run| {
        let title = title(&run.user_input);
        row![owner_key(&run.owner), &*run.conversation_id, title, now, now, 1_i64, 1_i64, run.id]
    });
    // SQLite does not know a table by its alias in RETURNING.
    let lock = "
        INSERT INTO conversations (owner, name, title, created_at, updated_at, messages, turns, active_run) {rows}
        ON CONFLICT (owner, name) DO UPDATE SET
            updated_at = excluded.updated_at,
            messages = conversations.messages + CASE WHEN conversations.active_run IS NULL THEN 1 ELSE 0 END,
            turns = conversations.turns + 1,
            active_run = coalesce(conversations.active_run, excluded.active_run)
        RETURNING id, owner, name, messages, turns, active_run,
            EXISTS (SELECT 1 FROM conversation_files WHERE conversation = conversations.id) AS has_files";
    each(lock, rows).all(tx).await
}

async fn queue_length(tx: &mut Session, conversation: ConversationKey) -> Result<usize> {
    let count = sql(format!("SELECT count(*) FROM runs WHERE {QUEUED_IN_CONVERSATION}"));
    let (length,): (i64,) = count.bind(conversation).one(tx).await?;
    Ok(length as usize)
}
