//! Refuses what a web page could have made a browser send and, without keys, whatever came from another machine.

use std::net::IpAddr;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};

use super::cors;
use crate::http::{Problem, SharedState};

const FORWARDING_HEADERS: [&str; 6] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"];
const API_PATHS: [&str; 3] = ["/api/", "/v1/", "/metrics"];

pub async fn guard(State(state): State<SharedState>, request: Request, next: Next) -> Result<Response, Problem> {
    let headers = request.headers();
    if !state.auth().is_required() {
        require_local(headers)?;
    }
    if !API_PATHS.iter().any(|prefix| request.uri().path().starts_with(prefix)) {
        return Ok(next.run(request).await);
    }
    if is_cross_site(headers)
        && !headers.get(header::ORIGIN).is_some_and(|origin| cors::allows(&state.cors_origins, origin))
    {
        return forbid("cross_site", "Pages on other sites may not call the API. List yours in ERRAND_CORS_ORIGINS.");
    }
    let mut response = next.run(request).await;
    // Each reply is one owner's, and a cache would not know that `X-User-Id` tells them apart.
    response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

fn require_local(headers: &HeaderMap) -> Result<(), Problem> {
    // A page whose name resolves to 127.0.0.1 is same-origin with the service, but still sends its own name.
    if !text(headers, "host").is_some_and(is_loopback) {
        return forbid("foreign_host", "Without keys the service answers only as localhost. Set ERRAND_API_KEYS.");
    }
    if FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name)) {
        return forbid("proxied_request", "Without keys the service refuses proxied requests. Set ERRAND_API_KEYS.");
    }
    Ok(())
}

fn forbid<T>(code: &'static str, detail: &str) -> Result<T, Problem> {
    Err(Problem::new(StatusCode::FORBIDDEN, code, detail))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

fn is_cross_site(headers: &HeaderMap) -> bool {
    match text(headers, "sec-fetch-site") {
        Some(site) => !matches!(site, "same-origin" | "none"),
        // Browsers leave that header out over plain HTTP.
        None => text(headers, "origin").is_some_and(|origin| {
            let host = text(headers, "x-forwarded-host").or(text(headers, "host"));
            origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != host)
        }),
    }
}
