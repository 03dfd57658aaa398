//! Gives each request an id, a log line, a count and a span. They name its route and never its URL, which may hold
//! a prompt or a token.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request},
    http::{HeaderMap, HeaderName, HeaderValue},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{Instrument, Span, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{engine::LogIds, http::Problem};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// Asked every few seconds, and of interest only when they fail.
const PROBES: [&str; 3] = ["/healthz", "/readyz", "/metrics"];

pub async fn observe(request: Request, next: Next) -> Response {
    let (started, method, id) = (Instant::now(), request.method().clone(), request_id(request.headers()));
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let (method, route) = (method.as_str(), matched.as_ref().map_or("", MatchedPath::as_str));
    let is_probe = PROBES.contains(&route);
    let span = if is_probe { Span::none() } else { span(method, route, request.headers()) };
    let ids = LogIds { request: Some(id.clone()), run: None };
    let answering = async {
        let answered = AssertUnwindSafe(next.run(request)).catch_unwind().await;
        let mut response = answered.unwrap_or_else(|_| Problem::internal().into_response());
        response.headers_mut().extend(HeaderValue::from_str(&id).map(|id| (REQUEST_ID, id)));

        let status = response.status();
        span.record("http.response.status_code", i64::from(status.as_u16()));
        span.record("otel.status_code", status.is_server_error().then_some("error"));
        let labels = [("route", route.to_owned()), ("status", status.as_str().to_owned())];
        metrics::counter!("errand_http_requests_total", &labels).increment(1);
        if !is_probe || !status.is_success() {
            let elapsed_ms = started.elapsed().as_millis() as u64;
            tracing::info!(method, route, status = status.as_u16(), elapsed_ms, "request");
        }
        response
    };
    ids.scope(answering.instrument(span.clone())).await
}

/// The proxy's id if it sent a plain one, so that its log and this one can be joined.
fn request_id(headers: &HeaderMap) -> Arc<str> {
    let is_plain = |id: &&str| {
        (1..=128).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let given = headers.get(REQUEST_ID).and_then(|id| id.to_str().ok()).filter(is_plain);
    given.map_or_else(|| format!("{:016x}", rand::random::<u64>()).into(), Arc::from)
}

/// Continues the caller's trace, if it sent a `traceparent`.
fn span(method: &str, route: &str, headers: &HeaderMap) -> Span {
    let span = tracing::debug_span!(
        "request",
        otel.name = format_args!("{method} {route}"),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = method,
        http.route = route,
        http.response.status_code = Empty,
    );
    if !span.is_disabled() {
        let propagator = TraceContextPropagator::new();
        let given = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
        let carrier: std::collections::HashMap<_, _> = propagator.fields().filter_map(given).collect();
        span.set_parent(propagator.extract(&carrier)).ok();
    }
    span
}
