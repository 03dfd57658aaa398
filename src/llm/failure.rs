//! What went wrong with a provider, and what to do about it.
//!
//! An error's body is read here and goes no further: it may hold account ids and parts of keys.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::domain::FailureKind::{self, *};

/// A longer hint is cut to this, since limits are also lifted by paying.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    pub remedy: Remedy,
    pub status: Option<u16>,
    /// How long the provider asked to be left alone.
    pub wait: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Remedy {
    /// Ask once more, then go on to the next provider.
    Retry,
    /// Go on to the next provider, or ask again if there is none.
    RetryIfLast,
    /// As `RetryIfLast`, where the model rather than its server is at fault.
    Reask,
    /// Ask again in another way.
    Mend(Mend),
    Next,
    /// Go on, and come back after the wait if nobody else answers.
    Wait,
    /// Go on, and spare later calls the attempt.
    Bench,
    /// The provider declined on grounds of policy. Asking another would only evade it.
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mend {
    UseTextProtocol,
    RenameCap,
    Omit(Field),
    LowerCap {
        limit: Option<usize>,
    },
    Shorten {
        window: Option<usize>,
    },
    /// Prompt and output limit together were too much.
    Shrink {
        allowance: Option<usize>,
    },
}

/// An optional part of a request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Field {
    Stop,
    ToolChoice,
    StreamOptions,
    ReasoningEffort,
    Format,
    Echo,
}

