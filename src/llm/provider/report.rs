//! Tells a call's listener of one request when it is dropped, so that one which is cancelled counts too.

use tokio::time::Instant;
use tokio_util::bytes::Bytes;

use super::call::ModelCall;
use crate::{
    config::ModelSettings,
    domain::{RequestFailure, RequestOutcome, Usage, WrittenReply},
    llm::{failure::Failure, model::Listener},
};

pub struct RequestReport<'a> {
    pub body: Bytes,
    pub reply: WrittenReply,
    pub usage: Usage,
    call: &'a ModelCall<'a>,
    model: &'a ModelSettings,
    sent_at: Instant,
    failure: Option<RequestFailure>,
}

impl<'a> RequestReport<'a> {
    pub fn new(call: &'a ModelCall<'a>, model: &'a ModelSettings, body: Vec<u8>) -> Self {
        let (reply, usage) = Default::default();
        Self { body: body.into(), reply, usage, call, model, sent_at: Instant::now(), failure: None }
    }

    pub fn failed(mut self, failure: &Failure) {
        let (kind, status, reason) = (Some(failure.kind), failure.status, failure.reason.clone());
        self.failure = Some(RequestFailure { kind, status, reason });
    }
}

impl Drop for RequestReport<'_> {
    fn drop(&mut self) {
        let (reply, usage) = (std::mem::take(&mut self.reply), self.usage);
        let stopped = || RequestFailure { kind: None, status: None, reason: "stopped before the reply ended".into() };
        let cost_usd = usage.cost_usd.or(self.model.price.map(|price| price.of(&usage)));
        let outcome = RequestOutcome {
            provider: self.model.provider.clone(),
            model: self.model.name.clone(),
            error: self.failure.take().or_else(|| reply.finish.is_none().then(stopped)),
            reply: Some(reply).filter(|reply| reply.finish.is_some() || !reply.text.is_empty()),
            usage: Usage { model_calls: 1, cost_usd, ..usage },
            elapsed_ms: self.sent_at.elapsed().as_millis() as u64,
        };
        self.call.request_ended(&self.body, &outcome);
    }
}
