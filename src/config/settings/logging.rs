//! Logs and traces. These are not part of `Config`, because a program that embeds Errand gives `RUST_LOG` and the
//! `OTEL_*` variables a meaning of its own.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use crate::config::{ConfigError, Env};

pub struct LogSettings {
    pub targets: Targets,
    /// `None` unless the standard `OTEL_*` variables ask for traces.
    pub traces: Option<TraceSettings>,
}

pub struct TraceSettings {
    pub has_service_name: bool,
}

impl LogSettings {
    pub fn read(env: &Env, default_level: &str) -> Result<Self, ConfigError> {
        let wanted = env.get("RUST_LOG").unwrap_or(default_level).replace(' ', "");
        let named: Targets = wanted.parse().map_err(|error| ConfigError::setting("RUST_LOG", error))?;
        // A bare level applies to Errand alone. Libraries log what they send, so each has to be named.
        let level = named.default_level().unwrap_or(LevelFilter::ERROR);
        let targets = Targets::new().with_default(level.min(LevelFilter::ERROR)).with_target("errand", level);
        Ok(Self { targets: targets.with_targets(named), traces: TraceSettings::read(env)? })
    }
}

impl TraceSettings {
    fn read(env: &Env) -> Result<Option<Self>, ConfigError> {
        let is = |name, value: &str| env.get(name).is_some_and(|given| given.eq_ignore_ascii_case(value));
        // The variable for traces wins over the general one.
        let exporter = |suffix| {
            let names = ["OTEL_EXPORTER_OTLP_TRACES", "OTEL_EXPORTER_OTLP"].map(|prefix| format!("{prefix}_{suffix}"));
            names.into_iter().find_map(|name| Some((env.get(&name)?, name)))
        };
        let is_on = exporter("ENDPOINT").is_some() || is("OTEL_TRACES_EXPORTER", "otlp");
        if !is_on || is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
            return Ok(None);
        }
        if let Some((_, name)) = exporter("PROTOCOL").filter(|(protocol, _)| *protocol != "http/protobuf") {
            return Err(ConfigError::setting(&name, "must be http/protobuf, which collectors take on port 4318"));
        }
        let attributes = env.get("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        Ok(Some(Self {
            has_service_name: env.get("OTEL_SERVICE_NAME").is_some() || attributes.contains("service.name"),
        }))
    }

    /// The variables that the OpenTelemetry SDK reads by itself.
    pub fn sdk_variables(env: &Env) -> impl Iterator<Item = (&str, &str)> {
        env.iter().filter(|(name, value)| name.starts_with("OTEL_") && !value.contains('\0'))
    }
}
