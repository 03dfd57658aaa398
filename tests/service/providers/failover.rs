//! Retrying, moving on, waiting, cooling down and hedging.

use std::{
    future::ready,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use axum::response::IntoResponse;

use super::{always, chain, health, outage, throttled};
use crate::support::*;

/// Throttles its first request for `millis`, and answers the others.
async fn throttled_once(millis: u64) -> Mock {
    let asked = AtomicUsize::new(0);
    Mock::start(move |_| {
        ready(if asked.fetch_add(1, Relaxed) == 0 { throttled(millis) } else { says("Back.").into_response() })
    })
    .await
}

#[tokio::test]
async fn text_from_a_stream_that_fails_half_way_is_taken_back() {
    let gate = Gate::default();
    let first = Provider::scripted([says("Half an ").then_waits(&gate).cut_off()]).await;
    let second = always(says("A whole answer.")).await;
    let errand = chain(&first, &second).await.start().await;

    let mut events = errand.stream("Hello").await;
    events.until_text("Half an").await;
    gate.open();
    let run = events.finish().await;

    assert_eq!(json!([run["answer"], run["provider"]]), json!(["A whole answer.", "openai"]));
    assert!(events.kinds().contains(&"answer_reset"));
    let failures: Vec<_> = events.seen.iter().filter(|event| event["type"] == "provider_failed").collect();
    assert_eq!(failures, [&json!({"type": "provider_failed", "provider": "groq", "kind": "bad_reply"})]);
}

#[tokio::test]
async fn a_stream_without_its_end_is_no_answer_and_its_calls_do_not_run() {
    let model = always(says("Let me see. ").then_calls([("clock", json!({}))]).cut_off()).await;
    let errand = Errand::with(&model).await;

    let run = errand.stream("Hello").await.finish().await;

    assert_eq!(json!([run["status"], run["answer"], run["tool_calls"]]), json!(["failed", null, []]));
    assert_eq!(run["error"]["attempts"], json!([{"provider": "openai", "kind": "bad_reply"}]));
}

#[tokio::test]
async fn a_dead_provider_is_soon_left_alone() {
    let cases = [
        (Script::error(500, "Oops"), "server_error", 6),
        (Script::error(401, "Who?"), "auth", 1),
        (Script::error(429, "insufficient_quota"), "quota", 1),
        (Script::error(404, "No such model"), "model_not_found", 1),
    ];
    for (failure, cause, requests_until_cooldown) in cases {
        let (first, second) = (always(failure).await, always(says("Fine.")).await);
        let errand = chain(&first, &second).await.start().await;
        for run in 1..=40 {
            assert_eq!(errand.call("Hello").await["provider"], "openai");
            assert!(run != 3 || first.seen().len() == requests_until_cooldown, "{cause}");
        }
        assert!(first.seen().len() <= 10, "{cause}");
        assert_eq!(health(&errand, "status").await, json!(["benched", "healthy"]));
        assert_eq!(health(&errand, "cause").await, json!([cause, null]));
    }
}

#[tokio::test]
async fn a_provider_gets_its_place_back_when_it_recovers() {
    let (first, second) = (throttled_once(200).await, always(says("Fine.")).await);
    let errand = chain(&first, &second).await.start().await;

    assert_eq!(errand.call("Hello").await["provider"], "openai");
    eventually("it is probed", async || (errand.call("Hello").await["provider"] == "groq").then_some(())).await;

    assert_eq!(health(&errand, "status").await, json!(["healthy", "healthy"]));
}

#[tokio::test]
async fn when_all_are_cooling_down_they_are_tried_anyway() {
    let first = always(Script::error(402, "No credit")).await;
    let second = Provider::scripted([Script::error(401, "Who?"), says("Fixed.")]).await;
    let errand = chain(&first, &second).await.start().await;

    let problem = outage(&errand, "Hello").await;
    assert_eq!(
        problem["attempts"],
        json!([{"provider": "groq", "kind": "quota"}, {"provider": "openai", "kind": "auth"}])
    );
    assert!(problem["detail"].as_str().unwrap().contains("openai refused the key; check OPENAI_API_KEY"));

    assert_eq!(errand.call("Hello").await["answer"], "Fixed.");
}

#[tokio::test]
async fn what_one_caller_asks_for_starts_no_cooldown() {
    let first = Provider::answering(|asked| match asked.contents("user")[0] {
        _ if asked.0["model"] != "scripted" => Script::error(404, "No such model"),
        "odd" => Script::error(400, "I do not like it"),
        "hush" => says(""),
        _ => says("Fine."),
    });
    let (first, second) = (first.await, always(says("Fine.")).await);
    let errand = chain(&first, &second).await.start().await;

    for request in [json!("odd"), json!("hush"), json!({"user_input": "Hello", "model": "groq/made/up"})] {
        for _ in 0..4 {
            assert_eq!(errand.call(request.clone()).await["provider"], "openai");
        }
        assert_eq!(errand.call("Hello").await["provider"], "groq");
    }
}

#[tokio::test]
async fn a_passing_error_is_retried_in_place() {
    let first = Provider::scripted([Script::error(503, "Busy"), says("Fine.")]).await;
    let second = always(says("Unused.")).await;
    let errand = chain(&first, &second).await.start().await;

    let mut events = errand.stream("Hello").await;

    assert_eq!(events.finish().await["provider"], "groq");
    assert_eq!(events.kinds(), ["run_started", "token", "run_finished"]);
}

#[tokio::test]
async fn the_last_provider_is_asked_again_after_an_empty_reply() {
    let model = Provider::scripted([says(""), says("Hello.")]).await;

    let run = Errand::with(&model).await.call("Hello").await;

    assert_eq!(
        json!([run["answer"], run["usage"]["model_calls"], run["usage"]["input_tokens"]]),
        json!(["Hello.", 2, 200])
    );
    assert_eq!(model.asked()[1].contents("user").len(), 2);
}

#[tokio::test]
async fn a_throttled_provider_is_waited_for_only_if_it_is_back_before_the_deadline() {
    let (slow, quick) = (throttled_once(3_000_000).await, throttled_once(300).await);
    let errand = chain(&slow, &quick).await.start().await;
    assert_eq!(errand.call("Hello").await["provider"], "openai");
    assert_eq!((slow.seen().len(), quick.seen().len()), (1, 2));

    let slow = throttled_once(3_000_000).await;
    let errand = Setup::bare().await.provider("GROQ", &slow).start().await;
    assert_eq!(outage(&errand, "Hello").await["attempts"], json!([{"provider": "groq", "kind": "rate_limit"}]));
}

#[tokio::test]
async fn a_refusal_is_not_taken_to_the_next_provider() {
    let refusals = [says("").delta(json!({"refusal": "I won't."})), Script::error(403, "Your input was flagged")];
    let (first, second) = (Provider::scripted(refusals).await, always(says("Sure.")).await);
    let errand = chain(&first, &second).await.start().await;

    for answer in ["I won't.", "The model's provider declined this request."] {
        let run = errand.stream("Do wrong").await.finish().await;
        assert_eq!(json!([run["stop_reason"], run["answer"]]), json!(["refusal", answer]));
    }
    assert_eq!(second.seen().len(), 0);
}

#[tokio::test]
async fn keep_alives_do_not_hold_off_the_timeouts() {
    let word = "data: {\"choices\":[{\"delta\":{\"content\":\"So \"}}]}\n\n";
    for (start, timeout) in [("", "LLM_FIRST_TOKEN_TIMEOUT_SECS"), (word, "LLM_IDLE_TIMEOUT_SECS")] {
        let keep_alives = [": processing\n\n", "data: {\"choices\":[{\"delta\":{}}]}\n\n"].repeat(2000);
        let stalling = Script::raw(200, "text/event-stream", [start].into_iter().chain(keep_alives));
        let (first, second) = (always(stalling.paced(Duration::from_millis(20))).await, always(says("Fine.")).await);
        let setup = chain(&first, &second)
            .await
            .config("[providers.openai]\nfirst_token_timeout_secs = 60\nidle_timeout_secs = 60");
        let setup = setup.env("LLM_FIRST_TOKEN_TIMEOUT_SECS", 600).env("LLM_IDLE_TIMEOUT_SECS", 600);
        let errand = setup.env(timeout, 0.3).start().await;

        let mut events = errand.stream("Hello").await;

        assert_eq!(events.until("provider_failed").await["kind"], "timeout");
        assert_eq!(events.finish().await["answer"], "Fine.");
        assert_eq!(first.seen().len(), 1, "a silent provider is not retried");
    }
}

#[tokio::test]
async fn a_reply_that_keeps_coming_outlasts_both_timeouts() {
    let answer = "on ".repeat(60) + "end";
    let model = always(says(&answer).paced(Duration::from_millis(20))).await;
    let setup = Setup::new(&model).await.env("LLM_FIRST_TOKEN_TIMEOUT_SECS", 1).env("LLM_IDLE_TIMEOUT_SECS", 1);

    assert_eq!(setup.start().await.call("Hello").await["answer"], answer);
}

#[tokio::test]
async fn a_hedge_wins_over_a_silent_provider_and_hangs_up_on_it() {
    let (silence, ending) = (Gate::default(), Gate::default());
    let first = always(says("Late.").after(&silence)).await;
    let second = always(says("Quick ").after(&ending).then_says("answer.")).await;
    let errand = chain(&first, &second).await.env("LLM_HEDGE_AFTER_MS", 50).start().await;

    let mut events = errand.stream("Hello").await;
    silence.until_holding(1).await;
    ending.open();

    assert_eq!(events.finish().await["answer"], "Quick answer.");
    assert_eq!(events.kinds(), ["run_started", "token", "run_finished"]);
    silence.until_holding(0).await;
}

#[tokio::test]
async fn the_loser_of_a_hedge_is_asked_again_if_the_winner_fails() {
    let (silence, cut) = (Gate::default(), Gate::default());
    let first = Provider::scripted([says("Late.").after(&silence), says("After all.")]).await;
    let second = always(says("Half ").then_waits(&cut).cut_off()).await;
    let errand = chain(&first, &second).await.env("LLM_HEDGE_AFTER_MS", 200).start().await;

    let mut events = errand.stream("Hello").await;
    events.until_text("Half").await;
    cut.open();

    assert_eq!(events.finish().await["answer"], "After all.");
}
