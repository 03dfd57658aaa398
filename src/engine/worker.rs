//! This process's part among the others on its database: it keeps its lease, takes up runs that need a driver,
//! and passes mail to its drivers. All of it is polling, which is the same on SQLite and Postgres.

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::{LogIds, Shared, driver, measure};
use crate::{
    domain::{Event, RunId},
    store::{Claim, StoreError},
};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(100);
const CLAIM_INTERVAL: Duration = Duration::from_millis(200);
const CLAIMS_AT_ONCE: usize = 64;
const RENEWALS_PER_LEASE: u32 = 5;

impl Shared {
    pub(super) fn spawn_driver(self: &Arc<Self>, claim: Claim, fresh: Option<Vec<Event>>) {
        let (span, ids) = (measure::run_span(claim.run), LogIds { run: Some(claim.run), ..LogIds::current() });
        let (shared, seat) = (self.clone(), self.roster.take_seat(claim));
        let task = async move {
            // After a panic the run is found without a seat, and claimed again.
            tokio::select! {
                biased;
                _ = AssertUnwindSafe(driver::drive(&shared, &seat, fresh)).catch_unwind() => {}
                () = seat.revoked.notified() => {}
            }
            shared.roster.leave_seat(&seat);
            measure::run_stopped(&seat.feed.record().run);
        };
        // Boxed once, or each wrapper would keep room for a copy.
        self.drivers.spawn(ids.scope(Box::pin(task).instrument(span)));
    }

    pub(super) async fn keep_lease(&self) {
        let period = self.lease / RENEWALS_PER_LEASE;
        loop {
            let since = Instant::now();
            sleep(period).await;
            let renewed = self.store.renew_lease(self.worker, self.lease).await.inspect_err(log_failure);
            // What kept this process from the database may have kept the others too. They get a whole lease to
            // show that they are alive, so an outage causes no takeovers.
            if renewed.is_err() || since.elapsed() > self.lease / 2 {
                *self.no_takeover_before.lock().expect("never poisoned") = Instant::now() + self.lease + period;
            }
            if renewed.is_ok() {
                *self.renewed_at.lock().expect("never poisoned") = Instant::now();
            }
        }
    }

    pub(super) async fn find_work(self: &Arc<Self>) {
        let (mut audited_at, mut strays) = (Instant::now(), HashSet::new());
        loop {
            if audited_at.elapsed() > self.lease / RENEWALS_PER_LEASE {
                audited_at = Instant::now();
                self.capacity.forget_idle_owners();
                self.audit(&mut strays).await.inspect_err(log_failure).ok();
            }
            if !matches!(self.claim_runs().await.inspect_err(log_failure), Ok(CLAIMS_AT_ONCE)) {
                timeout(CLAIM_INTERVAL, self.work_is_ready.notified()).await.ok();
            }
        }
    }

    async fn claim_runs(self: &Arc<Self>) -> Result<usize, StoreError> {
        let in_touch = self.renewed_at.lock().expect("never poisoned").elapsed() < self.lease / 2;
        // Runs that were admitted before get room beyond the limit, or a decision would have to wait for a lull.
        let is_full = self.drivers.len() >= 2 * self.capacity.max_runs + CLAIMS_AT_ONCE;
        if !in_touch || is_full || self.is_draining() {
            return Ok(0);
        }
        let take_over = *self.no_takeover_before.lock().expect("never poisoned") <= Instant::now();
        let claims = self.store.claim(self.worker, self.scope, take_over, CLAIMS_AT_ONCE).await?;
        let count = claims.len();
        claims.into_iter().for_each(|claim| self.spawn_driver(claim, None));
        Ok(count)
    }

    /// Compares the drivers here with what the database says. They differ after a takeover, an erasure, or a
    /// commit that went through although its answer was lost.
    async fn audit(&self, strays: &mut HashSet<(RunId, i64)>) -> Result<(), StoreError> {
        let seats = self.roster.seats();
        let mut held: HashMap<_, _> = self.store.driven_by(self.worker).await?.into_iter().collect();
        for seat in seats {
            if held.remove(&seat.claim.run) != Some(seat.claim.epoch) {
                seat.revoked.notify_one();
            }
        }
        held.retain(|&run, _| self.roster.seat(run).is_none());
        // A run that was accepted this moment has no seat yet either, so only a second sighting counts.
        let earlier = std::mem::replace(strays, held.into_iter().collect());
        for &(run, epoch) in strays.intersection(&earlier) {
            self.store.release(run, epoch, self.scope.reservation(self.worker)).await?;
        }
        Ok(())
    }

    pub(super) async fn deliver_mail(&self) {
        loop {
            sleep(POLL_INTERVAL).await;
            if self.roster.driving() == 0 {
                continue;
            }
            for (run, count) in self.store.mail_counts(self.worker).await.inspect_err(log_failure).unwrap_or_default() {
                if let Some(seat) = self.roster.seat(run).filter(|seat| seat.mail_read() < count) {
                    seat.mail_came.notify_one();
                }
            }
        }
    }

    /// Spares a run that has just been sent mail from here the wait for the next poll.
    pub(super) fn ring(&self, run: RunId) {
        if let Some(seat) = self.roster.seat(run) {
            seat.mail_came.notify_one();
        }
        self.work_is_ready.notify_one();
    }
}

pub(super) fn log_failure(error: &StoreError) {
    tracing::warn!(%error, "background work will be tried again");
}
