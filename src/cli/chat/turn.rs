//! One message and its run: reading the updates, asking for approvals, and cancelling on Ctrl-C.

use std::{
    io::{IsTerminal, stdin},
    time::Duration,
};

use anyhow::bail;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{MissedTickBehavior, interval},
};

use super::{
    Chat, OWNER,
    input::{Input, Line},
    view::View,
};
use crate::{
    cli::{
        files::save_artifacts,
        terminal::{Modes, inert},
    },
    domain::{CallStatus, Content, Decision, Origin, RunRequest, RunStatus, Update},
    engine::{Engine, EngineError},
};

const FRAME: Duration = Duration::from_millis(40);

impl Chat<'_> {
    pub(super) async fn turn(&mut self, message: &str) -> anyhow::Result<()> {
        let Self { engine, input, screen, .. } = self;
        let mut interrupt = signal(SignalKind::interrupt())?;
        // Echoed keys would move the cursor out from under the live part.
        let _quiet = screen.size().and_then(|_| Modes::without_echo());
        let request = RunRequest {
            conversation_id: Some(self.conversation_id.clone()),
            agent: Some(self.agent.name.clone()),
            origin: Origin::Cli,
            has_outside_text: !stdin().is_terminal(),
            ..RunRequest::new(Content::new(message, self.attached.clone()))
        };
        let mut reader = engine.start(OWNER, request).await?;
        self.attached.clear();
        let mut view = View::new(screen, reader.run());
        let mut frames = interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);

        while !reader.is_finished() {
            tokio::select! {
                updates = reader.next() => {
                    let updates = updates.ok_or(EngineError::Detached(reader.run_id()))?;
                    let parked = updates.iter().any(|(_, update)| *update == Update::RunParked);
                    view.run = reader.run();
                    updates.into_iter().try_for_each(|(_, update)| view.apply(update))?;
                    if parked && view.run.status == RunStatus::AwaitingApproval {
                        settle_approval(engine, input, &mut view).await?;
                    }
                }
                _ = interrupt.recv() => drop(engine.cancel(OWNER, reader.run_id()).await?),
                _ = frames.tick() => view.draw()?,
            }
        }
        let saved = save_artifacts(self.files, &view.run, &self.save_to).await?;
        view.screen.note(saved.iter().map(|path| format!("Saved {}", inert(&path.to_string_lossy()))))?;
        match view.run.error {
            Some(error) => bail!(error.detail),
            None => Ok(()),
        }
    }
}

/// Asks about one call. If others wait, the run parks again.
async fn settle_approval(engine: &Engine, input: &mut Input, view: &mut View<'_>) -> anyhow::Result<()> {
    let run = view.run.run_id;
    let Some(call) = view.run.tool_calls.iter().find(|call| call.status == CallStatus::AwaitingApproval).cloned()
    else {
        return Ok(());
    };
    view.ask_approval(&call)?;
    let (approve, reason) = match input.answer("Allow? [y/N, or say why not] ").await? {
        Line::Text(line) => match line.to_lowercase().as_str() {
            "y" | "yes" => (true, None),
            "" | "n" | "no" => (false, None),
            _ => (false, input.put_back(line)),
        },
        Line::End => (false, None),
        Line::Interrupted => return Ok(engine.cancel(OWNER, run).await.map(drop)?),
    };
    match engine.decide_as_admin(OWNER, OWNER, run, &call.call_id, Decision { approve, reason }).await {
        Err(EngineError::AlreadyDecided) => Ok(view.warn("That call had already been decided elsewhere.")?),
        decided => Ok(decided.map(drop)?),
    }
}
