//! What each kind of failure means, and what the operator can do about it.

use crate::{
    config::{ProviderEntry, WireFormat},
    domain::FailureKind,
};

/// Follows the provider's name in a sentence. It holds nothing that the provider said.
pub fn advice(settings: &ProviderEntry, kind: FailureKind) -> String {
    let var = |suffix| settings.variable(suffix);
    let is_ollama = settings.vendor.wire == WireFormat::Ollama;
    match kind {
        FailureKind::Auth => format!("refused the key; check {}", var("API_KEY")),
        FailureKind::Quota => "has no credit or allowance left; add some, or wait for it to renew".into(),
        FailureKind::RateLimit => "is limiting requests; try later, or raise the plan's limits".into(),
        FailureKind::ModelNotFound if is_ollama => {
            format!("does not have the model; run `ollama pull {}` or set {}", settings.model, var("MODEL"))
        }
        FailureKind::ModelNotFound => {
            format!("does not know the model; check {} and {}", var("MODEL"), var("API_BASE_URL"))
        }
        FailureKind::BadRequest => "refused the request; its reason is in the log and in /api/providers".into(),
        FailureKind::ContextOverflow => {
            format!("cannot fit the prompt; shorten the message or check {}", var("CONTEXT_TOKENS"))
        }
        FailureKind::NoVision => {
            format!("cannot see pictures, or not this many; set {} to a model with vision", var("MODEL"))
        }
        FailureKind::BadReply => "sent an empty, broken or unfinished reply; try again".into(),
        FailureKind::Timeout => {
            "went silent; try again, or raise LLM_FIRST_TOKEN_TIMEOUT_SECS or LLM_IDLE_TIMEOUT_SECS".into()
        }
        FailureKind::Unreachable if is_ollama => {
            format!("cannot be reached; start it with `ollama serve` or check {}", var("API_BASE_URL"))
        }
        FailureKind::Unreachable => format!("cannot be reached; check {} and PROXY", var("API_BASE_URL")),
        FailureKind::ServerError => "had an error of its own; try again".into(),
    }
}
