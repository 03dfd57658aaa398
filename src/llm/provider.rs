//! One provider: asks it, mends what it refuses, retries what may pass, and remembers what it learnt.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tracing::{Instrument, Span, field::Empty};

use super::{
    Listener,
    call::Call,
    dialect::{Dialect, Phrasing, Sent, Target},
    endpoint::Endpoint,
    failure::{Failure, Remedy},
    health::{Health, ProviderHealth},
    parse::{ReplyParser, Unusable},
    settings::Settings,
    wire::{Draft, Ending, Wire, new_call_id},
};
use crate::{
    config::{Config, ConfigError},
    domain::{FailureKind, Finish, Reply, Usage},
};

const MAX_MENDS: u32 = 4;
/// The last provider of the chain is asked once more than the others.
const RETRIES: u32 = 1;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// With a longer hint than this, the next provider is the quicker way.
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Limits rise and servers are upgraded, so what a refusal taught is forgotten after this.
const LESSON_LIFE: Duration = Duration::from_secs(3600);
const DECLINED: &str = "The model's provider declined this request.";

pub struct Provider {
    pub settings: Settings,
    pub endpoint: Endpoint,
    pub health: Health,
    /// The configured model.
    pub target: Target,
    learnt: Mutex<Option<(Dialect, Instant)>>,
}

impl Provider {
    pub fn new(settings: Settings, config: &Config) -> Result<Self, ConfigError> {
        let (endpoint, target) = (Endpoint::new(&settings, config)?, settings.target(settings.model.clone()));
        Ok(Self { settings, endpoint, target, health: Health::default(), learnt: Mutex::default() })
    }

    /// The configured model's dialect, with what its refusals have taught.
    pub fn dialect(&self) -> Dialect {
        let learnt = *self.learnt.lock().unwrap_or_else(PoisonError::into_inner);
        learnt.filter(|(_, since)| since.elapsed() < LESSON_LIFE).map_or(self.target.dialect, |(dialect, _)| dialect)
    }

    /// Asks the configured model, or `other_model`. That is one caller's choice, so it leaves no mark on the provider.
    pub async fn ask(&self, call: &Call<'_>, other_model: Option<&str>, is_last: bool) -> Result<Reply, Failure> {
        if let Some(model) = other_model {
            let target = Box::new(self.settings.target(model.into()));
            return self.persist(call, &target, &mut Phrasing::new(target.dialect), is_last).await;
        }
        let known = self.dialect();
        let mut phrasing = Phrasing::new(known);
        let outcome = self.persist(call, &self.target, &mut phrasing, is_last).await;
        match &outcome {
            Ok(_) => self.health.answered(),
            Err(failure) => self.health.failed(failure),
        }
        // Only an answer proves that a change was the right one.
        if outcome.is_ok() && phrasing.dialect != known {
            tracing::info!(provider = &*self.settings.name, dialect = ?phrasing.dialect, "adapted to a refusal");
            *self.learnt.lock().unwrap_or_else(PoisonError::into_inner) = Some((phrasing.dialect, Instant::now()));
        }
        outcome
    }

    async fn persist(
        &self,
        call: &Call<'_>,
        target: &Target,
        phrasing: &mut Phrasing,
        is_last: bool,
    ) -> Result<Reply, Failure> {
        let (mut mends, mut retries) = (0, 0);
        loop {
            let (body, sent) = phrasing.write(target, call.prompt)?;
            let span = span(target);
            let mut failure = match self.attempt(call, target, body, sent).instrument(span.clone()).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(Unusable(complaint))) => {
                    phrasing.complaint = Some(complaint.into());
                    Failure::new(FailureKind::BadReply, Remedy::Reask)
                }
                Err(failure) => failure,
            };
            span.record("error.type", <&str>::from(failure.kind)).record("otel.status_code", "error");
            drop(span);
            call.retract();

