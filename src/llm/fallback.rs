//! One call's way along the chain: who is asked next, who is asked alongside, and when to wait or give up.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, Sleep, sleep, sleep_until};

use super::{
    Chain, Listener, Message,
    call::Call,
    failure::{Failure, Remedy},
    health::Admission,
    provider::{Provider, jittered},
};
use crate::domain::{FailureKind, ProviderFailure, Reply, RunError, RunErrorCode};

/// How often one call waits for a throttled provider.
const MAX_WAITS: u32 = 6;
/// The first wait when the provider gave no hint. It doubles up to the second.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(8));
/// When other providers are broken too, the caller should hear of that soon.
const WAIT_DURING_OUTAGE: Duration = Duration::from_secs(5);
/// The share of the first-token timeout that a provider which went silent before may keep a call waiting alone.
const PROBE_SHARE: f64 = 0.1;

const SET_UP: &str = "To add a provider, set OPENROUTER_API_KEY, GROQ_API_KEY, GEMINI_API_KEY, GROK_API_KEY or \
    OPENAI_API_KEY, or run Ollama and set OLLAMA_MODEL. `errand doctor` checks each one.";

#[derive(Clone, Copy)]
struct Candidate<'a> {
    provider: &'a Provider,
    other_model: Option<&'a str>,
    /// It is asked even if it is benched: the caller named it, or nobody else is left.
    insist: bool,
}

struct Lane<'a> {
    candidate: Candidate<'a>,
    outcome: BoxFuture<'a, Result<Reply, Failure>>,
}

struct Setback<'a> {
    candidate: Candidate<'a>,
    kind: FailureKind,
    /// When a throttled provider may be asked again.
    back_at: Option<Instant>,
    announced: bool,
}

pub struct Fallback<'a> {
    chain: &'a Chain,
    call: &'a Call<'a>,
    queue: VecDeque<Candidate<'a>>,
    /// The providers being asked. There are several only while all of them are silent.
    lanes: Vec<Lane<'a>>,
    /// Rings when the next provider is to be asked alongside.
    hedge: Option<Pin<Box<Sleep>>>,
    /// The latest failure of each provider.
    setbacks: Vec<Setback<'a>>,
    waits: u32,
    first_wait: Option<Instant>,
}

impl<'a> Fallback<'a> {
    pub fn new(chain: &'a Chain, call: &'a Call<'a>) -> Self {
        let candidates =
            chain.providers.iter().map(|provider| Candidate { provider, other_model: None, insist: false });
        let mut queue: VecDeque<_> = candidates.collect();
        // A turn stays with the provider that is working on it, which has its reasoning and a warm cache.
        let working = call.prompt.turn.iter().rev().find_map(|message| match message {
            Message::Round { reply, .. } => chain.place(&reply.provider),
            _ => None,
        });
        let preferred = call.prompt.prefer.as_deref().and_then(|preference| chain.preferred(preference));
        if let Some((place, other_model)) = preferred {
            queue[place] = Candidate { other_model, insist: working.is_none_or(|at| at == place), ..queue[place] };
        }
        if let Some(first) = working.or(preferred.map(|(place, _)| place)) {
            queue.make_contiguous()[..=first].rotate_right(1);
        }
        Self { chain, call, queue, lanes: Vec::new(), hedge: None, setbacks: Vec::new(), waits: 0, first_wait: None }
    }

    pub async fn run(&mut self) -> Result<Reply, RunError> {
        loop {
            if self.lanes.is_empty() && self.queue.is_empty() {
                let Some((candidate, back_at)) = self.worth_waiting_for() else { return Err(self.give_up()) };
                sleep_until(back_at).await;
                self.queue.push_back(Candidate { insist: true, ..candidate });
            }
            self.ask_next();
            match poll_fn(|context| self.poll_lanes(context)).await {
                (_, Ok(reply)) => return Ok(reply),
                (candidate, Err(failure)) => self.note(candidate, &failure),
            }
        }
    }

    /// Opens a lane for the next provider. Benched ones go to the back, and are asked only when all others have failed.
    fn ask_next(&mut self) {
        self.hedge = None;
        while let Some(candidate) = self.queue.pop_front() {
            let Candidate { provider, other_model, insist } = candidate;
            let mut hedge_after = self.chain.hedge_after;
            match if insist { Admission::Open } else { provider.health.admit() } {
                Admission::Benched => {
                    self.queue.push_back(Candidate { insist: true, ..candidate });
                    continue;
                }
                Admission::Probe(FailureKind::Timeout | FailureKind::Unreachable) => {
                    hedge_after.get_or_insert(provider.settings.first_token_timeout.mul_f64(PROBE_SHARE));
                }
                Admission::Open if insist && !self.lanes.is_empty() => return self.queue.push_front(candidate),
                Admission::Open | Admission::Probe(_) => {}
            }
            // Benched providers are no reason to give up on this one sooner.
            let is_last = self.lanes.is_empty() && self.queue.iter().all(|next| next.provider.health.is_benched());
            self.lanes.push(Lane { candidate, outcome: Box::pin(provider.ask(self.call, other_model, is_last)) });
            self.hedge = hedge_after.filter(|_| !self.queue.is_empty()).map(|after| Box::pin(sleep(after)));
            return;
        }
    }

