//! Runs one task, decides its approvals, and says what it got wrong.

use std::time::Instant;

use serde::Serialize;
use uuid::Uuid;

use super::{
    expected,
    tasks::{EvalTask, EvalTurn},
};
use crate::{
    app::App,
    domain::{CallStatus, Decision, Owner, Run, RunRequest, Stubs, ToolCall, Usage, headline},
    engine::Engine,
};

const OWNER: &Owner = &Owner::Local;

#[derive(Default, Serialize)]
pub struct Scored {
    id: String,
    pub correct: bool,
    /// What was expected and is not in the answer.
    missing: Vec<String>,
    /// Each reason why it failed, in words.
    problems: Vec<String>,
    pub seconds: f64,
    pub usage: Usage,
    /// Of the last turn that was run.
    pub run: Run,
    earlier_runs: Vec<Run>,
}

/// In a new conversation. It ends at the first turn that fails, since the later ones build on that.
pub async fn score(app: &App, task: &EvalTask) -> anyhow::Result<Scored> {
    let (conversation, started) = (Uuid::now_v7().to_string(), Instant::now());
    if !task.history.is_empty() {
        app.conversations.append(OWNER, &conversation, task.history.clone()).await?;
    }
    let mut scored = Scored { id: task.id.clone(), ..Scored::default() };
    for (turn, number) in task.turns.iter().zip(1..) {
        let (user_input, conversation_id) = (turn.question.as_str().into(), Some(conversation.as_str().into()));
        let run = finish(&app.engine, task, RunRequest { user_input, conversation_id, ..task.request.clone() }).await?;
        scored.missing = expected::missing(turn.expect.clone(), run.answer.as_deref().unwrap_or_default());
        let place = if task.turns.len() > 1 { format!("turn {number}: ") } else { String::new() };
        scored.problems = problems(turn, &run, &scored.missing).iter().map(|it| format!("{place}{it}")).collect();
        scored.usage += run.usage;
        scored.earlier_runs.push(run);
        if !scored.problems.is_empty() {
            break;
        }
    }
    let run = scored.earlier_runs.pop().expect("a task has a turn");
    Ok(Scored { correct: scored.problems.is_empty(), seconds: started.elapsed().as_secs_f64(), run, ..scored })
}

async fn finish(engine: &Engine, task: &EvalTask, request: RunRequest) -> anyhow::Result<Run> {
    let reader = engine.start(OWNER, request).await?;
    loop {
        let run = reader.until_stopped().await?;
        let Some(call) = run.tool_calls.iter().find(|call| call.status == CallStatus::AwaitingApproval) else {
            return Ok(run);
        };
        let decision = Decision { approve: task.approvals.get(&*call.tool) == Some(&true), reason: None };
        engine.decide_as_admin(OWNER, OWNER, run.run_id, &call.call_id, decision).await?;
    }
}

/// A call that was denied counts as made: the model asked for it.
fn problems(turn: &EvalTurn, run: &Run, missing: &[String]) -> Vec<String> {
    if let Some(error) = &run.error {
        return vec![error.detail.clone()];
    }
    let calls = || run.tool_calls.iter();
    let written =
        |call: &ToolCall| format!("{}({})", call.tool, headline(&serde_json::json!(call.arguments).to_string(), 200));
    let mut problems = Vec::new();
    for expected in &turn.expect_tools {
        if !calls().any(|call| call.status != CallStatus::Rejected && expected.fits(call)) {
            let made = calls().map(written).reduce(|all, call| format!("{all}, {call}"));
            problems.push(format!("no call of {expected}, but {}", made.as_deref().unwrap_or("none at all")));
        }
    }
    for call in calls() {
        if turn.forbid_tools.iter().any(|forbidden| forbidden.fits(call)) {
            problems.push(format!("a forbidden call: {}", written(call)));
        } else if call.output.as_deref() == Some(Stubs::MISSING) {
            problems.push(format!("no stub for {}", written(call)));
        }
    }
    if !missing.is_empty() {
        let answer = headline(run.answer.as_deref().unwrap_or_default(), 80);
        problems.push(format!("no {} in: {answer}", missing.join(", ")));
    }
    problems
}

impl Scored {
    pub fn line(&self) -> String {
        let (mark, id) = (if self.correct { "pass" } else { "FAIL" }, headline(&self.id, 40));
        let (calls, tokens, seconds) = (self.usage.model_calls, self.usage.tokens(), self.seconds);
        let line = format!(
            "{mark}  {id:<16} {calls:>2} calls {tokens:>6} tokens {seconds:>6.1} s  {}",
            self.problems.join("; ")
        );
        line.trim_end().to_owned()
    }
}
