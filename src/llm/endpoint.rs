//! The HTTP side of a provider: sends a request and reads the response, within the timeouts.

use std::{pin::pin, time::Duration};

use reqwest::{
    Method, Response,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use tokio::time::{Instant, sleep_until, timeout};
use url::Url;

use super::{
    call::Call,
    failure::{Failure, Remedy},
    settings::Settings,
    wire::{Draft, Lines, Phase},
};
use crate::{
    config::{Config, ConfigError},
    domain::FailureKind,
    net::HttpClient,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a finished reply waits for its usage, and an error for its body.
const TRAILER_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a closed reply waits for the end of the response, which frees the connection for the next call.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

pub struct Endpoint {
    client: HttpClient,
    chat_url: Url,
    headers: HeaderMap,
    first_token_timeout: Duration,
    idle_timeout: Duration,
}

impl Endpoint {
    pub fn new(settings: &Settings, config: &Config) -> Result<Self, ConfigError> {
        let connect_timeout = config.env.seconds("LLM_CONNECT_TIMEOUT_SECS")?.unwrap_or(CONNECT_TIMEOUT);
        let needs_tls = settings.base_url.scheme() != "http" || config.network.proxy.is_some();
        let client = HttpClient::with(&config.network, move |builder| {
            let builder = builder.connect_timeout(connect_timeout);
            if needs_tls { builder } else { builder.tls_certs_only([]) }
        });

        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        headers.extend(settings.authorization.clone().map(|value| (AUTHORIZATION, value)));
        Ok(Self {
            client,
            chat_url: settings.url(settings.vendor.wire.chat_path()),
            headers,
            first_token_timeout: settings.first_token_timeout,
            idle_timeout: settings.idle_timeout,
        })
    }

    /// A POST if there is a body, else a GET. Any status but a success is a failure.
    pub async fn send(&self, url: Url, body: Option<Vec<u8>>, patience: Duration) -> Result<Response, Failure> {
        let client = self.client.get().await.map_err(|_| Failure::new(FailureKind::Unreachable, Remedy::Bench))?;
        // The builder moves a URL's user and password into a header.
        let request = client.request(if body.is_some() { Method::POST } else { Method::GET }, url);
        let mut request = request.headers(self.headers.clone()).build().map_err(Failure::unanswered)?;
        *request.body_mut() = body.map(Into::into);

        let mut response =
            timeout(patience, client.execute(request)).await.map_err(|_| silence())?.map_err(Failure::unanswered)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        let read = async {
            while body.len() < MAX_ERROR_BYTES
                && let Ok(Some(bytes)) = response.chunk().await
            {
                body.extend_from_slice(&bytes);
            }
        };
        // The status is enough to go on if the body never comes.
        timeout(TRAILER_TIMEOUT, read).await.ok();
        Err(Failure::from_response(response.status().as_u16(), response.headers(), &body))
    }

    /// Reads the reply to `body` into `draft`. Its text goes to `text`.
    pub async fn chat(
        &self,
        body: Vec<u8>,
        draft: &mut Draft,
        call: &Call<'_>,
        mut text: impl FnMut(&str),
    ) -> Result<(), Failure> {
        let mut deadline = Instant::now() + self.first_token_timeout;
        // Boxed, so that what it takes to connect is freed while the reply streams.
        let mut response = Box::pin(self.send(self.chat_url.clone(), Some(body), self.first_token_timeout)).await?;
        let is_streamed = !is_one_json_value(response.headers());
        // The headers point into a read buffer, and would keep it alive.
        *response.headers_mut() = HeaderMap::new();

        let (mut lines, mut received) = (Lines::default(), 0);
        // The alarm is not moved for every chunk. When it rings early, it is set again.
        let mut alarm = pin!(sleep_until(deadline));
        loop {
            let bytes = tokio::select! {
                biased;
                chunk = response.chunk() => match chunk {
                    Ok(Some(bytes)) => bytes,
                    Ok(None) => break,
                    // Whether anything was lost is for the draft to say.
                    Err(_) => return Ok(()),
                },
                () = &mut alarm => {
                    if alarm.deadline() < deadline {
                        alarm.as_mut().reset(deadline);
                        continue;
                    }
                    return if draft.phase >= Phase::Finished { Ok(()) } else { Err(silence()) };
                }
            };
            received += bytes.len();
            if received > MAX_REPLY_BYTES {
                return Err(Failure::new(FailureKind::BadReply, Remedy::Next));
            }
            if !is_streamed {
                lines.hold(&bytes);
                continue;
            }

            let before = (draft.phase, draft.deltas);
            let read = lines.push(&bytes, |line| draft.line(line, call, &mut text));
            if before.1 == 0 && draft.deltas > 0 {
                call.take_floor();
            }
            read?;
            if before != (draft.phase, draft.deltas) {
                deadline = Instant::now() + self.patience(draft.phase);
                if deadline < alarm.deadline() {
                    alarm.as_mut().reset(deadline);
                }
            }
        }
        if is_streamed { draft.line(lines.rest(), call, &mut text) } else { draft.whole(lines.rest(), call, &mut text) }
    }

    fn patience(&self, phase: Phase) -> Duration {
        match phase {
            Phase::Silent => self.first_token_timeout,
            Phase::Speaking => self.idle_timeout,
            Phase::Finished => TRAILER_TIMEOUT,
            Phase::Closed => CLOSE_TIMEOUT,
        }
    }
}

fn is_one_json_value(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

fn silence() -> Failure {
    Failure::new(FailureKind::Timeout, Remedy::Next)
}
