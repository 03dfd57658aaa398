//! Approvals in protocols that end the stream to ask, and send the answer as a new request.

use super::{part::ApprovalId, reader::PartReader};
use crate::{
    domain::{Decision, Owner},
    engine::{Cursor, Engine, EngineError},
    http::Problem,
};

/// Makes the decisions, and reads on from the pause that asked for them. What runs is the stored call, whatever the
/// client's copy of it says. A call that has had its decision keeps it, so a repeated request only repeats the stream.
pub(super) async fn answer(
    engine: &Engine,
    owner: &Owner,
    thread: &str,
    answers: Vec<(&str, Decision)>,
) -> Result<PartReader, Problem> {
    let unknown = || Problem::not_found("approval_not_found", "This thread has asked for no approval with that id.");
    let approvals =
        answers.iter().map(|(id, _)| ApprovalId::parse(id)).collect::<Option<Vec<_>>>().ok_or_else(unknown)?;
    let latest = approvals.iter().max_by_key(|approval| approval.pause).ok_or_else(unknown)?;
    let reader = engine.read(owner, Cursor::start_of(latest.run)).await?;
    let run = reader.run();
    let is_known = |approval: &ApprovalId| approval.run == run.run_id && run.call(&approval.call_id).is_some();
    if *run.conversation_id != *thread || approvals.len() > run.tool_calls.len() || !approvals.iter().all(is_known) {
        return Err(unknown());
    }
    for (approval, (_, decision)) in approvals.iter().zip(answers) {
        match engine.decide(owner, run.run_id, &approval.call_id, decision).await {
            Ok(_) | Err(EngineError::AlreadyDecided) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(PartReader::new(reader).after(latest.pause, approvals.iter().map(|approval| approval.call_id.clone())))
}