    /// Ready when a lane ends. The first lane to speak closes the others before they can be heard.
    fn poll_lanes(&mut self, context: &mut Context) -> Poll<(Candidate<'a>, Result<Reply, Failure>)> {
        loop {
            for at in 0..self.lanes.len() {
                if let Poll::Ready(outcome) = self.lanes[at].outcome.as_mut().poll(context) {
                    return Poll::Ready((self.lanes.remove(at).candidate, outcome));
                }
                if self.call.floor_is_taken() {
                    self.lanes[..=at].rotate_right(1);
                    // They have not failed, so they are next in line if the speaker does.
                    self.lanes.drain(1..).rev().for_each(|lane| self.queue.push_front(lane.candidate));
                    self.hedge = None;
                    return Poll::Pending;
                }
            }
            match self.hedge.as_mut().map(|hedge| hedge.as_mut().poll(context)) {
                Some(Poll::Ready(())) => self.ask_next(),
                _ => return Poll::Pending,
            }
        }
    }

    fn note(&mut self, candidate: Candidate<'a>, failure: &Failure) {
        let (name, kind) = (&candidate.provider.settings.name, failure.kind);
        tracing::warn!(provider = &**name, %kind, status = failure.status, "a provider failed");
        let labels = [("provider", name.to_string()), ("kind", kind.to_string())];
        metrics::counter!("errand_provider_failures_total", &labels).increment(1);

        let backoff = (BACKOFF.0 * 2u32.pow(self.waits)).min(BACKOFF.1);
        let wait = failure.wait.filter(|wait| !wait.is_zero()).unwrap_or(backoff);
        let back_at = (failure.remedy == Remedy::Wait).then(|| Instant::now() + jittered(wait));
        match self.setbacks.iter_mut().find(|setback| setback.candidate.provider.settings.name == *name) {
            Some(setback) => (setback.kind, setback.back_at) = (kind, back_at),
            None => self.setbacks.push(Setback { candidate, kind, back_at, announced: false }),
        }
        // The last provider is not given up on while it may still be waited for.
        if !self.queue.is_empty() || !self.lanes.is_empty() {
            self.announce();
        }
    }

    fn announce(&mut self) {
        for setback in self.setbacks.iter_mut().filter(|setback| !setback.announced) {
            setback.announced = true;
            self.call.provider_failed(setback.failure());
        }
    }

    /// The throttled provider that comes back first, if it does so in time.
    fn worth_waiting_for(&mut self) -> Option<(Candidate<'a>, Instant)> {
        let throttled = self.setbacks.iter().filter_map(|setback| Some((setback.candidate, setback.back_at?)));
        let soonest = throttled.min_by_key(|(_, back_at)| *back_at)?;
        let mut limit = self.call.prompt.deadline;
        if self.setbacks.iter().any(|setback| setback.back_at.is_none()) {
            limit = limit.min(*self.first_wait.get_or_insert_with(Instant::now) + WAIT_DURING_OUTAGE);
        }
        self.waits += 1;
        (self.waits <= MAX_WAITS && soonest.1 < limit).then_some(soonest)
    }

    fn give_up(&mut self) -> RunError {
        self.announce();
        self.setbacks.sort_by_key(|setback| self.chain.place(&setback.candidate.provider.settings.name));
        let causes = self.setbacks.iter().map(|Setback { candidate, kind, .. }| {
            let provider = candidate.provider;
            match (candidate.other_model, kind) {
                (Some(_), FailureKind::ModelNotFound) => {
                    format!("{} does not know the model that the request names. ", provider.settings.name)
                }
                _ => format!("{} {}. ", provider.settings.name, provider.explain(*kind)),
            }
        });
        RunError {
            code: RunErrorCode::ProvidersUnavailable,
            detail: format!("No provider answered. {}{SET_UP}", causes.collect::<String>()),
            attempts: self.setbacks.iter().map(Setback::failure).collect(),
        }
    }
}

impl Setback<'_> {
    fn failure(&self) -> ProviderFailure {
        ProviderFailure { provider: self.candidate.provider.settings.name.clone(), kind: self.kind }
    }
}
