//! OpenTelemetry traces, sent only when the standard `OTEL_*` variables ask for them.

use std::{sync::OnceLock, time::Duration};

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

use crate::config::{ConfigError, Env, TraceSettings};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

/// The SDK reads only the process's environment, so its variables are copied there from `.env`.
///
/// # Safety
///
/// No other thread may be running.
pub(super) unsafe fn adopt_settings() {
    // A mistake in the file is reported by the command that needs it.
    let env = Env::load().unwrap_or_default();
    for (name, value) in TraceSettings::sdk_variables(&env) {
        // SAFETY: the caller has ruled out other threads, so nothing reads the environment meanwhile.
        unsafe { std::env::set_var(name, value) };
    }
}

pub(super) fn layer<S>(settings: &TraceSettings) -> Result<impl Layer<S> + use<S>, ConfigError>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let exporter = SpanExporter::builder().with_http().build();
    let exporter = exporter.map_err(|error| ConfigError::setting("OTEL_EXPORTER_OTLP_ENDPOINT", error))?;
    let mut resource = Resource::builder();
    if !settings.has_service_name {
        resource = resource.with_service_name("errand");
    }
    let provider = SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter);
    let tracer = PROVIDER.get_or_init(|| provider.build()).tracer("errand");
    let layer = tracing_opentelemetry::layer().with_tracer(tracer).with_location(false).with_threads(false);
    Ok(layer.with_tracked_inactivity(false))
}

/// Sends the spans that are still waiting.
pub(super) fn flush() {
    if let Some(provider) = PROVIDER.get() {
        provider.shutdown_with_timeout(FLUSH_TIMEOUT).ok();
    }
}
