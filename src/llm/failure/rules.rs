//! The codes and wordings of providers' errors, and what each calls for.

use super::{
    Adjustment::{self, *},
    Field, Remedy,
    body::number_after,
    redact::ScannedMessage,
};
use crate::domain::FailureKind::{self, *};

/// An error with one of these statuses, or with none, whose codes or message hold one of these fragments.
struct Rule(&'static [u16], &'static [&'static str], FailureKind, Remedy);

const REFUSED: &[u16] = &[400, 422];
/// llama.cpp reports a request that it cannot take with 500.
const REFUSED_OR_500: &[u16] = &[400, 422, 500];

/// A request that was refused, and can be changed.
const fn refused(statuses: &'static [u16], fragments: &'static [&'static str], adjustment: Adjustment) -> Rule {
    Rule(statuses, fragments, BadRequest, Remedy::Adjust(adjustment))
}

/// The first match holds.
#[rustfmt::skip]
const RULES: &[Rule] = &[
    Rule(REFUSED_OR_500, &["tool_use_failed", "json_validate_failed", "failed_generation", "error parsing tool call"],
        BadReply, Remedy::Retry),
    Rule(&[400, 413, 422, 500], &[
            "context_length_exceeded", "context length", "exceed the configured limit", "context window",
            "reduce the length of the messages", "maximum number of tokens allowed", "maximum prompt length",
            "prompt too long", "prompt is too long", "exceed_context_size", "available context size", "context limit",
            "`inputs` tokens",
        ], ContextOverflow, Remedy::Adjust(FitWindow(None, None))),
    Rule(&[400, 404, 422, 500], &[
            "support image input", "image input is not supported", "image inputs are not supported",
            "content must be a string", "does not support multimodal", "not a multimodal model",
            "image_url is only supported", "unknown variant `image_url`", "does not support image",
        ], NoVision, Remedy::Next),
    refused(REFUSED, &["tools with reasoning_effort"], StopReasoning),
    // Some chat templates, such as Gemma's, have no place for a tool's result.
    refused(&[400, 404, 422, 500], &[
            "does not support tool", "support tool use", "requires --jinja", "--enable-auto-tool-choice",
            "tools is not supported", "tools are not supported", "tool calling is not supported",
            "tool calling` is not supported", "does not support function calling", "roles must alternate",
        ], UseTextProtocol),
    refused(REFUSED, &[
            "'tools': array too long", "maximum number of items", "too many tools", "maximum tools", "number of tools",
            "128 tools", "128 functions",
        ], LimitTools(None)),
    refused(REFUSED_OR_500, &[
            "invalid_function_parameters", "invalid schema", "input_schema", "function.parameters", "tools[",
            "function_declarations", "json schema", "parse grammar", "initialize samplers", "unsupported pattern",
            "pattern must start",
        ], SimplifySchema),
    refused(REFUSED, &["response_format", "json_schema", "response_schema", "json mode", "invalid format", "in format"],
        Omit(Field::Format)),
    Rule(&[400, 403], &[
            "content_policy_violation", "content_filter", "moderation_blocked", "was flagged", "by moderation",
            "content moderation", "content management policy", "by guardrail",
        ], BadRequest, Remedy::Stop),
    Rule(&[403], &["moderation", "flagged", "guardrail"], BadRequest, Remedy::Stop),
    Rule(&[400], &[
            "valid api key", "api_key_invalid", "invalid_api_key", "api key expired", "incorrect api key",
            "failed_precondition",
        ], Auth, Remedy::CoolDown),
    Rule(&[400], &["not a valid model id", "model not found", "model_not_found", "model_decommissioned", "invalid_model"],
        ModelNotFound, Remedy::CoolDown),
    Rule(&[402], &["in_flight_budget"], RateLimit, Remedy::Wait),
    Rule(&[402], &["can only afford", "max_tokens"], Quota, Remedy::Adjust(LowerOutputLimit(None))),
    Rule(&[413, 429], &["request too large"], RateLimit, Remedy::Adjust(FitAllowance(None))),
    Rule(&[400, 403, 429], &[
            "insufficient_quota", "credit_balance", "credit balance", "insufficient balance", "spend_limit",
            "usage_limit_exceeded", "api usage limits", "billing_hard_limit", "available credits", "payment_required",
        ], Quota, Remedy::CoolDown),
    Rule(&[403, 429], &["perday", "per-day", "per day"], Quota, Remedy::CoolDown),
    Rule(&[], &["rate_limit", "rate limit", "resource_exhausted"], RateLimit, Remedy::Wait),
    refused(REFUSED, &["use 'max_completion_tokens'", "'max_tokens' is not supported", "unsupported parameter: 'max_"],
        RenameOutputLimit),
    refused(REFUSED, &["max_tokens", "max_completion_tokens", "maxoutputtokens"], LowerOutputLimit(None)),
    refused(REFUSED, &["stream_options", "include_usage"], Omit(Field::StreamOptions)),
    refused(REFUSED, &["reasoning_effort", "reasoningeffort"], Omit(Field::ReasoningEffort)),
    refused(&[400, 404, 422], &["tool_choice"], Omit(Field::ToolChoice)),
    refused(REFUSED, &[
            "be passed back", "reasoning_content is missing", "missing reasoning_content", "missing `reasoning_content",
        ], FillReasoning),
    refused(REFUSED, &["signature", "reasoning_details", "reasoning_content"], Omit(Field::Echo)),
    refused(REFUSED_OR_500, &["system role not supported", "developer instruction is not"], Omit(Field::SystemRole)),
    refused(REFUSED, &["stop"], Omit(Field::Stop)),
    refused(&[404], &["no endpoints found that"], Omit(Field::Format)),
];

// The words that come just before a limit in the errors that state one.
const WINDOW_LEADS: &[&str] = &[
    "context length is",
    "context length is only",
    "context length of",
    "prompt length is",
    "context size",
    "tokens allowed",
    "limit of",
    "must be <=",
    " >",
];
const PROMPT_LEADS: &[&str] = &["request has", "given:", "tokens ("];
const OUTPUT_LEADS: &[&str] = &["can only afford", "at most", "less than or equal to", " >"];
const TOOLS_LEADS: &[&str] = &["maximum length", "number of items is", "maximum is", "at most"];

/// Codes decide first, then the wording, then the status. `with_shared` counts words that the request holds too.
pub fn classify(
    status: Option<u16>,
    codes: &str,
    message: &ScannedMessage,
    with_shared: bool,
) -> (FailureKind, Remedy) {
    let says = |fragment: &str| message.says(fragment, with_shared);
    let first_rule = |holds: &dyn Fn(&str) -> bool| {
        RULES.iter().find(|Rule(statuses, fragments, _, remedy)| {
            // Without a status to say that the request was at fault, a field's name is only a word.
            status.map_or(!matches!(remedy, Remedy::Adjust(Omit(_))), |status| statuses.contains(&status))
                && fragments.iter().any(|fragment| holds(fragment))
        })
    };
    let rule = first_rule(&|fragment| codes.contains(fragment)).or_else(|| first_rule(&says));
    let (kind, mut remedy) = rule.map_or_else(|| by_status(status), |Rule(_, _, kind, remedy)| (*kind, *remedy));
    let stated = |leads: &[&str]| {
        let mut said = leads.iter().filter(|lead| says(lead));
        said.find_map(|lead| number_after(&message.lower_case, lead)).map(|number| number as usize)
    };
    match &mut remedy {
        Remedy::Adjust(FitWindow(limit, counted)) => (*limit, *counted) = (stated(WINDOW_LEADS), stated(PROMPT_LEADS)),
        Remedy::Adjust(LowerOutputLimit(limit)) => *limit = stated(OUTPUT_LEADS),
        Remedy::Adjust(FitAllowance(limit)) => *limit = stated(&["limit "]),
        Remedy::Adjust(LimitTools(limit)) => *limit = stated(TOOLS_LEADS),
        _ => {}
    }
    (kind, remedy)
}

fn by_status(status: Option<u16>) -> (FailureKind, Remedy) {
    match status {
        Some(401 | 403) => (Auth, Remedy::CoolDown),
        Some(402) => (Quota, Remedy::CoolDown),
        Some(404) => (ModelNotFound, Remedy::CoolDown),
        Some(300..=308 | 405 | 407) => (Unreachable, Remedy::Next),
        Some(413) => (ContextOverflow, Remedy::Adjust(FitAllowance(None))),
        Some(422) => (BadRequest, Remedy::Retry),
        Some(429) => (RateLimit, Remedy::Wait),
        Some(408 | 409 | 498 | 500..) | None => (ServerError, Remedy::Retry),
        Some(_) => (BadRequest, Remedy::Next),
    }
}
