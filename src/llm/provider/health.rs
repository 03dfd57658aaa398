//! Remembers that a provider is failing, so that later calls pass it over until it recovers.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::advice::advice;
use crate::{
    config::ProviderEntry,
    domain::FailureKind,
    llm::failure::{Failure, Remedy},
};

/// Errors that may be one request's bad luck start a cooldown only when this many calls in a row end in them.
const ERRORS_IN_A_ROW: u32 = 3;
const SHORT_COOLDOWN: Duration = Duration::from_secs(5);
/// For what only the operator can fix.
const LONG_COOLDOWN: Duration = Duration::from_secs(30);
const LONGEST_COOLDOWN: Duration = Duration::from_secs(300);

/// A provider of the chain, and how its latest calls went.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct ProviderHealth {
    pub name: Arc<str>,
    pub model: Arc<str>,
    pub status: ProviderStatus,
    /// What has gone wrong since it last answered.
    pub cause: Option<FailureKind>,
    /// The cause in words, and what to do about it. Null for a JWT caller.
    pub detail: Option<String>,
    /// During a cooldown: when a call will next try it.
    pub retry_in_secs: Option<u64>,
    /// Its latest failed request, even if it has answered since.
    pub last_failure: Option<LastFailure>,
}

/// A JWT caller gets only `kind`.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct LastFailure {
    pub kind: FailureKind,
    /// The provider's own words, without keys and without text quoted from the prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Timestamp>,
}

impl ProviderHealth {
    /// Without what is meant for the operator.
    pub fn for_end_user(self) -> Self {
        let last_failure = self.last_failure.map(|failure| LastFailure { reason: None, at: None, ..failure });
        Self { detail: None, last_failure, ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProviderStatus {
    /// It has not been asked yet.
    Untried,
    Healthy,
    /// Its latest call failed, but it keeps its place.
    Failing,
    /// It is in a cooldown, and is asked only after the others.
    Benched,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Availability {
    Ready,
    /// Its cooldown is over, and this call is the one to find out whether it is back.
    Probe(FailureKind),
    CoolingDown,
}

#[derive(Default)]
pub struct HealthTracker(Mutex<HealthState>);

#[derive(Default)]
struct HealthState {
    answered: bool,
    cause: Option<FailureKind>,
    errors_in_a_row: u32,
    cooldown: Option<Cooldown>,
    last_failure: Option<LastFailure>,
}

#[derive(Clone, Copy)]
struct Cooldown {
    until: Instant,
    length: Duration,
}

impl HealthTracker {
    fn state(&self) -> MutexGuard<'_, HealthState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a call that is about to ask the provider.
    pub fn claim(&self) -> Availability {
        let state = &mut *self.state();
        let Some((cooldown, cause)) = state.cooldown.as_mut().zip(state.cause) else { return Availability::Ready };
        let now = Instant::now();
        if now < cooldown.until {
            return Availability::CoolingDown;
        }
        // Renewed before the probe, so that there is one at a time and one that is abandoned needs no cleaning up.
        cooldown.length = (cooldown.length * 2).min(LONGEST_COOLDOWN);
        cooldown.until = now + cooldown.length;
        Availability::Probe(cause)
    }

    pub fn is_cooling_down(&self) -> bool {
        self.state().cooldown.is_some_and(|cooldown| Instant::now() < cooldown.until)
    }

    /// Keeps the reason of a failed request, which may yet be retried or adjusted.
    pub fn record(&self, failure: &Failure) {
        let (reason, at) = (Some(failure.reason.clone()), Some(Timestamp::now()));
        self.state().last_failure = Some(LastFailure { kind: failure.kind, reason, at });
    }

    pub fn answered(&self) {
        let mut state = self.state();
        *state = HealthState { answered: true, last_failure: state.last_failure.take(), ..HealthState::default() };
    }

    /// A call has given up on the provider.
    pub fn failed(&self, failure: &Failure) {
        use FailureKind::*;
        let mut state = self.state();
        let length = match (failure.kind, failure.remedy) {
            // A prompt that is too long, or has pictures, says nothing about the provider.
            (ContextOverflow | NoVision, _) => return,
            // These may follow from what one caller asked, so they must not keep the provider from others.
            (BadRequest, _) | (_, Remedy::Adjust(_) | Remedy::Reask) | (BadReply, Remedy::Retry) => None,
            (_, Remedy::CoolDown) => Some(LONG_COOLDOWN),
            _ if failure.may_be_quoted => None,
            (RateLimit | Timeout, _) | (Unreachable, Remedy::Next) => Some(SHORT_COOLDOWN),
            _ => {
                state.errors_in_a_row = state.errors_in_a_row.saturating_add(1);
                (state.errors_in_a_row >= ERRORS_IN_A_ROW || failure.wait.is_some()).then_some(SHORT_COOLDOWN)
            }
        };
        state.cause = Some(failure.kind);
        if let Some(length) = length {
            let length = state.cooldown.map_or(length, |cooldown| cooldown.length.max(length));
            // A spent allowance may come with the hint of a per-minute limit, which would be far too short.
            let wait =
                failure.wait.map(|wait| if failure.remedy == Remedy::CoolDown { wait.max(length) } else { wait });
            state.cooldown = Some(Cooldown { until: Instant::now() + wait.unwrap_or(length), length });
        }
    }

    pub fn report(&self, settings: &ProviderEntry) -> ProviderHealth {
        let state = self.state();
        let secs_left = |cooldown: Cooldown| cooldown.until.duration_since(Instant::now()).as_secs_f64().ceil() as u64;
        ProviderHealth {
            name: settings.name.clone(),
            model: settings.model.clone(),
            status: match (state.cooldown, state.cause) {
                (Some(_), _) => ProviderStatus::Benched,
                (None, Some(_)) => ProviderStatus::Failing,
                (None, None) if state.answered => ProviderStatus::Healthy,
                (None, None) => ProviderStatus::Untried,
            },
            cause: state.cause,
            detail: state.cause.map(|kind| advice(settings, kind)),
            retry_in_secs: state.cooldown.map(secs_left),
            last_failure: state.last_failure.clone(),
        }
    }
}
