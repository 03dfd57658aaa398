//! This process's lease. While it lasts, no other process takes over the runs and jobs that this one has claimed.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::log_failure;
use crate::{engine::run::Worker, store::StoreError};

const RENEWALS_PER_LEASE: u32 = 5;

pub struct Lease {
    length: Duration,
    times: Mutex<Times>,
    /// Notified when a renewal shows that another process has asked this one to reload.
    pub reload_requests: Arc<Notify>,
}

#[derive(Clone, Copy)]
struct Times {
    renewed_at: Instant,
    no_takeover_before: Instant,
}

impl Lease {
    pub async fn acquire(worker: &Worker, length: Duration) -> Result<Self, StoreError> {
        worker.store.renew_lease(worker.id, length).await?;
        let times = Mutex::new(Times { renewed_at: Instant::now(), no_takeover_before: Instant::now() });
        Ok(Self { length, times, reload_requests: Arc::default() })
    }

    /// The time between renewals.
    pub fn period(&self) -> Duration {
        self.length / RENEWALS_PER_LEASE
    }

    /// Whether at least half of it is left.
    pub fn is_fresh(&self) -> bool {
        self.times.lock().expect("never poisoned").renewed_at.elapsed() < self.length / 2
    }

    pub fn may_take_over(&self) -> bool {
        self.times.lock().expect("never poisoned").no_takeover_before <= Instant::now()
    }

    pub async fn keep(&self, worker: &Worker) {
        let (mut pause, mut reloads_seen) = (self.period(), 0);
        loop {
            let since = Instant::now();
            sleep(pause).await;
            let reloads = worker.store.renew_lease(worker.id, self.length).await.inspect_err(log_failure).ok();
            if reloads.is_some_and(|reloads| std::mem::replace(&mut reloads_seen, reloads) < reloads) {
                self.reload_requests.notify_one();
            }
            let renewed = reloads.is_some();
            pause = if renewed { self.period() } else { self.period() / 4 };
            let mut times = self.times.lock().expect("never poisoned");
            // What kept this process from the database may have kept the others too. They get a whole lease to
            // show that they are alive, so an outage causes no takeovers.
            if !renewed || since.elapsed() > self.length / 2 {
                times.no_takeover_before = Instant::now() + self.length + self.period();
            }
            if renewed {
                times.renewed_at = Instant::now();
            }
        }
    }
}