/// An error with one of these statuses, or with none, whose body holds one of these fragments.
struct Rule(&'static [u16], &'static [&'static str], FailureKind, Remedy);

const REFUSED: &[u16] = &[400, 422];

const fn omit(field: Field) -> Remedy {
    Remedy::Mend(Mend::Omit(field))
}

/// The first match holds. Errors that quote the model or the caller come first, so that a quote cannot bench anyone.
#[rustfmt::skip]
const RULES: &[Rule] = &[
    Rule(&[400, 422, 500], &["tool_use_failed", "json_validate_failed", "failed_generation", "error parsing tool call"],
        BadReply, Remedy::Retry),
    Rule(&[400, 403], &["moderation", "flagged", "guardrail", "content_policy_violation", "content_filter"],
        BadRequest, Remedy::Stop),
    Rule(&[400, 413, 422, 500], &[
            "context_length_exceeded", "maximum context length", "exceed the configured limit", "context window",
            "reduce the length of the messages", "maximum number of tokens allowed", "maximum prompt length",
            "the context length", "prompt too long", "prompt is too long", "exceed_context_size", "available context size",
        ], ContextOverflow, Remedy::Mend(Mend::Shorten { window: None })),
    Rule(&[400, 404, 422, 500], &[
            "does not support tools", "support tool use", "requires --jinja", "--enable-auto-tool-choice",
            "tools is not supported", "tools are not supported", "tool calling is not supported",
            "tool calling` is not supported", "does not support function calling", "does not support tool",
        ], BadRequest, Remedy::Mend(Mend::UseTextProtocol)),
    Rule(REFUSED, &["response_format", "json_schema", "response_schema", "json mode", "invalid format", "in format"],
        BadRequest, omit(Field::Format)),
    Rule(&[400], &["valid api key", "api_key_invalid", "invalid_api_key", "api key expired", "incorrect api key"],
        Auth, Remedy::Bench),
    Rule(&[400], &["failed_precondition"], Auth, Remedy::Bench),
    Rule(&[400], &["not a valid model id", "model not found", "model_not_found", "model_decommissioned"],
        ModelNotFound, Remedy::Bench),
    Rule(&[402], &["in_flight_budget"], RateLimit, Remedy::Wait),
    Rule(&[402], &["can only afford", "max_tokens"], Quota, Remedy::Mend(Mend::LowerCap { limit: None })),
    Rule(&[413, 429], &["request too large"], RateLimit, Remedy::Mend(Mend::Shrink { allowance: None })),
    Rule(&[403, 429], &[
            "insufficient_quota", "credit_balance", "spend_limit", "usage_limit_exceeded", "available credits",
            "payment_required", "perday", "per-day", "per day",
        ], Quota, Remedy::Bench),
    Rule(&[429], &["rate_limit", "rate limit", "resource_exhausted"], RateLimit, Remedy::Wait),
    Rule(REFUSED, &["use 'max_completion_tokens'", "'max_tokens' is not supported", "unsupported parameter: 'max_"],
        BadRequest, Remedy::Mend(Mend::RenameCap)),
    Rule(REFUSED, &["max_tokens", "max_completion_tokens", "maxoutputtokens"],
        BadRequest, Remedy::Mend(Mend::LowerCap { limit: None })),
    Rule(REFUSED, &["stream_options", "include_usage"], BadRequest, omit(Field::StreamOptions)),
    Rule(REFUSED, &["reasoning_effort", "reasoningeffort"], BadRequest, omit(Field::ReasoningEffort)),
    Rule(&[400, 404, 422], &["tool_choice"], BadRequest, omit(Field::ToolChoice)),
    Rule(REFUSED, &["signature", "reasoning_details", "reasoning_content"], BadRequest, omit(Field::Echo)),
    Rule(REFUSED, &["stop"], BadRequest, omit(Field::Stop)),
    Rule(&[404], &["no endpoints found that"], BadRequest, omit(Field::Format)),
];

/// The words that come just before a limit in the errors that state one.
const WINDOW_LEADS: &[&str] =
    &["context length is ", "prompt length is ", "context size (", "\"n_ctx\":", "tokens allowed (", "limit of "];
const CAP_LEADS: &[&str] = &["can only afford ", "at most ", "less than or equal to `", "less than or equal to "];
const ALLOWANCE_LEADS: &[&str] = &["limit "];

impl Failure {
    pub fn new(kind: FailureKind, remedy: Remedy) -> Self {
        Self { kind, remedy, status: None, wait: None }
    }

    /// A reply that is malformed or unfinished.
    pub fn bad_reply() -> Self {
        Self::new(BadReply, Remedy::RetryIfLast)
    }

    /// A request that got no response. The error's own text holds the URL, so it is dropped.
    pub fn unanswered(error: reqwest::Error) -> Self {
        // A pooled connection that the server has just closed fails after it is connected; a fresh one may work.
        Self::new(Unreachable, if error.is_connect() { Remedy::Next } else { Remedy::Retry })
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let failure = Self::classify(Some(status), &String::from_utf8_lossy(body));
        Self { wait: header_hint(headers).or(failure.wait), ..failure }
    }

    /// An error inside a reply whose status was 200.
    pub fn from_event(error: &Value) -> Self {
        let code = ["code", "status_code", "status"].iter().find_map(|field| error[field].as_u64());
        let status = code.and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
        Self::classify(status, &error.to_string())
    }

    fn classify(status: Option<u16>, body: &str) -> Self {
        let body = body.to_ascii_lowercase();
        let rule = RULES.iter().find(|Rule(statuses, fragments, _, remedy)| {
            // Without a status to say that the request was at fault, a field's name is only a word.
            status.map_or(!matches!(remedy, Remedy::Mend(Mend::Omit(_))), |status| statuses.contains(&status))
                && fragments.iter().any(|fragment| body.contains(fragment))
        });
        let (kind, mut remedy) = rule.map_or_else(|| by_status(status), |Rule(_, _, kind, remedy)| (*kind, *remedy));
        let stated = |leads: &[&str]| leads.iter().find_map(|lead| number_after(&body, lead)).map(|n| n as usize);
        match &mut remedy {
            Remedy::Mend(Mend::Shorten { window }) => *window = stated(WINDOW_LEADS),
            Remedy::Mend(Mend::LowerCap { limit }) => *limit = stated(CAP_LEADS),
            Remedy::Mend(Mend::Shrink { allowance }) => *allowance = stated(ALLOWANCE_LEADS),
            _ => {}
        }
        Self { kind, remedy, status, wait: body_hint(&body) }
    }
}

fn by_status(status: Option<u16>) -> (FailureKind, Remedy) {
    match status {
        Some(401 | 403) => (Auth, Remedy::Bench),
        Some(402) => (Quota, Remedy::Bench),
        Some(404) => (ModelNotFound, Remedy::Bench),
        Some(300..=308 | 405 | 407) => (Unreachable, Remedy::Next),
        Some(413) => (ContextOverflow, Remedy::Mend(Mend::Shrink { allowance: None })),
        Some(422) => (BadRequest, Remedy::Retry),
        Some(429) => (RateLimit, Remedy::Wait),
        Some(408 | 409 | 498 | 500..) | None => (ServerError, Remedy::Retry),
        Some(_) => (BadRequest, Remedy::Next),
    }
}

fn header_hint(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| header(name)?.parse::<f64>().ok();
    let date = || httpdate::parse_http_date(header("retry-after")?).ok().and_then(until);
    let millis = number("retry-after-ms").and_then(|millis| seconds(millis / 1000.0));
    millis.or_else(|| number("retry-after").and_then(seconds)).or_else(date)
}

/// Gemini's `retryDelay`, in seconds, or OpenRouter's reset time, in milliseconds since 1970.
fn body_hint(body: &str) -> Option<Duration> {
    let reset = || Duration::try_from_secs_f64(number_after(body, "x-ratelimit-reset")? / 1000.0).ok();
    let reset = || until(SystemTime::UNIX_EPOCH.checked_add(reset()?)?);
    number_after(body, "retrydelay").and_then(seconds).or_else(reset)
}

fn seconds(seconds: f64) -> Option<Duration> {
    (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64())))
}

