//! Cancelling a run, and resolving its suspended calls. Both go through its inbox, so any process can do them.

use std::sync::Arc;

use tokio::time::timeout;

use super::{
    Engine, EngineError, REACTION_TIME, Result,
    feed::{Feed, FeedRecord},
    run::capped,
};
use crate::{
    domain::{
        Actor, Approver, CallResult, CallStatus, Content, Decision, Event, Owner, Resolution, Run, RunId, ToolCall,
        Wait,
    },
    store::Command,
};

impl Engine {
    /// Stops a run's model calls and tools, in whichever process they are. A run that has ended stays as it is.
    pub async fn cancel(&self, owner: &Owner, run: RunId) -> Result<Run> {
        let feed = self.feed(owner, run).await?;
        self.parts.worker.send(run, &Command::Cancel).await?;
        self.until_noticed(owner, &feed, |record| record.run.status.is_final()).await
    }

    /// Approves or denies a call of one's own run. Only the first decision counts.
    pub async fn decide(&self, owner: &Owner, run: RunId, call_id: &str, decision: Decision) -> Result<Run> {
        let feed = self.suspended_call(owner, run, call_id, is_approval).await?;
        // The settings may have become stricter while the call waited.
        let tools = self.snapshot().toolbox.registry.all();
        let needs_admin = |call: &ToolCall| {
            let today = tools.iter().find(|tool| tool.spec.name == call.tool).map(|tool| tool.about.approver);
            call.approver.max(today) == Some(Approver::Admin)
        };
        if feed.record().run.call(call_id).is_some_and(needs_admin) {
            return Err(EngineError::AdminRequired);
        }
        self.resolve(owner, owner, &feed, call_id, Resolution::Decision(decision), is_approval).await
    }

    /// As [`decide`](Self::decide), for any owner's call. The caller has checked that `admin` is one.
    pub async fn decide_as_admin(
        &self,
        admin: &Owner,
        owner: &Owner,
        run: RunId,
        call_id: &str,
        decision: Decision,
    ) -> Result<Run> {
        let feed = self.suspended_call(owner, run, call_id, is_approval).await?;
        self.resolve(admin, owner, &feed, call_id, Resolution::Decision(decision), is_approval).await
    }

    /// Gives a call that waits for the client its output, or its error. Only the first result counts.
    pub async fn submit_result(
        &self,
        owner: &Owner,
        run: RunId,
        call_id: &str,
        result: Result<Content, String>,
    ) -> Result<Run> {
        let result = match result {
            Ok(output) => CallResult::new(CallStatus::Ok, output.with_text(capped(output.text()))),
            Err(error) => CallResult::new(CallStatus::Error, capped(&error)),
        };
        let fits = |wait| wait == Wait::Client;
        let feed = self.suspended_call(owner, run, call_id, fits).await?;
        self.resolve(owner, owner, &feed, call_id, Resolution::Result(result.into()), fits).await
    }

    async fn resolve(
        &self,
        by: &Owner,
        owner: &Owner,
        feed: &Feed,
        call_id: &str,
        resolution: Resolution,
        fits: fn(Wait) -> bool,
    ) -> Result<Run> {
        let command = Command::Resolve { call_id: call_id.into(), resolution, by: Some(Actor::Caller(by.clone())) };
        if !self.parts.worker.send(feed.run_id, &command).await? {
            return Err(EngineError::AlreadyDecided);
        }
        self.until_noticed(owner, feed, |record| {
            record.run.status.is_final() || !wait_of(record, call_id).is_some_and(fits)
        })
        .await
    }

    /// The run's feed, if the call is suspended for something that `fits`.
    pub(super) async fn suspended_call(
        &self,
        owner: &Owner,
        run: RunId,
        call_id: &str,
        fits: fn(Wait) -> bool,
    ) -> Result<Arc<Feed>> {
        let feed = self.feed(owner, run).await?;
        let record = feed.record();
        record.run.call(call_id).ok_or(EngineError::UnknownCall)?;
        wait_of(&record, call_id).filter(|wait| fits(*wait)).ok_or(EngineError::AlreadyDecided)?;
        drop(record);
        Ok(feed)
    }

    async fn until_noticed(&self, owner: &Owner, feed: &Feed, noticed: impl Fn(&FeedRecord) -> bool) -> Result<Run> {
        timeout(REACTION_TIME, feed.wait_for(|record| noticed(record).then_some(()))).await.ok();
        self.run(owner, feed.run_id).await
    }
}

fn is_approval(wait: Wait) -> bool {
    matches!(wait, Wait::Approval { .. })
}

/// What the call is waiting for now.
fn wait_of(record: &FeedRecord, id: &str) -> Option<Wait> {
    let latest = record.events.iter().rev().find_map(|event| match event {
        Event::CallSuspended { call_id, wait } if **call_id == *id => Some(Some(*wait)),
        Event::CallResolved { call_id, .. } | Event::ToolFinished { call_id, .. } if **call_id == *id => Some(None),
        _ => None,
    });
    latest.flatten()
}
