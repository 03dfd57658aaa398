//! Approvals in protocols that end the stream to ask, and send the answer as a new request.

use std::{fmt, sync::Arc};

use super::narrator::Narrator;
use crate::{
    domain::{Decision, Owner, RunId},
    engine::{Cursor, Engine, EngineError, Reader},
    http::Problem,
};

/// The id of a request for approval. It holds all that any process needs to go on where the stream ended.
pub(super) struct Ticket {
    pub run: RunId,
    /// How often the run had parked, this time included.
    pub pause: usize,
    pub call_id: Arc<str>,
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.run, self.pause, self.call_id)
    }
}

impl Ticket {
    fn read(id: &str) -> Option<Self> {
        let [run, pause, call_id] = id.splitn(3, '.').collect::<Vec<_>>()[..] else { return None };
        Some(Self { run: run.parse().ok()?, pause: pause.parse().ok()?, call_id: call_id.into() })
    }
}

/// Makes the decisions, and reads on from the pause that asked for them. What runs is the stored call, whatever the
/// client's copy of it says. A call that has had its decision keeps it, so a repeated request only repeats the stream.
pub(super) async fn answer(
    engine: &Engine,
    owner: &Owner,
    thread: &str,
    answers: Vec<(&str, Decision)>,
) -> Result<(Reader, Narrator), Problem> {
    let unknown = || Problem::not_found("approval_not_found", "This thread has asked for no approval with that id.");
    let tickets = answers.iter().map(|(id, _)| Ticket::read(id)).collect::<Option<Vec<_>>>().ok_or_else(unknown)?;
    let latest = tickets.iter().max_by_key(|ticket| ticket.pause).ok_or_else(unknown)?;
    let reader = engine.read(owner, Cursor::start_of(latest.run)).await?;
    let run = reader.run();
    let is_known = |ticket: &Ticket| ticket.run == run.run_id && run.call(&ticket.call_id).is_some();
    if *run.conversation_id != *thread || tickets.len() > run.tool_calls.len() || !tickets.iter().all(is_known) {
        return Err(unknown());
    }
    for (ticket, (_, decision)) in tickets.iter().zip(answers) {
        match engine.decide(owner, run.run_id, &ticket.call_id, decision).await {
            Ok(_) | Err(EngineError::AlreadyDecided) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let narrator = Narrator::joining(&run).after(latest.pause, tickets.iter().map(|ticket| ticket.call_id.clone()));
    Ok((reader, narrator))
}
