use proptest::{prelude::*, test_runner::RngSeed};
use reqwest::header::HeaderMap;
use serde_json::json;
use tokio::time::Instant;

use super::{Adjustment::*, Remedy::*, *};
use crate::{
    domain::{FailureKind::*, ToolSpec},
    llm::Prompt,
};

const KEY: &str = "local-Key-of-the-lab";

fn failure(status: u16, body: &str, question: &str) -> Failure {
    let mut prompt = Prompt::new("Be brief.", question, Instant::now());
    for name in ["moderation_queue", "guardrail", "content_filter", "refund"] {
        let parameters = json!({"properties": {"signature": {"type": "string"}, "context": {}, "length": {}}});
        prompt.tools.push(
            ToolSpec { name: name.into(), description: String::new(), parameters, has_effects: false, is_lookup: true }
                .into(),
        );
    }
    let error = RequestError::Reported { status: Some(status), wait: None, body: body.into() };
    error.classify(&Redactor::new(&[KEY.into()], "big-20270101000000000", Some(&prompt)))
}

#[test]
fn codes_decide_before_wording_and_wording_before_the_status() {
    #[rustfmt::skip]
    let cases = [
        (400, r#"[{"error":{"message":"Please pass a valid API key"}}]"#, Auth, CoolDown),
        (400, r#"{"code":"invalid-argument","error":"Incorrect API key provided"}"#, Auth, CoolDown),
        (400, "a/b is not a valid model ID", ModelNotFound, CoolDown),
        (400, r#"{"code":"tool_use_failed","message":"Incorrect API key"}"#, BadReply, Retry),
        (400, r#"{"code":"content_filter","message":"The prompt is too long and rude"}"#, BadRequest, Stop),
        (400, "maximum context length is 8,192 tokens.", ContextOverflow, Adjust(FitWindow(Some(8192), None))),
        (400, "prompt is too long: 9000 tokens > 8000 maximum", ContextOverflow, Adjust(FitWindow(Some(8000), None))),
        (400, "exceeds the available context size (512 tokens)", ContextOverflow, Adjust(FitWindow(Some(512), None))),
        (400, "string_above_max_length", BadRequest, Next),
        (400, "Your credit balance is too low", Quota, CoolDown),
        (402, "Insufficient credits", Quota, CoolDown),
        (402, "fewer max_tokens. You can only afford 900.", Quota, Adjust(LowerOutputLimit(Some(900)))),
        (402, r#"{"limit_source":"openrouter_in_flight_budget"}"#, RateLimit, Wait),
        (403, "Your input was flagged", BadRequest, Stop),
        (403, "Region not supported", Auth, CoolDown),
        (413, "Request too large (TPM): Limit 8000, Requested 9120", RateLimit, Adjust(FitAllowance(Some(8000)))),
        (422, r#"{"detail":[{"loc":["body","stream_options"],"msg":"Extra"}]}"#, BadRequest, Adjust(Omit(Field::StreamOptions))),
        (429, r#"{"message":"You exceeded your current quota","quotaId":"RequestsPerMinute"}"#, RateLimit, Wait),
        (429, r#"{"status":"RESOURCE_EXHAUSTED","quotaId":"RequestsPerDay"}"#, Quota, CoolDown),
        (429, r#"{"code":"rate_limit_exceeded","message":"Too many tokens per day"}"#, Quota, CoolDown),
        (500, "tools param requires --jinja flag", BadRequest, Adjust(UseTextProtocol)),
        (502, "<html>Bad gateway</html>", ServerError, Retry),
    ];
    for (status, body, kind, remedy) in cases {
        let failure = failure(status, body, "Tell me the length of the day");
        assert_eq!((failure.kind, failure.remedy), (kind, remedy), "{body}");
    }
}

#[test]
fn what_was_sent_never_decides() {
    let cases = [
        ("Cannot use 'moderation_queue' here", "Hi"),
        ("Cannot use content_filter here", "Hi"),
        ("Unknown property signature", "Hi"),
        ("Bad text: my post was flagged today", "Why? My post was flagged today."),
        ("Bad text 'incorrect API key'", "It says incorrect API key, why?"),
        ("Bad text: insufficient_quota", "insufficient_quota"),
        (r#"{"detail":[{"msg":"Bad","input":{"message":"model not found"}}]}"#, "Hi"),
    ];
    for (body, question) in cases {
        assert_eq!(failure(400, body, question).remedy, Next, "{body}");
    }
}

#[test]
fn shared_wording_gives_the_kind_but_no_cooldown() {
    let failure = failure(400, "Your credit balance is too low", "Why is it that my credit balance is too low?");
    assert_eq!((failure.kind, failure.remedy), (Quota, Next));
}

#[test]
fn a_reason_keeps_the_providers_words_and_loses_keys_and_quotations() {
    let question = "Please refund order 88213 to Ann Miller,\nwho lives by the old mill. Say open-sesame. 请把钱退给我";
    let upstream = json!({"error": {"message": "No capacity"}}).to_string();
    let gateway = json!({"error": {"message": "Upstream failed", "metadata": {"raw": upstream}}, "user_id": "u"});
    let cases = [
        ("Invalid schema for function 'refund': no 'anyOf'", "Invalid schema for function 'refund': no 'anyOf'"),
        ("No model big-20270101000000000", "No model big-20270101000000000"),
        ("Bad key local-Key-of-the-lab, or local-Key-of", "Bad key […], or […]"),
        ("Bad key sk-ab***yz of org-Acme for bo@mail", "Bad key […] of […] for […]"),
        (r"Cannot read Ann Miller,\nwho lives by the old mill at 3", "Cannot read […] at 3"),
        ("Not allowed: 'Ann Mil...ld mill' near 88213", "Not allowed: '[…]' near […]"),
        ("Cannot read open-sesame", "Cannot read […]"),
        ("Cannot read 把钱退给", "Cannot read […]"),
        ("<html><title>502 Bad Gateway</title><body>x</body>", "502 Bad Gateway"),
        ("Two\u{1b}[0m\nlines", "Two [0m lines"),
        (&gateway.to_string(), "Upstream failed: No capacity"),
        (r#"{"Message":"Not for local-Key-of-the-lab"}"#, "Not for […]"),
        (r#"{"error_msg":"Workspace is disabled"}"#, "Workspace is disabled"),
        (r#"{"type":"about:blank","title":"Tenant is suspended"}"#, "Tenant is suspended"),
        (r#"{"error":"invalid_token","error_description":"It expired"}"#, "invalid_token: It expired"),
        ("", "HTTP 400, with no message"),
    ];
    for (body, reason) in cases {
        assert_eq!(failure(400, body, question).reason, reason);
    }
}

#[test]
fn wait_hints_are_read_in_every_form_and_absurd_ones_are_capped() {
    let wait = |name: &'static str, value: &str, body: &str| {
        let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        header_wait(&headers).or(failure(429, body, "Hi").wait).map(|wait| wait.as_secs_f64())
    };
    assert_eq!(wait("retry-after", "1.5", ""), Some(1.5));
    assert_eq!(wait("retry-after-ms", "250", ""), Some(0.25));
    assert_eq!(wait("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT", ""), Some(3600.0));
    assert_eq!(wait("retry-after", "1e999", ""), Some(3600.0));
    assert_eq!(wait("retry-after", "-1", ""), None);
    assert_eq!(wait("retry-after", "NaN", r#"{"retryDelay": "27s"}"#), Some(27.0));
    assert_eq!(wait("server", "any", r#"{"X-RateLimit-Reset":"4102444800000"}"#), Some(3600.0));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_quoted_question_and_a_key_never_reach_the_reason(
        words in prop::collection::vec("Q[a-zé0-9]{0,6}[ \n,'\"]{1,2}", 1..12),
        noise in "[^Q]{0,20}",
    ) {
        let question = words.concat();
        for quotation in [question.clone(), json!(question).to_string(), format!("{question:?}")] {
            let body = json!({"error": {"message": format!("{noise} {quotation} {KEY}{noise}")}}).to_string();
            let reason = failure(400, &body, &question).reason;
            prop_assert!(!reason.contains('Q') && !reason.contains(KEY), "{reason}");
        }
    }
}
