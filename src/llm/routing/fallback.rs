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

use crate::{
    domain::{FailureKind, ProviderFailure, Reply, RunError, RunErrorCode},
    llm::{
        failure::{Failure, Remedy},
        model::Listener,
        provider::{Availability, ModelCall, Provider, advice, jittered},
    },
};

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
pub struct ProviderChoice<'a> {
    pub provider: &'a Provider,
    /// In the configured chain.
    pub place: usize,
    pub other_model: Option<&'a str>,
    /// The caller named it, or nobody else is left.
    pub ignores_cooldown: bool,
    /// False once it has failed with the prompt's pictures, and the prompt can do without them.
    pub with_pictures: bool,
}

struct InFlight<'a> {
    candidate: ProviderChoice<'a>,
    outcome: BoxFuture<'a, Result<Reply, Failure>>,
}

struct FailedProvider<'a> {
    candidate: ProviderChoice<'a>,
    failure: Failure,
    /// When a throttled provider may be asked again.
    back_at: Option<Instant>,
    announced: bool,
}

pub struct Fallback<'a> {
    call: &'a ModelCall<'a>,
    queue: VecDeque<ProviderChoice<'a>>,
    /// The providers being asked. There are several only while all of them are silent.
    in_flight: Vec<InFlight<'a>>,
    hedge_after: Option<Duration>,
    /// Fires when the next provider is to be asked alongside.
    hedge: Option<Pin<Box<Sleep>>>,
    /// The latest failure of each provider.
    failed: Vec<FailedProvider<'a>>,
    waits: u32,
    first_wait: Option<Instant>,
}

impl<'a> Fallback<'a> {
    pub fn new(call: &'a ModelCall<'a>, queue: VecDeque<ProviderChoice<'a>>, hedge_after: Option<Duration>) -> Self {
        let (in_flight, failed) = Default::default();
        Self { call, queue, in_flight, hedge_after, hedge: None, failed, waits: 0, first_wait: None }
    }

    pub async fn run(&mut self) -> Result<Reply, RunError> {
        loop {
            if self.in_flight.is_empty() && self.queue.is_empty() {
                let Some((candidate, back_at)) = self.worth_waiting_for() else { return Err(self.give_up()) };
                sleep_until(back_at).await;
                self.queue.push_back(ProviderChoice { ignores_cooldown: true, ..candidate });
            }
            self.ask_next();
            match poll_fn(|context| self.poll_in_flight(context)).await {
                (_, Ok(reply)) => return Ok(reply),
                (candidate, Err(failure)) if self.may_answer_blind(candidate, &failure) => {
                    // Any that can see come first, unless the caller named this one.
                    let at = if candidate.ignores_cooldown { 0 } else { self.queue.len() };
                    self.queue.insert(at, ProviderChoice { with_pictures: false, ..candidate });
                }
                (candidate, Err(failure)) => self.note(candidate, failure),
            }
        }
    }

    /// Whether the failure may be due to pictures that did not come with the question.
    fn may_answer_blind(&self, candidate: ProviderChoice, failure: &Failure) -> bool {
        use FailureKind::{BadRequest, ContextOverflow, NoVision};
        let prompt = self.call.prompt;
        let are_optional = prompt.visible_pictures().next().is_some() && prompt.required_pictures() == 0;
        candidate.with_pictures && are_optional && matches!(failure.kind, NoVision | BadRequest | ContextOverflow)
    }

    /// Asks the next provider. One in a cooldown goes to the back, and is asked only when all others have failed.
    fn ask_next(&mut self) {
        self.hedge = None;
        while let Some(candidate) = self.queue.pop_front() {
            let ProviderChoice { provider, other_model, ignores_cooldown, with_pictures, .. } = candidate;
            let mut hedge_after = self.hedge_after;
            let availability = if ignores_cooldown { Availability::Ready } else { provider.health.claim() };
            match availability {
                Availability::CoolingDown => {
                    self.queue.push_back(ProviderChoice { ignores_cooldown: true, ..candidate });
                    continue;
                }
                Availability::Probe(FailureKind::Timeout | FailureKind::Unreachable) => {
                    hedge_after.get_or_insert(provider.settings.first_token_timeout.mul_f64(PROBE_SHARE));
                }
                Availability::Ready if ignores_cooldown && !self.in_flight.is_empty() => {
                    return self.queue.push_front(candidate);
                }
                Availability::Ready | Availability::Probe(_) => {}
            }
            // Providers in a cooldown are no reason to give up on this one sooner.
            let is_last =
                self.in_flight.is_empty() && self.queue.iter().all(|next| next.provider.health.is_cooling_down());
            self.in_flight.push(InFlight {
                candidate,
                outcome: Box::pin(provider.ask(self.call, other_model, with_pictures, is_last)),
            });
            self.hedge = hedge_after.filter(|_| !self.queue.is_empty()).map(|after| Box::pin(sleep(after)));
            return;
        }
    }

