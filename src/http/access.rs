//! Who is calling, and whether a web page could have made them call.

use std::net::IpAddr;

use axum::{
    extract::{FromRequestParts, Request},
    http::{HeaderMap, StatusCode, header, request::Parts, uri::Authority},
    middleware::Next,
    response::Response,
};

use super::{App, Problem};
use crate::domain::Owner;

const FORWARDING_HEADERS: [&str; 6] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"];

impl FromRequestParts<App> for Owner {
    type Rejection = Problem;

    async fn from_request_parts(_: &mut Parts, _: &App) -> Result<Self, Problem> {
        Ok(Self::Local)
    }
}

pub(super) async fn guard(request: Request, next: Next) -> Result<Response, Problem> {
    let headers = request.headers();
    let forbidden = |code, detail| Err(Problem::new(StatusCode::FORBIDDEN, code, detail));
    // A page whose name resolves to 127.0.0.1 is same-origin with the service, but still sends its own name.
    if !text(headers, header::HOST.as_str()).is_some_and(is_loopback) {
        return forbidden("foreign_host", "Without keys the service answers only as localhost. Set ERRAND_API_KEYS.");
    }
    if FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name)) {
        return forbidden("proxied_request", "Without keys the service refuses proxied requests. Set ERRAND_API_KEYS.");
    }
    if ["/api/", "/v1/"].iter().any(|prefix| request.uri().path().starts_with(prefix)) && is_cross_site(headers) {
        return forbidden(
            "cross_site",
            "Pages on other sites may not call the API. List yours in ERRAND_CORS_ORIGINS.",
        );
    }
    Ok(next.run(request).await)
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
        None => text(headers, "origin")
            .is_some_and(|origin| origin.split_once("://").map(|it| it.1) != text(headers, "host")),
    }
}
