//! Logs go to standard error: coloured on a terminal, and as JSON lines elsewhere.

use std::{
    fmt,
    io::{IsTerminal, stderr},
};

use tracing::{Event, Subscriber, level_filters::LevelFilter};
use tracing_subscriber::{
    Layer,
    field::MakeExt,
    filter::filter_fn,
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::{self, Writer},
    },
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use super::{telemetry, terminal::inert};
use crate::{
    config::{ConfigError, Env, LogSettings},
    engine::LogIds,
    http::AUDIT_TARGET,
};

pub(super) fn start(env: &Env, default_level: &str) -> Result<(), ConfigError> {
    let LogSettings { targets, traces } = LogSettings::read(env, default_level)?;
    let targets = targets.with_target(AUDIT_TARGET, LevelFilter::INFO);
    let tracer = traces.as_ref().map(telemetry::layer).transpose()?;
    // Spans are only for the tracer. Without one they stay disabled, and cost nothing.
    let spans = if tracer.is_some() { LevelFilter::DEBUG } else { LevelFilter::OFF };
    let max_level = targets.iter().map(|(_, level)| level).chain(targets.default_level()).fold(spans, Ord::max);
    let filter = filter_fn(move |it| match it.is_span() {
        true => it.target().starts_with("errand") && *it.level() <= spans,
        false => targets.would_enable(it.target(), it.level()),
    });
    tracing_subscriber::registry().with(tracer).with(lines()).with(filter.with_max_level_hint(max_level)).init();
    Ok(())
}

/// A panic's own message may quote the text that was being worked on, so only its place is logged.
pub(super) fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "a task panicked");
    }));
}

fn lines<S: Subscriber + for<'a> LookupSpan<'a>>() -> Box<dyn Layer<S> + Send + Sync> {
    // A failed write would be reported with `eprintln!`, which panics once the terminal has gone.
    let layer = tracing_subscriber::fmt::layer().with_writer(stderr).log_internal_errors(false);
    if !stderr().is_terminal() {
        let format = format::json().flatten_event(true).with_current_span(false).with_span_list(false);
        return layer.event_format(WithIds { format, is_json: true }).boxed();
    }
    let fields = format::debug_fn(|line, field, value| match (field.name(), inert(&format!("{value:?}"))) {
        ("message", text) => write!(line, "{text}"),
        (name, text) => write!(line, "{name}={text}"),
    });
    let format = format::format().with_target(false).with_ansi(console::colors_enabled_stderr());
    layer.fmt_fields(fields.delimited(" ")).event_format(WithIds { format, is_json: false }).boxed()
}

/// Adds the task's [`LogIds`] to the end of each line.
struct WithIds<F> {
    format: F,
    is_json: bool,
}

impl<S, N, F> FormatEvent<S, N> for WithIds<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(&self, context: &FmtContext<S, N>, mut out: Writer, event: &Event) -> fmt::Result {
        let (mut line, end) = (String::with_capacity(256), if self.is_json { "}\n" } else { "\n" });
        self.format.format_event(context, Writer::new(&mut line), event)?;
        out.write_str(line.strip_suffix(end).unwrap_or(&line))?;
        let LogIds { request, run } = LogIds::current();
        for (name, id) in [("request_id", request.map(|id| id.to_string())), ("run_id", run.map(|id| id.to_string()))] {
            match id {
                Some(id) if self.is_json => write!(out, r#","{name}":{}"#, serde_json::Value::from(id))?,
                Some(id) => write!(out, " {name}={}", inert(&id))?,
                None => {}
            }
        }
        out.write_str(end)
    }
}
