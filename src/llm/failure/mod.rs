//! What went wrong with a request to a provider, and what to do about it.
//!
//! An error's body is read here. Only a reason without keys and without the prompt's text leaves this module.

mod body;
mod redact;
mod rules;
#[cfg(test)]
mod tests;

use std::time::Duration;

use body::ErrorBody;
pub use body::{header_wait, number_after};
pub use redact::Redactor;
use serde_json::Value;

use crate::domain::FailureKind;

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    pub remedy: Remedy,
    pub status: Option<u16>,
    /// How long the provider asked to be left alone.
    pub wait: Option<Duration>,
    /// One line for the operator, in the provider's words where it gave any.
    pub reason: String,
    /// The kind or the remedy rests on words that the request holds too.
    pub may_be_quoted: bool,
}

impl Failure {
    /// The provider was not asked, since it is known not to suit the prompt.
    pub fn unsuited(kind: FailureKind, reason: String) -> Self {
        Self { kind, remedy: Remedy::Next, status: None, wait: None, reason, may_be_quoted: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Remedy {
    /// Ask once more, then go on to the next provider.
    Retry,
    /// Go on to the next provider, or ask again if there is none.
    RetryIfLast,
    /// As `RetryIfLast`, where the model rather than its server is at fault.
    Reask,
    /// Change the request and send it again.
    Adjust(Adjustment),
    Next,
    /// Go on, and come back after the wait if nobody else answers.
    Wait,
    /// Go on, and let later calls pass this provider over for a while.
    CoolDown,
    /// The provider declined on grounds of policy. Asking another would only evade it.
    Stop,
}

/// A change to a request. The numbers are the limits that the error stated, if it did.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Adjustment {
    UseTextProtocol,
    RenameOutputLimit,
    Omit(Field),
    /// The model takes tools only while it does not reason.
    StopReasoning,
    /// Every assistant message needs a `reasoning_content`.
    FillReasoning,
    /// A tool's schema, or the reply's, was refused.
    SimplifySchema,
    LimitTools(Option<usize>),
    LowerOutputLimit(Option<usize>),
    /// The window, and the prompt's tokens as the provider counts them.
    FitWindow(Option<usize>, Option<usize>),
    /// Prompt and output limit together are above what the account may send at once.
    FitAllowance(Option<usize>),
}

/// An optional part of a request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Field {
    Stop,
    ToolChoice,
    StreamOptions,
    ReasoningEffort,
    SystemRole,
    Format,
    Echo,
}

/// A failed request as it was seen. Its text may hold keys and parts of the prompt, so it is never shown.
pub enum RequestError {
    /// The provider sent an error. One inside a reply whose status was 200 may have no status.
    Reported { status: Option<u16>, wait: Option<Duration>, body: String },
    /// Errand noticed it.
    Observed(FailureKind, Remedy, String),
}

impl RequestError {
    /// A reply that is malformed or unfinished.
    pub fn bad_reply(what: impl Into<String>) -> Self {
        Self::Observed(FailureKind::BadReply, Remedy::RetryIfLast, what.into())
    }

    /// A request that got no response.
    pub fn unanswered(error: reqwest::Error) -> Self {
        // A pooled connection that the server has just closed fails after it is connected; a fresh one may work.
        let remedy = if error.is_connect() { Remedy::Next } else { Remedy::Retry };
        let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
        Self::Observed(FailureKind::Unreachable, remedy, cause)
    }

    /// An error inside a reply whose status was 200.
    pub fn in_reply(error: Value) -> Self {
        let code = ["code", "status_code", "status"].iter().find_map(|field| error[field].as_u64());
        let status = code.and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
        Self::Reported { status, wait: None, body: error.to_string() }
    }

    pub fn classify(self, redactor: &Redactor) -> Failure {
        match self {
            Self::Observed(kind, remedy, what) => {
                let reason = redactor.scan(&what).reason();
                Failure { kind, remedy, status: None, wait: None, reason, may_be_quoted: false }
            }
            Self::Reported { status, wait, body } => {
                let body = ErrorBody::read(&body);
                let message = redactor.scan(&body.message());
                let own = rules::classify(status, &body.codes, &message, false);
                let (kind, remedy) = match rules::classify(status, &body.codes, &message, true) {
                    // A prompt's words never decide a refusal, nor start a cooldown for other callers.
                    (_, remedy) if remedy == Remedy::Stop || own.1 == Remedy::Stop => own,
                    (_, Remedy::CoolDown) if message.repeats_a_text => own,
                    (kind, Remedy::CoolDown) => (kind, own.1),
                    shared => shared,
                };
                let reason = match (message.reason(), status) {
                    (reason, Some(status)) if reason.is_empty() => format!("HTTP {status}, with no message"),
                    (reason, _) => reason,
                };
                Failure { kind, remedy, status, wait: wait.or(body.wait), reason, may_be_quoted: (kind, remedy) != own }
            }
        }
    }
}
