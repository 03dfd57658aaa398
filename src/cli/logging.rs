//! Logs go to standard error: coloured on a terminal, and as JSON lines elsewhere.

use std::{
    fmt::{Debug, Write as _},
    io::{IsTerminal, Write as _, stderr},
};

use console::{Style, style};
use jiff::Timestamp;
use serde_json::Value;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
};
use tracing_subscriber::{
    Layer,
    filter::{Targets, filter_fn},
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};

use super::{telemetry, terminal::inert};
use crate::{
    config::{ConfigError, Env},
    engine::LogIds,
};

pub(super) fn start(env: &Env, default_level: &str) -> Result<(), ConfigError> {
    let wanted = env.get("RUST_LOG").unwrap_or(default_level);
    let targets = targets(wanted).map_err(|error| ConfigError::setting("RUST_LOG", error))?;
    let tracer = telemetry::layer(env)?;
    // Spans are for the tracer. Without one they stay disabled, and cost nothing.
    let spans = if tracer.is_some() { LevelFilter::DEBUG } else { LevelFilter::OFF };
    let most = targets.iter().map(|(_, level)| level).chain(targets.default_level()).fold(spans, Ord::max);
    let filter = filter_fn(move |it| match it.is_span() {
        true => it.target().starts_with("errand") && *it.level() <= spans,
        false => targets.would_enable(it.target(), it.level()),
    });
    let lines = Lines { for_terminal: stderr().is_terminal() };
    tracing_subscriber::registry().with(tracer).with(lines).with(filter.with_max_level_hint(most)).init();
    Ok(())
}

/// A bare level is Errand's own. Libraries log what they send, so they speak up only when they are named.
fn targets(wanted: &str) -> Result<Targets, impl std::error::Error> {
    wanted.replace(' ', "").parse().map(|named: Targets| {
        let level = named.default_level().unwrap_or(LevelFilter::ERROR);
        Targets::new().with_default(level.min(LevelFilter::ERROR)).with_target("errand", level).with_targets(named)
    })
}

/// A panic's own message may quote the text that was being worked on, so only its place is logged.
pub(super) fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "a task panicked");
    }));
}

struct Lines {
    for_terminal: bool,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let (mut fields, LogIds { request, run }) = (Fields(Vec::with_capacity(8)), LogIds::current());
        event.record(&mut fields);
        fields.0.extend(request.map(|id| ("request_id", (*id).into())));
        fields.0.extend(run.map(|id| ("run_id", id.to_string().into())));
        let line = if self.for_terminal { fields.coloured(event) } else { fields.json(event) };
        stderr().write_all(line.as_bytes()).ok();
    }
}

struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn json(self, event: &Event) -> String {
        let (now, level, target) = (Timestamp::now(), event.metadata().level(), event.metadata().target());
        let mut line = String::with_capacity(320);
        write!(line, r#"{{"timestamp":"{now:.3}","level":"{level}","target":"{target}""#).ok();
        self.0.iter().try_for_each(|(name, value)| write!(line, r#","{name}":{value}"#)).ok();
        line + "}\n"
    }

    fn coloured(self, event: &Event) -> String {
        let level = *event.metadata().level();
        let colour = match level {
            Level::ERROR => Style::new().red(),
            Level::WARN => Style::new().yellow(),
            Level::INFO => Style::new().green(),
            _ => Style::new().blue(),
        };
        let dim = |text: String| style(text).for_stderr().dim();
        let time = dim(Timestamp::now().strftime("%H:%M:%S%.3fZ").to_string());
        let mut line = format!("{time} {:>5}", colour.for_stderr().apply_to(level));
        for (name, value) in self.0 {
            let label = if name == "message" { String::new() } else { format!("{name}=") };
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            write!(line, " {}{}", dim(label), inert(&text)).ok();
        }
        line + "\n"
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.push((field.name(), format!("{value:?}").into()));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.push((field.name(), value.into()));
    }
}
