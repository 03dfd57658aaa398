//! OpenTelemetry traces, sent only when the standard `OTEL_*` variables ask for them.

use std::{sync::OnceLock, time::Duration};

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

use crate::config::{ConfigError, Env};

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
    for (name, value) in env.iter().filter(|(name, value)| name.starts_with("OTEL_") && !value.contains('\0')) {
        // SAFETY: the caller has ruled out other threads, so nothing reads the environment meanwhile.
        unsafe { std::env::set_var(name, value) };
    }
}

pub(super) fn layer<S>(env: &Env) -> Result<Option<impl Layer<S> + use<S>>, ConfigError>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    if !is_wanted(env)? {
        return Ok(None);
    }
    let exporter = SpanExporter::builder().with_http().build();
    let exporter = exporter.map_err(|error| ConfigError::setting("OTEL_EXPORTER_OTLP_ENDPOINT", error))?;
    let mut resource = Resource::builder();
    let attributes = env.get("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    if env.get("OTEL_SERVICE_NAME").is_none() && !attributes.contains("service.name") {
        resource = resource.with_service_name("errand");
    }
    let provider = SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter);
    let tracer = PROVIDER.get_or_init(|| provider.build()).tracer("errand");
    let layer = tracing_opentelemetry::layer().with_tracer(tracer).with_location(false).with_threads(false);
    Ok(Some(layer.with_tracked_inactivity(false)))
}

fn is_wanted(env: &Env) -> Result<bool, ConfigError> {
    let is = |name, value: &str| env.get(name).is_some_and(|given| given.eq_ignore_ascii_case(value));
    // The variable for traces wins over the general one.
    let setting = |suffix| {
        let names = ["OTEL_EXPORTER_OTLP_TRACES", "OTEL_EXPORTER_OTLP"].map(|prefix| format!("{prefix}_{suffix}"));
        names.into_iter().find_map(|name| Some((env.get(&name)?, name)))
    };
    let is_on = setting("ENDPOINT").is_some() || is("OTEL_TRACES_EXPORTER", "otlp");
    if !is_on || is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return Ok(false);
    }
    match setting("PROTOCOL") {
        Some(("http/protobuf", _)) | None => Ok(true),
        Some((_, name)) => {
            Err(ConfigError::setting(&name, "must be http/protobuf, which collectors take on port 4318"))
        }
    }
}

/// Sends the spans that are still waiting.
pub(super) fn flush() {
    if let Some(provider) = PROVIDER.get() {
        provider.shutdown_with_timeout(FLUSH_TIMEOUT).ok();
    }
}
