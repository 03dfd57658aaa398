//! One request to a provider: sends it, parses the reply, and counts what it cost however it ends.

use tokio_util::bytes::Bytes;
use tracing::{Instrument, Span, field::Empty};

use super::{
    call::ModelCall,
    options::{RequestOptions, Sent},
    report::RequestReport,
    transport::Transport,
};
use crate::{
    config::ModelSettings,
    domain::{FailureKind, Finish, Reply, Usage, WrittenCall},
    llm::{
        failure::{Remedy, RequestError},
        model::Listener,
        parse::{RawCall, ReplyParser, Unusable},
        wire::{self, Decoder, ReplyBuilder, ReplyEnd},
    },
};

const DECLINED: &str = "The model's provider declined this request.";

pub struct Exchange<'a> {
    pub transport: &'a Transport,
    pub call: &'a ModelCall<'a>,
    pub model: &'a ModelSettings,
    pub sent: &'a Sent,
    pub span: &'a Span,
}

impl Exchange<'_> {
    /// If a reply arrives whole but is of no use, `options` gets what the model should be told. `None` if that is no
    /// fault of the provider's, and it should just be asked again.
    pub async fn run(
        &self,
        report: &mut RequestReport<'_>,
        options: &mut RequestOptions<'_>,
    ) -> Result<Option<Reply>, RequestError> {
        let guide = options.guide.as_ref();
        let is_in_doubt =
            |found: &str, missing: &str| guide.is_some_and(|it| it.doubts(found, missing, self.call.prompt));
        let mut parser = ReplyParser::new(&self.call.prompt.tools, self.sent.protocol, self.call);
        parser.output_schema = self.call.prompt.output_schema.as_deref().filter(|_| !self.call.prompt.must_call);
        parser.is_in_doubt = &is_in_doubt;
        let mut on_text = |piece: &str| {
            report.reply.text += piece;
            parser.push(piece);
        };
        let ReplyEnd { finish, refusal, calls, echo } =
            self.read_reply(report.body.clone(), &mut report.usage, &mut on_text).await?;
        report.reply.text += &refusal;
        let written = |call: &RawCall| WrittenCall { tool: call.name.clone(), arguments: call.arguments.clone() };
        (report.reply.calls, report.reply.finish) = (calls.iter().map(written).collect(), Some(finish));

        if finish == Finish::Refusal {
            let written = parser.finish(Vec::new(), true).map(|parsed| parsed.text).unwrap_or_default();
            if refusal.is_empty() && !written.is_empty() {
                return Ok(Some(declined(self.model, &written)));
            }
            self.call.reset();
            return Ok(Some(declined(self.model, &refusal)));
        }
        let mut parsed = parser.finish(calls, finish == Finish::Length).map_err(|Unusable(words)| {
            options.complaint = Some(words.into());
            let what = match finish {
                Finish::Length => "the output limit was reached before an answer or a tool call",
                _ => "the reply held no answer and no usable tool call",
            };
            RequestError::Observed(FailureKind::BadReply, Remedy::Reask, what.into())
        })?;
        if options.guide.as_mut().is_some_and(|guide| !guide.accepts(&mut parsed, self.call.prompt)) {
            self.call.reset();
            return Ok(None);
        }
        parsed.calls.iter_mut().filter(|call| call.id.is_empty()).for_each(|call| call.id = wire::new_call_id());
        Ok(Some(Reply { calls: parsed.calls, echo, ..reply(self.model, &parsed.text, finish) }))
    }

    async fn read_reply(
        &self,
        body: Bytes,
        usage: &mut Usage,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<ReplyEnd, RequestError> {
        let decoder = Decoder::new(wire::adapter(self.model.vendor.wire), ReplyBuilder::new(self.call, on_text));
        let mut guard = UsageGuard { exchange: self, decoder, usage, was_accepted: true };
        let read = self.transport.chat(body, &mut guard.decoder, self.call).instrument(self.span.clone()).await;
        guard.was_accepted =
            !matches!(read, Err(RequestError::Reported { .. } | RequestError::Observed(FailureKind::Unreachable, ..)));
        read.and_then(|()| guard.decoder.reply.end())
    }
}

/// Notes a request's tokens when it is dropped, so that a cancelled request counts too.
struct UsageGuard<'a> {
    exchange: &'a Exchange<'a>,
    decoder: Decoder<'a>,
    usage: &'a mut Usage,
    /// False once it is known that the provider refused the request or never got it.
    was_accepted: bool,
}

impl Drop for UsageGuard<'_> {
    fn drop(&mut self) {
        let (Exchange { sent, span, .. }, reply) = (self.exchange, &self.decoder.reply);
        // A server that reports no usage must not get around the run's token budget.
        let estimate = (self.was_accepted || reply.bytes > 0).then(|| Usage {
            input_tokens: sent.prompt_tokens as u64,
            output_tokens: reply.bytes.div_ceil(4) as u64,
            ..Usage::default()
        });
        let Some(usage) = reply.usage.or(estimate) else { return };
        span.record("gen_ai.response.model", reply.model.as_deref())
            .record("gen_ai.usage.input_tokens", usage.input_tokens.cast_signed())
            .record("gen_ai.usage.output_tokens", usage.output_tokens.cast_signed());
        *self.usage = usage;
    }
}

/// A refusal, in the model's words if it gave any.
pub fn declined(model: &ModelSettings, words: &str) -> Reply {
    reply(model, if words.trim().is_empty() { DECLINED } else { words }, Finish::Refusal)
}

/// The chain fills in its usage.
fn reply(model: &ModelSettings, text: &str, finish: Finish) -> Reply {
    Reply { text: text.into(), finish, provider: model.provider.clone(), model: model.name.clone(), ..Reply::default() }
}

/// Follows the OpenTelemetry conventions for generative AI, and holds no prompt or reply.
pub fn span(model: &ModelSettings) -> Span {
    tracing::debug_span!(
        "chat",
        otel.name = format_args!("chat {}", model.name),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = &*model.provider,
        gen_ai.request.model = &*model.name,
        gen_ai.response.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        "error.type" = Empty,
    )
}