fn until(time: SystemTime) -> Option<Duration> {
    Some(time.duration_since(SystemTime::now()).ok()?.min(LONGEST_WAIT))
}

fn number_after(text: &str, lead: &str) -> Option<f64> {
    let rest = text.split_once(lead)?.1.trim_start_matches(['"', '\\', ':', ' ']);
    let number = rest.split(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').next()?;
    number.replace(',', "").trim_end_matches('.').parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_decides_before_the_status() {
        let mend = Remedy::Mend;
        let cases = [
            (400, r#"[{"error":{"message":"Please pass a valid API key"}}]"#, Auth, Remedy::Bench),
            (400, r#"{"code":"invalid-argument","error":"Incorrect API key provided"}"#, Auth, Remedy::Bench),
            (400, "a/b is not a valid model ID", ModelNotFound, Remedy::Bench),
            (400, r#"{"code":"tool_use_failed","failed_generation":"Incorrect API key"}"#, BadReply, Remedy::Retry),
            (
                400,
                "maximum context length is 8,192 tokens.",
                ContextOverflow,
                mend(Mend::Shorten { window: Some(8192) }),
            ),
            (400, "string_above_max_length", BadRequest, Remedy::Next),
            (402, "Insufficient credits", Quota, Remedy::Bench),
            (402, "fewer max_tokens. You can only afford 900.", Quota, mend(Mend::LowerCap { limit: Some(900) })),
            (402, r#"{"limit_source":"openrouter_in_flight_budget"}"#, RateLimit, Remedy::Wait),
            (403, "Your input was flagged", BadRequest, Remedy::Stop),
            (403, "Region not supported", Auth, Remedy::Bench),
            (
                413,
                "Request too large (TPM): Limit 8000, Requested 9120",
                RateLimit,
                mend(Mend::Shrink { allowance: Some(8000) }),
            ),
            (
                429,
                r#"{"message":"You exceeded your current quota","quotaId":"RequestsPerMinute"}"#,
                RateLimit,
                Remedy::Wait,
            ),
            (429, r#"{"status":"RESOURCE_EXHAUSTED","quotaId":"RequestsPerDay"}"#, Quota, Remedy::Bench),
            (500, "tools param requires --jinja flag", BadRequest, mend(Mend::UseTextProtocol)),
            (502, "<html>Bad gateway</html>", ServerError, Remedy::Retry),
        ];
        for (status, body, kind, remedy) in cases {
            let failure = Failure::classify(Some(status), body);
            assert_eq!((failure.kind, failure.remedy), (kind, remedy), "{body}");
        }
    }

    #[test]
    fn wait_hints_are_read_in_every_form_and_absurd_ones_are_tamed() {
        let wait = |name: &'static str, value: &str, body: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            Failure::from_response(429, &headers, body.as_bytes()).wait.map(|wait| wait.as_secs_f64())
        };
        assert_eq!(wait("retry-after", "1.5", ""), Some(1.5));
        assert_eq!(wait("retry-after-ms", "250", ""), Some(0.25));
        assert_eq!(wait("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT", ""), Some(3600.0));
        assert_eq!(wait("retry-after", "1e999", ""), Some(3600.0));
        assert_eq!(wait("retry-after", "-1", ""), None);
        assert_eq!(wait("retry-after", "NaN", r#"{"retryDelay": "27s"}"#), Some(27.0));
        assert_eq!(wait("server", "any", r#"{"X-RateLimit-Reset":"4102444800000"}"#), Some(3600.0));
    }
}