    /// Ready when a provider has answered or failed. The first to start a reply ends the requests to the others.
    fn poll_in_flight(&mut self, context: &mut Context) -> Poll<(ProviderChoice<'a>, Result<Reply, Failure>)> {
        loop {
            for at in 0..self.in_flight.len() {
                if let Poll::Ready(outcome) = self.in_flight[at].outcome.as_mut().poll(context) {
                    return Poll::Ready((self.in_flight.remove(at).candidate, outcome));
                }
                if self.call.reply_has_started() {
                    self.in_flight[..=at].rotate_right(1);
                    // They have not failed, so they are next in line if that one does.
                    self.in_flight.drain(1..).rev().for_each(|other| self.queue.push_front(other.candidate));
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

    fn note(&mut self, candidate: ProviderChoice<'a>, failure: Failure) {
        let (name, kind) = (candidate.provider.name(), failure.kind);
        tracing::warn!(provider = &**name, %kind, status = failure.status, reason = failure.reason, "a provider failed");
        let labels = [("provider", name.to_string()), ("kind", kind.to_string())];
        metrics::counter!("errand_provider_failures_total", &labels).increment(1);

        let backoff = (BACKOFF.0 * 2u32.pow(self.waits)).min(BACKOFF.1);
        let wait = failure.wait.filter(|wait| !wait.is_zero()).unwrap_or(backoff);
        let back_at = (failure.remedy == Remedy::Wait).then(|| Instant::now() + jittered(wait));
        match self.failed.iter_mut().find(|failed| failed.candidate.place == candidate.place) {
            Some(failed) => (failed.failure, failed.back_at) = (failure, back_at),
            None => self.failed.push(FailedProvider { candidate, failure, back_at, announced: false }),
        }
        // The last provider is not given up on while it may still be waited for.
        if !self.queue.is_empty() || !self.in_flight.is_empty() {
            self.announce();
        }
    }

    fn announce(&mut self) {
        for failed in self.failed.iter_mut().filter(|failed| !failed.announced) {
            failed.announced = true;
            self.call.provider_failed(failed.summary());
        }
    }

    /// The throttled provider that comes back first, if it does so in time.
    fn worth_waiting_for(&mut self) -> Option<(ProviderChoice<'a>, Instant)> {
        let throttled = self.failed.iter().filter_map(|failed| Some((failed.candidate, failed.back_at?)));
        let soonest = throttled.min_by_key(|(_, back_at)| *back_at)?;
        let mut limit = self.call.prompt.deadline;
        if self.failed.iter().any(|failed| failed.back_at.is_none()) {
            limit = limit.min(*self.first_wait.get_or_insert_with(Instant::now) + WAIT_DURING_OUTAGE);
        }
        self.waits += 1;
        (self.waits <= MAX_WAITS && soonest.1 < limit).then_some(soonest)
    }

    fn give_up(&mut self) -> RunError {
        self.announce();
        self.failed.sort_by_key(|failed| failed.candidate.place);
        let causes = self.failed.iter().map(|failed| failed.sentence(self.call.prompt.shows_reasons));
        let detail = format!("No provider answered. {}{SET_UP}", causes.collect::<String>());
        let attempts = self.failed.iter().map(FailedProvider::summary).collect();
        RunError { code: RunErrorCode::ProvidersUnavailable, detail, attempts }
    }
}

impl FailedProvider<'_> {
    fn summary(&self) -> ProviderFailure {
        ProviderFailure { provider: self.candidate.provider.name().clone(), kind: self.failure.kind }
    }

    fn sentence(&self, with_reason: bool) -> String {
        let ProviderChoice { provider, other_model, .. } = self.candidate;
        let what = match (other_model, self.failure.kind) {
            (Some(_), FailureKind::ModelNotFound) => "does not know the model that the request names".into(),
            (_, FailureKind::BadRequest) if with_reason => "refused the request".into(),
            (_, kind) => advice(&provider.settings, kind),
        };
        let reason = if with_reason { format!(" ({})", self.failure.reason) } else { String::new() };
        format!("{} {what}{reason}. ", provider.name())
    }
}
