//! How much one process takes on, and how much of that one owner may have. Cancels and decisions need none of it.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Mutex, MutexGuard},
};

use governor::{
    Quota, RateLimiter,
    clock::{Clock, MonotonicClock},
    middleware::NoOpMiddleware,
    state::keyed::HashMapStateStore,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    config::EngineSettings,
    domain::{Owner, RunRequest},
    engine::{EngineError, Result},
};

const DEFAULT_RUNS_A_MINUTE: u32 = 600;
/// A count of runs alone does not bound memory, since each may bring megabytes.
const INPUT_BYTES: usize = 128 << 20;
/// A run this small is bounded well enough by the count, and large ones cannot keep it out.
const SMALL_INPUT_BYTES: usize = 8 << 10;

type Rates = RateLimiter<Owner, HashMapStateStore<Owner>, MonotonicClock, NoOpMiddleware<std::time::Instant>>;

pub struct Capacity {
    max_runs: usize,
    /// Open streams, and requests that wait for a run.
    pub max_readers: usize,
    readers: Arc<Mutex<Readers>>,
    input_bytes: Arc<Semaphore>,
    rates: Option<Rates>,
    limits_local_owner: bool,
}

#[derive(Default)]
struct Readers {
    total: usize,
    by_owner: HashMap<Owner, usize>,
}

/// One reader's place, given back when it is dropped.
pub struct ReaderSlot {
    readers: Arc<Mutex<Readers>>,
    owner: Owner,
}

impl Capacity {
    pub fn new(settings: &EngineSettings) -> Self {
        let quota = NonZeroU32::new(settings.rate_limit.unwrap_or(DEFAULT_RUNS_A_MINUTE)).map(Quota::per_minute);
        Self {
            max_runs: settings.max_runs,
            max_readers: settings.max_readers,
            readers: Arc::default(),
            input_bytes: Arc::new(Semaphore::new(INPUT_BYTES)),
            rates: quota.map(|quota| RateLimiter::hashmap_with_clock(quota, MonotonicClock)),
            limits_local_owner: settings.rate_limit.is_some(),
        }
    }

    pub fn admit_reader(&self, owner: &Owner) -> Result<ReaderSlot> {
        let Readers { total, by_owner } = &mut *lock(&self.readers);
        if *total >= self.max_readers {
            return Err(EngineError::Overloaded("open streams (ERRAND_MAX_STREAMS)"));
        }
        let held = by_owner.entry(owner.clone()).or_default();
        // One owner may take three quarters of the streams, so that other owners can still open one.
        if *owner != Owner::Local && *held >= self.max_readers - self.max_readers / 4 {
            return Err(EngineError::TooManyStreams);
        }
        (*total, *held) = (*total + 1, *held + 1);
        Ok(ReaderSlot { readers: self.readers.clone(), owner: owner.clone() })
    }

    /// The permit is to be kept for as long as the request is in memory.
    pub fn admit_run(&self, owner: &Owner, request: &RunRequest, active: usize) -> Result<OwnedSemaphorePermit> {
        if active >= self.max_runs {
            return Err(EngineError::Overloaded("active runs (ERRAND_MAX_RUNS)"));
        }
        let bytes = u32::try_from(input_bytes(request).saturating_sub(SMALL_INPUT_BYTES)).unwrap_or(u32::MAX);
        let permit = self.input_bytes.clone().try_acquire_many_owned(bytes);
        let permit = permit.map_err(|_| EngineError::Overloaded("long messages"))?;
        // Last, so that a refusal costs the owner nothing.
        if let Some(rates) = self.rates.as_ref().filter(|_| *owner != Owner::Local || self.limits_local_owner) {
            let allowed = rates.check_key(owner);
            allowed.map_err(|until| EngineError::RateLimited(until.wait_time_from(MonotonicClock.now())))?;
        }
        Ok(permit)
    }

    pub fn readers(&self) -> usize {
        lock(&self.readers).total
    }

    /// Forgets the owners whose allowance is whole again.
    pub async fn forget_idle_owners(&self) {
        let Some(rates) = &self.rates else { return };
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(10)).await;
            rates.retain_recent();
            rates.shrink_to_fit();
        }
    }
}

impl Drop for ReaderSlot {
    fn drop(&mut self) {
        let Readers { total, by_owner } = &mut *lock(&self.readers);
        *total -= 1;
        match by_owner.get_mut(&self.owner) {
            Some(held @ 2..) => *held -= 1,
            _ => drop(by_owner.remove(&self.owner)),
        }
    }
}

fn lock(readers: &Mutex<Readers>) -> MutexGuard<'_, Readers> {
    readers.lock().expect("never poisoned")
}

fn input_bytes(request: &RunRequest) -> usize {
    let history: usize =
        request.history.iter().flatten().map(|message| message.content.text().len() + size_of_val(message)).sum();
    let schema = request.output_schema.as_ref().map_or(0, |schema| schema.to_string().len());
    request.user_input.text().len() + request.instructions.as_ref().map_or(0, String::len) + history + schema
}
