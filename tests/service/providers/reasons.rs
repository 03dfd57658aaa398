//! A provider's own reason for a refusal reaches the operator, and nobody else.

use ::errand::llm::{Model, Prompt};
use jsonwebtoken::{EncodingKey, Header, encode, get_current_timestamp};

use super::{always, chain, health, hello, library_chain, outage};
use crate::support::{callers::ALICE_KEY, *};

const REASON: &str = "Unknown region for this project";

#[tokio::test]
async fn the_reason_is_in_the_log_the_health_and_the_doctors_report() {
    for (reason, kind, status) in
        [(REASON, "bad_request", "failing"), ("Your credit balance is too low", "quota", "benched")]
    {
        let model = always(Script::error(400, reason)).await;
        let errand = Errand::with(&model).await;

        outage(&errand, "Hello").await;

        let failure = &health(&errand, "last_failure").await[0];
        assert_eq!(json!([failure["kind"], failure["reason"]]), json!([kind, reason]));
        failure["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert_eq!(health(&errand, "status").await, json!([status]));
        eventually("it is logged", async || {
            errand.log().lines().find(|it| it.contains("WARN") && it.contains(reason)).map(drop)
        })
        .await;
        assert!(errand.setup.run(&["doctor"], "").await.stdout.contains(reason));
    }
}

#[tokio::test]
async fn a_failed_calls_error_has_the_reason_only_if_the_prompt_allows_it() {
    let model = always(Script::error(400, REASON)).await;
    for shows_reasons in [false, true] {
        let error = library_chain(&model).complete(&Prompt { shows_reasons, ..hello() }, &()).await.unwrap_err();
        assert_eq!(error.detail.contains(REASON), shows_reasons, "{}", error.detail);
    }
}

#[tokio::test]
async fn a_jwt_caller_gets_only_the_kind() {
    let (model, secret) = (always(Script::error(400, REASON)).await, "a-secret-of-at-least-thirty-two-bytes");
    let setup = Setup::new(&model).await.with_keys().env("ERRAND_JWT_SECRET", secret);
    let errand = setup.env("ERRAND_JWT_ISSUER", "shop").env("ERRAND_JWT_AUDIENCE", "errand").start().await;
    let claims = json!({"iss": "shop", "aud": "errand", "sub": "ann", "exp": get_current_timestamp() + 600});
    let token = encode(&Header::default(), &claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap()).unwrap();
    let ann = errand.bearing(&token);

    let mut events = ann.stream("Hello").await;
    let run = events.finish().await;
    let providers = ann.get("/api/providers").await.expect(200);

    assert_eq!(run["error"]["attempts"][0]["kind"], "bad_request");
    assert_eq!(providers["items"][0]["last_failure"], json!({"kind": "bad_request"}));
    assert!(!format!("{run} {providers} {:?}", events.seen).contains("region"));
    let providers = errand.bearing(ALICE_KEY).get("/api/providers").await.expect(200);
    assert_eq!(providers["items"][0]["last_failure"]["reason"], REASON);
}

#[tokio::test]
async fn no_key_or_prompt_reaches_a_reply_an_event_or_the_log() {
    let leaky = "Bad key secret-key-of-GROQ of org-secret-account for 'Open the secret-door'";
    let in_stream = format!("data: {}\n\n", json!({"error": {"message": leaky}}));
    let first = always(Script::error(401, "Bad key secret-key-of-GROQ")).await;
    let second = always(Script::raw(200, "text/event-stream", [in_stream])).await;
    // Bound but not listening, so that connections are refused.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://me:secret-password@{}/secret-path?key=secret-query", closed.local_addr().unwrap());
    let setup = chain(&first, &second).await.env("GEMINI_API_BASE_URL", url).env("RUST_LOG", "trace");
    let errand = setup.start().await;

    let problem = outage(&errand, "Open the secret-door for me").await;
    let doctor = errand.setup.run(&["doctor"], "").await;

    assert_eq!(column(&problem["attempts"], "kind"), json!(["auth", "unreachable", "server_error"]));
    let reasons = column(&health(&errand, "last_failure").await, "reason");
    assert!(reasons[1].as_str().unwrap().contains("refused"), "{reasons}");
    assert_eq!(reasons[2], "Bad key […] of […] for '[…]'");
    let everything = format!("{problem} {reasons} {doctor:?} {}", errand.log());
    assert_eq!(everything.lines().find(|line| line.contains("secret-")), None);
}

#[tokio::test]
async fn an_error_that_quotes_the_request_is_not_taken_for_what_it_quotes() {
    let first = Provider::answering(|asked| match asked.last_user() {
        "Hello" => Script::error(400, "Cannot use the function moderation_queue"),
        question => Script::error(400, &format!("Cannot process {question}")),
    });
    let (first, second) = (first.await, always(says("Fine.")).await);
    let tool = format!("[tools.moderation_queue]\ndescription = 'Lists posts.'\nurl = '{}'", second.url);
    let errand = chain(&first, &second).await.config(&tool).start().await;

    for question in ["Hello", "My post was flagged by moderation", "It says incorrect API key", "insufficient_quota"] {
        assert_eq!(errand.call(question).await["answer"], "Fine.");
        assert_eq!(health(&errand, "cause").await, json!(["bad_request", null]));
    }
}

#[tokio::test]
async fn wording_that_the_prompt_shares_gives_the_kind_and_starts_no_cooldown() {
    let model = always(Script::error(400, "Your credit balance is too low")).await;
    let errand = Errand::with(&model).await;

    for _ in 0..3 {
        assert_eq!(
            outage(&errand, "Why is it that my credit balance is too low?").await["attempts"][0]["kind"],
            "quota"
        );
    }

    assert_eq!(health(&errand, "status").await, json!(["failing"]));
}
