//! One provider: asks it, adjusts a request that it refuses, retries what may pass, and remembers what it accepts.

mod advice;
mod call;
mod checkup;
mod embedding;
mod exchange;
mod guided;
mod health;
mod options;
mod profile;
mod report;
mod tools;
mod transport;

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

pub use advice::advice;
pub use call::ModelCall;
pub use checkup::Checkup;
pub use embedding::Embedder;
use exchange::Exchange;
use guided::Guide;
use health::HealthTracker;
pub use health::{Availability, LastFailure, ProviderHealth, ProviderStatus};
use options::RequestOptions;
use profile::{ModelProfile, ProfileCache};
use report::RequestReport;
use secrecy::SecretString;
use tokio::time::{Instant, sleep};
use transport::Transport;

use super::{
    failure::{Failure, Redactor, Remedy, RequestError},
    parse::PLAN_TOOL,
    prompt::Prompt,
    wire::Capabilities,
};
use crate::{
    config::{Config, ConfigError, ModelSettings, ProviderEntry, ToolProtocol, WireFormat},
    domain::{FailureKind, Reply},
};

const MAX_ADJUSTMENTS: u32 = 12;
/// The last provider of the chain is asked once more than the others.
const RETRIES: u32 = 1;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// With a longer hint than this, the next provider is the quicker way.
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Limits rise and servers are upgraded, so adjustments are forgotten after this.
const ADJUSTMENTS_LAST: Duration = Duration::from_secs(3600);

pub struct Provider {
    pub settings: ProviderEntry,
    pub health: HealthTracker,
    transport: Transport,
    /// The configured model.
    model: ModelSettings,
    /// Of the whole chain, since a gateway may hold another provider's key.
    secrets: Vec<SecretString>,
    adjusted: Mutex<Option<(Capabilities, Instant)>>,
    profiles: ProfileCache,
}

