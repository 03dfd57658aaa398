//! This process's lease. While it lasts, no other process takes over the runs and jobs that this one has claimed.

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep};

use super::log_failure;
use crate::{engine::run::Worker, store::StoreError};

const RENEWALS_PER_LEASE: u32 = 5;

pub struct Lease {
    length: Duration,
    times: Mutex<Times>,
}

#[derive(Clone, Copy)]
struct Times {
    renewed_at: Instant,
    no_takeover_before: Instant,
}

impl Lease {
    pub async fn acquire(worker: &Worker, length: Duration) -> Result<Self, StoreError> {
        worker.store.renew_lease(worker.id, length).await?;
        Ok(Self { length, times: Mutex::new(Times { renewed_at: Instant::now(), no_takeover_before: Instant::now() }) })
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
        let mut pause = self.period();
        loop {
            let since = Instant::now();
            sleep(pause).await;
            let renewed = worker.store.renew_lease(worker.id, self.length).await.inspect_err(log_failure).is_ok();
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
