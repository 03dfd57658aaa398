//! The clock, and the built-in tools that call outside services, against mocks of those services.

mod clock;
mod crypto;
mod documents;
mod fetch;
mod search;
mod stories;
mod weather;
mod wolfram;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};

use crate::support::{tools::*, *};

/// Enables the tools of this topic, with every service at `url`. Tavily, SearXNG and Wolfram still need their keys.
fn services_at(setup: Setup, url: &str) -> Setup {
    let services = ["TAVILY", "DUCKDUCKGO", "WOLFRAM", "OPEN_METEO", "OPEN_METEO_GEOCODING", "BINANCE", "COINBASE"];
    let setup = setup.env("ERRAND_TOOLS", "calculator,web_search,fetch_url,weather,crypto_price,wolfram,translate");
    services.iter().fold(setup, |setup, service| setup.env(&format!("{service}_BASE_URL"), url))
}

async fn serving(answer: fn(&Seen) -> Response) -> Mock {
    Mock::start(move |seen| std::future::ready(answer(&seen))).await
}

fn reply(status: u16, body: impl ToString) -> Response {
    (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response()
}

fn paths(mock: &Mock) -> Vec<String> {
    mock.seen().iter().map(|seen| seen.uri.path().to_owned()).collect()
}

/// The mock's own URL, for replies that link back to it.
fn origin(seen: &Seen) -> String {
    format!("http://{}", seen.header("host").unwrap())
}