impl Provider {
    pub fn new(settings: &ProviderEntry, config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            settings: settings.clone(),
            health: HealthTracker::default(),
            transport: Transport::new(settings, config)?,
            model: settings.model_settings(&settings.model),
            secrets: config.providers.chain.iter().flat_map(ProviderEntry::secrets).collect(),
            adjusted: Mutex::default(),
            profiles: ProfileCache::default(),
        })
    }

    /// Of the configured model, as its refusals have corrected them.
    pub fn capabilities(&self) -> Capabilities {
        match &*self.adjusted.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((capabilities, since)) if since.elapsed() < ADJUSTMENTS_LAST => capabilities.clone(),
            _ => Capabilities::of(&self.model),
        }
    }

    /// Asks the configured model, or `other_model`. That is one caller's choice, so it changes nothing for others.
    pub async fn ask(
        &self,
        call: &ModelCall<'_>,
        other_model: Option<&str>,
        with_pictures: bool,
        is_last: bool,
    ) -> Result<Reply, Failure> {
        if let Some(name) = other_model {
            let model = Box::new(self.settings.model_settings(name));
            return self
                .ask_until_settled(
                    call,
                    &mut RequestOptions::new(&model, Capabilities::of(&model)),
                    with_pictures,
                    is_last,
                )
                .await;
        }
        let known = self.capabilities();
        let mut options = RequestOptions::new(&self.model, known.clone());
        let outcome = self.ask_until_settled(call, &mut options, with_pictures, is_last).await;
        match &outcome {
            Ok(_) => self.health.answered(),
            Err(failure) => self.health.failed(failure),
        }
        // Only an answer proves that an adjustment was the right one.
        if outcome.is_ok() && options.may_be_kept && options.capabilities != known {
            let (provider, capabilities) = (&*self.settings.name, options.capabilities);
            tracing::info!(provider, ?capabilities, "adjusted to a provider");
            tools::warn_of_left_out(provider, call.prompt, &capabilities);
            self.keep(capabilities);
        } else if options.pictures > 0
            && outcome.as_ref().is_err_and(|it| it.kind == FailureKind::NoVision && !it.may_be_quoted)
        {
            self.keep(Capabilities { max_pictures: 0, ..known });
        }
        outcome
    }

    fn keep(&self, capabilities: Capabilities) {
        *self.adjusted.lock().unwrap_or_else(PoisonError::into_inner) = Some((capabilities, Instant::now()));
    }

    async fn ask_until_settled(
        &self,
        call: &ModelCall<'_>,
        options: &mut RequestOptions<'_>,
        with_pictures: bool,
        is_last: bool,
    ) -> Result<Reply, Failure> {
        let (model, mut adjustments) = (options.model, 0);
        if with_pictures {
            options.pictures = self.pictures_for(call.prompt, options).await?;
        }
        let has_tools = call.prompt.tools.iter().any(|tool| *tool.name != *PLAN_TOOL);
        options.guide = (has_tools && self.is_guided(model).await).then(Guide::default);
        loop {
            let (body, sent) = options.write(call.prompt).inspect_err(|failure| self.health.record(failure))?;
            let span = exchange::span(model);
            let exchange = Exchange { transport: &self.transport, call, model, sent: &sent, span: &span };
            let mut report = RequestReport::new(call, model, body);
            let error = match exchange.run(&mut report, options).await {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => continue,
                Err(error) => error,
            };
            call.retract();
            let failure = error.classify(&Redactor::new(&self.secrets, &model.name, Some(call.prompt)));
            span.record("error.type", <&str>::from(failure.kind)).record("otel.status_code", "error");
            drop(span);
            report.failed(&failure);
            self.health.record(&failure);

            let Failure { kind, status, ref reason, .. } = failure;
            let log =
                |next| tracing::warn!(provider = &*model.provider, %kind, status, reason, next, "a request failed");
            match failure.remedy {
                Remedy::Stop => {
                    log("refusal");
                    return Ok(exchange::declined(model, ""));
                }
                Remedy::Adjust(adjustment)
                    if adjustments < MAX_ADJUSTMENTS && options.adjust(adjustment, reason, call.prompt, &sent) =>
                {
                    log("adjust");
                    adjustments += 1;
                    options.may_be_kept &= !failure.may_be_quoted;
                }
                Remedy::Adjust(_) if kind == FailureKind::Quota => {
                    return Err(Failure { remedy: Remedy::CoolDown, ..failure });
                }
                Remedy::Retry | Remedy::RetryIfLast | Remedy::Reask if is_last || failure.remedy == Remedy::Retry => {
                    // Counted over the whole call, so that coming back after a wait does not start them anew.
                    let retries = call.count_error(&model.provider);
                    if retries >= RETRIES + u32::from(is_last) {
                        return Err(failure);
                    }
                    let pause = failure.wait.unwrap_or(RETRY_PAUSE * 4u32.pow(retries));
                    if pause > LONGEST_RETRY_PAUSE {
                        return Err(Failure { remedy: Remedy::Wait, ..failure });
                    }
                    if Instant::now() + pause >= call.prompt.deadline {
                        return Err(failure);
                    }
                    log("retry");
                    sleep(jittered(pause)).await;
                }
                _ => return Err(failure),
            }
        }
    }

    /// How many of the prompt's pictures the model is sent. It fails if those are too few for the question.
    async fn pictures_for(&self, prompt: &Prompt, options: &RequestOptions<'_>) -> Result<usize, Failure> {
        let (count, model) = (prompt.visible_pictures().count(), options.model);
        let mut most = options.capabilities.max_pictures;
        // Ollama answers as if there were no picture, where other providers refuse.
        if count > 0 && model.vendor.wire == WireFormat::Ollama {
            let failure = |error: RequestError| error.classify(&Redactor::new(&self.secrets, &model.name, None));
            most = if self.profile(&model.name).await.map_err(failure)?.has_vision() { most } else { 0 };
        }
        if most < prompt.required_pictures().max(count.min(1)) {
            return Err(Failure::unsuited(FailureKind::NoVision, format!("{} takes {most} pictures", model.name)));
        }
        Ok(count.min(most))
    }

    async fn profile(&self, model: &str) -> Result<Arc<ModelProfile>, RequestError> {
        // Boxed, because few calls come here and the future is large.
        Box::pin(self.profiles.get(&self.settings, &self.transport, model)).await
    }

    async fn is_guided(&self, model: &ModelSettings) -> bool {
        match model.tool_protocol {
            Some(protocol) => protocol == ToolProtocol::Guided,
            None if model.vendor.wire != WireFormat::Ollama => false,
            None => self.profile(&model.name).await.is_ok_and(|profile| profile.is_small()),
        }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.settings.name
    }

    pub fn report(&self) -> ProviderHealth {
        self.health.report(&self.settings)
    }

    pub async fn check_up(&self) -> Checkup {
        checkup::run(&self.settings, &self.transport, &self.secrets, &self.model).await
    }
}

/// A little longer than `pause`, so that runs which failed together do not come back together.
pub fn jittered(pause: Duration) -> Duration {
    pause + pause.min(Duration::from_secs(2)).mul_f64(rand::random_range(0.0..0.25))
}
