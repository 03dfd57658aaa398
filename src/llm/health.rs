//! Remembers that a provider is failing, so that later calls pass it over until it recovers.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::failure::{Failure, Remedy};
use crate::domain::FailureKind;

/// Errors that may be one request's bad luck bench a provider only when this many calls in a row end in them.
const STRIKES: u32 = 3;
const SHORT_REST: Duration = Duration::from_secs(5);
/// For what only the operator can mend.
const LONG_REST: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_secs(300);

/// A provider of the chain, and how its latest calls went.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct ProviderHealth {
    pub name: Arc<str>,
    pub model: Arc<str>,
    pub status: ProviderStatus,
    /// What has gone wrong since it last answered.
    pub cause: Option<FailureKind>,
    /// The cause in words, with its mend.
    pub detail: Option<String>,
    /// While it is benched: when a call will next try it.
    pub retry_in_secs: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProviderStatus {
    /// It has not been asked yet.
    Untried,
    Healthy,
    /// Its latest call failed, but it keeps its place.
    Failing,
    /// It is asked only after the others.
    Benched,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Open,
    /// Its rest is over, and this call is the one to find out whether it is back.
    Probe(FailureKind),
    Benched,
}

#[derive(Default)]
pub struct Health(Mutex<State>);

#[derive(Default)]
struct State {
    answered: bool,
    cause: Option<FailureKind>,
    strikes: u32,
    bench: Option<Bench>,
}

#[derive(Clone, Copy)]
struct Bench {
    until: Instant,
    rest: Duration,
}

impl Health {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn admit(&self) -> Admission {
        let state = &mut *self.state();
        let Some((bench, cause)) = state.bench.as_mut().zip(state.cause) else { return Admission::Open };
        let now = Instant::now();
        if now < bench.until {
            return Admission::Benched;
        }
        // Renewed before the probe, so that there is one at a time and one that is abandoned needs no cleaning up.
        bench.rest = (bench.rest * 2).min(LONGEST_REST);
        bench.until = now + bench.rest;
        Admission::Probe(cause)
    }

    pub fn is_benched(&self) -> bool {
        self.state().bench.is_some_and(|bench| Instant::now() < bench.until)
    }

    pub fn answered(&self) {
        *self.state() = State { answered: true, ..State::default() };
    }

    pub fn failed(&self, failure: &Failure) {
        use FailureKind::*;
        let mut state = self.state();
        let rest = match (failure.kind, failure.remedy) {
            // These follow from what was asked, and say nothing about the provider.
            (BadRequest | ContextOverflow, _) | (_, Remedy::Mend(_) | Remedy::Reask) | (BadReply, Remedy::Retry) => {
                return;
            }
            (_, Remedy::Bench) => Some(LONG_REST),
            (RateLimit | Timeout, _) | (Unreachable, Remedy::Next) => Some(SHORT_REST),
            _ => {
                state.strikes = state.strikes.saturating_add(1);
                (state.strikes >= STRIKES || failure.wait.is_some()).then_some(SHORT_REST)
            }
        };
        state.cause = Some(failure.kind);
        if let Some(rest) = rest {
            let rest = state.bench.map_or(rest, |bench| bench.rest.max(rest));
            // A spent allowance may come with the hint of a per-minute limit, which would be far too short.
            let wait = failure.wait.map(|wait| if failure.remedy == Remedy::Bench { wait.max(rest) } else { wait });
            state.bench = Some(Bench { until: Instant::now() + wait.unwrap_or(rest), rest });
        }
    }

    /// The status, its cause, and the time left on the bench.
    pub fn report(&self) -> (ProviderStatus, Option<FailureKind>, Option<Duration>) {
        let state = self.state();
        let status = match (state.bench, state.cause) {
            (Some(_), _) => ProviderStatus::Benched,
            (None, Some(_)) => ProviderStatus::Failing,
            (None, None) if state.answered => ProviderStatus::Healthy,
            (None, None) => ProviderStatus::Untried,
        };
        (status, state.cause, state.bench.map(|bench| bench.until.duration_since(Instant::now())))
    }
}