            match failure.remedy {
                Remedy::Stop => {
                    return Ok(reply(target, DECLINED.into(), Finish::Refusal, call.spend(Usage::default())));
                }
                Remedy::Mend(mend) if mends < MAX_MENDS && phrasing.mend(mend, call.prompt, sent) => mends += 1,
                Remedy::Mend(_) if failure.kind == FailureKind::Quota => {
                    return Err(Failure { remedy: Remedy::Bench, ..failure });
                }
                Remedy::Retry | Remedy::RetryIfLast | Remedy::Reask if is_last || failure.remedy == Remedy::Retry => {
                    let pause = failure.wait.unwrap_or(RETRY_PAUSE * 4u32.pow(retries));
                    if pause > LONGEST_RETRY_PAUSE {
                        failure.remedy = Remedy::Wait;
                    }
                    let is_late = Instant::now() + pause >= call.prompt.deadline;
                    if failure.remedy == Remedy::Wait || is_late || retries == RETRIES + u32::from(is_last) {
                        return Err(failure);
                    }
                    retries += 1;
                    sleep(jittered(pause)).await;
                }
                _ => return Err(failure),
            }
            tracing::debug!(provider = &*target.provider, kind = %failure.kind, status = failure.status, "asking again");
        }
    }

    /// One request. The inner error is a reply that arrived whole but is of no use.
    async fn attempt(
        &self,
        call: &Call<'_>,
        target: &Target,
        body: Vec<u8>,
        sent: Sent,
    ) -> Result<Result<Reply, Unusable>, Failure> {
        let mut reader = ReplyParser::new(&call.prompt.tools, sent.protocol, call);
        let (mut draft, mut text_bytes) = (Draft::default(), 0);
        let text = |piece: &str| {
            text_bytes += piece.len();
            reader.push(piece);
        };
        let ending = self.endpoint.chat(body, &mut draft, call, text).await.and_then(|()| draft.end(call));
        let Ending { finish, refusal, calls, echo } = ending.inspect_err(|_| {
            call.spend(draft.usage.unwrap_or_default());
        })?;

        // A server that reports no usage must not get around the run's token budget.
        let usage = draft.usage.unwrap_or_else(|| {
            let bytes = text_bytes + calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>();
            Usage {
                input_tokens: sent.prompt_tokens as u64,
                output_tokens: bytes.div_ceil(4) as u64,
                ..Usage::default()
            }
        });
        Span::current()
            .record("gen_ai.response.model", draft.model.as_deref())
            .record("gen_ai.usage.input_tokens", usage.input_tokens.cast_signed())
            .record("gen_ai.usage.output_tokens", usage.output_tokens.cast_signed());
        let usage = call.spend(Usage { model_calls: 1, ..usage });

        if finish == Finish::Refusal {
            let written = reader.finish(Vec::new(), true).map(|reading| reading.text).unwrap_or_default();
            if refusal.is_empty() && !written.is_empty() {
                return Ok(Ok(reply(target, written.into(), finish, usage)));
            }
            call.reset();
            let text = if refusal.trim().is_empty() { DECLINED } else { &refusal };
            return Ok(Ok(reply(target, text.into(), finish, usage)));
        }
        Ok(reader.finish(calls, finish == Finish::Length).map(|mut reading| {
            reading.calls.iter_mut().filter(|call| call.id.is_empty()).for_each(|call| call.id = new_call_id());
            Reply { calls: reading.calls, echo, ..reply(target, reading.text.into(), finish, usage) }
        }))
    }

    pub fn report(&self) -> ProviderHealth {
        let (status, cause, rest) = self.health.report();
        ProviderHealth {
            name: self.settings.name.clone(),
            model: self.settings.model.clone(),
            status,
            cause,
            detail: cause.map(|kind| self.explain(kind)),
            retry_in_secs: rest.map(|rest| rest.as_secs_f64().ceil() as u64),
        }
    }

    /// What a failure means and how to mend it, in words that any caller may see.
    pub fn explain(&self, kind: FailureKind) -> String {
        let var = |suffix| self.settings.variable(suffix);
        let is_ollama = self.settings.vendor.wire == Wire::Ollama;
        match kind {
            FailureKind::Auth => format!("refused the key; check {}", var("API_KEY")),
            FailureKind::Quota => "has no credit or allowance left; add some, or wait for it to renew".into(),
            FailureKind::RateLimit => "is limiting requests; try later, or raise the plan's limits".into(),
            FailureKind::ModelNotFound if is_ollama => {
                format!("does not have the model; run `ollama pull {}` or set {}", self.settings.model, var("MODEL"))
            }
            FailureKind::ModelNotFound => {
                format!("does not know the model; check {} and {}", var("MODEL"), var("API_BASE_URL"))
            }
            FailureKind::BadRequest => format!("refused the request; check {} and its extras", var("MODEL")),
            FailureKind::ContextOverflow => {
                format!("cannot fit the prompt; shorten the message or check {}", var("CONTEXT_TOKENS"))
            }
            FailureKind::BadReply => "sent an empty, broken or unfinished reply; try again".into(),
            FailureKind::Timeout => {
                "went silent; try again, or raise LLM_FIRST_TOKEN_TIMEOUT_SECS or LLM_IDLE_TIMEOUT_SECS".into()
            }
            FailureKind::Unreachable if is_ollama => {
                format!("cannot be reached; start it with `ollama serve` or check {}", var("API_BASE_URL"))
            }
            FailureKind::Unreachable => format!("cannot be reached; check {} and PROXY", var("API_BASE_URL")),
            FailureKind::ServerError => "had an error of its own; try again".into(),
        }
    }
}

fn reply(target: &Target, text: Arc<str>, finish: Finish, usage: Usage) -> Reply {
    let (provider, model) = (target.provider.clone(), target.model.clone());
    Reply { text, calls: Vec::new(), finish, provider, model, usage, echo: None }
}

/// A little longer than `pause`, so that runs which failed together do not come back together.
pub fn jittered(pause: Duration) -> Duration {
    pause + pause.min(Duration::from_secs(2)).mul_f64(rand::random_range(0.0..0.25))
}

/// Follows the OpenTelemetry conventions for generative AI, and holds no prompt or reply.
fn span(target: &Target) -> Span {
    tracing::debug_span!(
        "chat",
        otel.name = format_args!("chat {}", target.model),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = &*target.provider,
        gen_ai.request.model = &*target.model,
        gen_ai.response.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        "error.type" = Empty,
    )
}
