//! The HTTP side of a provider: sends a request and reads the response, within the timeouts.

use std::{pin::pin, time::Duration};

use reqwest::{
    Method, Response,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use secrecy::ExposeSecret;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::bytes::Bytes;
use url::Url;

use super::call::ModelCall;
use crate::{
    config::{Config, ConfigError, ProviderEntry},
    domain::FailureKind,
    llm::{
        failure::{Remedy, RequestError, header_wait},
        wire::{self, Decoder, StreamPhase},
    },
    net::HttpClient,
};

/// How long a finished reply waits for its usage, and an error for its body.
const TRAILER_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a closed reply waits for the end of the response, which frees the connection for the next call.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

pub struct Transport {
    client: HttpClient,
    chat_url: Url,
    headers: HeaderMap,
    first_token_timeout: Duration,
    idle_timeout: Duration,
}

impl Transport {
    pub fn new(settings: &ProviderEntry, config: &Config) -> Result<Self, ConfigError> {
        let connect_timeout = config.providers.connect_timeout;
        let needs_tls = settings.base_url.scheme() != "http" || config.network.proxy.is_some();
        let client = HttpClient::with(&config.network, move |builder| {
            let builder = builder.connect_timeout(connect_timeout);
            if needs_tls { builder } else { builder.tls_certs_only([]) }
        });

        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(key) = settings.api_key.as_ref().map(ExposeSecret::expose_secret) {
            let mistyped = || {
                ConfigError::setting(&settings.variable("API_KEY"), "holds a character that no key has; copy it again")
            };
            let bearer = HeaderValue::try_from(format!("Bearer {key}")).ok().filter(|_| key.is_ascii());
            let mut bearer = bearer.ok_or_else(mistyped)?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        Ok(Self {
            client,
            chat_url: settings.url(wire::adapter(settings.vendor.wire).chat_path()),
            headers,
            first_token_timeout: settings.first_token_timeout,
            idle_timeout: settings.idle_timeout,
        })
    }

    /// A POST if there is a body, else a GET. Any status but a success is a failure.
    pub async fn send(&self, url: Url, body: Option<Bytes>, limit: Duration) -> Result<Response, RequestError> {
        let no_client =
            |_| RequestError::Observed(FailureKind::Unreachable, Remedy::CoolDown, "cannot set up TLS".into());
        let client = self.client.get().await.map_err(no_client)?;
        // The builder moves a URL's user and password into a header.
        let request = client.request(if body.is_some() { Method::POST } else { Method::GET }, url);
        let mut request = request.headers(self.headers.clone()).build().map_err(RequestError::unanswered)?;
        *request.body_mut() = body.map(Into::into);

        let mut response = timeout(limit, client.execute(request))
            .await
            .map_err(|_| silence(limit))?
            .map_err(RequestError::unanswered)?;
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
        let (status, wait) = (Some(response.status().as_u16()), header_wait(response.headers()));
        Err(RequestError::Reported { status, wait, body: String::from_utf8_lossy(&body).into() })
    }

    /// Gives the response to `body` to `decoder`, and tells `call` when the reply starts.
    pub async fn chat(&self, body: Bytes, decoder: &mut Decoder<'_>, call: &ModelCall<'_>) -> Result<(), RequestError> {
        let mut deadline = Instant::now() + self.first_token_timeout;
        // Boxed, so that what it takes to connect is freed while the reply streams.
        let mut response = Box::pin(self.send(self.chat_url.clone(), Some(body), self.first_token_timeout)).await?;
        decoder.is_streamed = !is_one_json_value(response.headers());
        // The headers point into a read buffer, and would keep it alive.
        *response.headers_mut() = HeaderMap::new();

        let mut received = 0;
        // The timer is not moved for every chunk. When it fires early, it is set again.
        let mut timer = pin!(sleep_until(deadline));
        loop {
            let bytes = tokio::select! {
                biased;
                chunk = response.chunk() => match chunk {
                    Ok(Some(bytes)) => bytes,
                    Ok(None) => break,
                    // A reply that had not finished fails when it is ended.
                    Err(_) => return Ok(()),
                },
                () = &mut timer => {
                    if timer.deadline() < deadline {
                        timer.as_mut().reset(deadline);
                        continue;
                    }
                    let phase = decoder.reply.phase;
                    return if phase >= StreamPhase::Finished { Ok(()) } else { Err(silence(self.time_limit(phase))) };
                }
            };
            received += bytes.len();
            if received > MAX_REPLY_BYTES {
                return Err(RequestError::Observed(
                    FailureKind::BadReply,
                    Remedy::Next,
                    "the reply is too large".into(),
                ));
            }

            let before = (decoder.reply.phase, decoder.reply.bytes);
            decoder.push(&bytes)?;
            if before != (decoder.reply.phase, decoder.reply.bytes) {
                if decoder.reply.bytes > 0 {
                    call.start_reply();
                }
                deadline = Instant::now() + self.time_limit(decoder.reply.phase);
                if deadline < timer.deadline() {
                    timer.as_mut().reset(deadline);
                }
            }
        }
        decoder.flush()
    }

    /// How long the provider may be silent.
    fn time_limit(&self, phase: StreamPhase) -> Duration {
        match phase {
            StreamPhase::Silent => self.first_token_timeout,
            StreamPhase::Speaking => self.idle_timeout,
            StreamPhase::Finished => TRAILER_TIMEOUT,
            StreamPhase::Closed => CLOSE_TIMEOUT,
        }
    }
}

fn is_one_json_value(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

pub fn silence(limit: Duration) -> RequestError {
    RequestError::Observed(FailureKind::Timeout, Remedy::Next, format!("nothing came for {limit:?}"))
}
