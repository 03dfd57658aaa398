//! Agents as OpenAI models.

mod front_ends;

use axum::http::Method;

use crate::support::{protocols::*, *};

const CHAT: &str = "/v1/chat/completions";
const CONTENT: &str = "/choices/0/delta/content";
const FINISH: &str = "/choices/0/finish_reason";

fn asking(text: &str) -> Value {
    json!({"model": "default", "messages": [{"role": "user", "content": text}]})
}

fn with(mut body: Value, key: &str, value: Value) -> Value {
    body[key] = value;
    body
}

async fn stream(app: &Client, body: Value) -> Frames {
    Frames::post(app, CHAT, with(body, "stream", json!(true))).await
}

fn content(completion: &Value) -> &Value {
    &completion["choices"][0]["message"]["content"]
}

/// Sends `first`, and the rest of the run once the client has that.
async fn in_two_halves(setup: Setup, gate: &Gate, first: &str) -> (Errand, Frames) {
    let app = setup.start().await;
    let mut frames = stream(&app, asking("Go")).await;
    frames.until(first).await;
    gate.open();
    (app, frames.finish().await)
}

#[tokio::test]
async fn each_agent_is_a_model() {
    let model = Provider::scripted([says("Welcome.")]).await;
    let app = Setup::new(&model).await.config("[agents.tutor]\ninstructions = 'Teach.'").start().await;

    assert_eq!(column(&app.get("/v1/models").await.expect(200)["data"], "id"), json!(["default", "tutor"]));
    assert_eq!(app.get("/v1/models/tutor").await.expect(200)["object"], "model");
    let completion = app.post(CHAT, with(asking("Hi"), "model", json!("tutor"))).await.expect(200);
    assert_eq!(json!([completion["model"], content(&completion)]), json!(["tutor", "Welcome."]));
    assert_eq!(completion["usage"], json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}));
    assert!(model.asked()[0].mentions("Teach."));
}

#[tokio::test]
async fn the_request_is_the_whole_context_and_each_has_its_own_conversation() {
    let model = Provider::answering(|_| says("Yes.")).await;
    let app = Errand::with(&model).await;
    app.post(CHAT, asking("A secret of someone else's")).await.expect(200);
    let messages = json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "One"},
        {"role": "assistant", "content": null, "tool_calls": []},
        {"role": "assistant", "content": "Two"},
        {"role": "user", "content": [{"type": "text", "text": "Three"}]},
    ]);
    app.post(CHAT, json!({"messages": messages, "top_p": 1, "user": "u", "tools": [], "n": null})).await.expect(200);

    let asked = &model.asked()[1];
    assert_eq!((asked.contents("user"), asked.contents("assistant")), (vec!["One", "Three"], vec!["Two"]));
    assert!(asked.contents("system")[0].contains("Be brief.") && !asked.mentions("secret"));
    assert_eq!(column(&app.get("/api/conversations").await.expect(200)["items"], "message_count"), json!([2, 2]));
}

#[tokio::test]
async fn only_the_newest_of_a_long_history_is_kept() {
    let model = Provider::answering(|_| says("Yes.")).await;
    let app = Setup::new(&model).await.env("OPENAI_CONTEXT_TOKENS", 2_000_000).start().await;
    for (count, padding, kept) in [(20_001, 0, 201), (21, 100_000, 4)] {
        let message = |n: usize| {
            let role = ["user", "assistant"][n % 2];
            json!({"role": role, "content": format!("{n} {}", "x".repeat(padding))})
        };
        app.post(CHAT, json!({"messages": (0..count).map(message).collect::<Value>()})).await.expect(200);
        let asked = model.asked().pop().unwrap();
        // The instructions come first, and a history that now starts with the assistant gets a user's message before it.
        assert!(asked.messages().len() <= kept + 2 && asked.mentions(&format!("{} ", count - 3)));
    }
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_in_the_shape_of_openai() {
    let model = Provider::scripted([]).await;
    let app = Errand::with(&model).await;
    for (key, value, status, cause) in [
        ("tool_choice", json!("required"), 422, "`tool_choice`"),
        ("tool_choice", json!({"type": "function", "function": {"name": "mine"}}), 422, "`tool_choice`"),
        ("n", json!(2), 422, "`n`"),
        ("messages", json!([]), 422, "must end with a user message"),
        ("messages", json!([{"role": "user", "content": "a"}, {"role": "user", "content": " "}]), 422, "not blank"),
        ("messages", json!([{"role": "robot", "content": "a"}]), 422, "must end with a user message"),
        ("model", json!("gpt-4o"), 404, "default"),
    ] {
        let error = app.post(CHAT, with(asking("Hi"), key, value)).await.expect(status);
        assert!(error["error"]["message"].as_str().unwrap().contains(cause), "{error}");
    }
    assert_eq!(app.get("/v1/embeddings").await.expect(404)["error"]["code"], "route_not_found");
    let foreign = app.with_header("origin", "https://elsewhere.example").get("/v1/models").await;
    assert_eq!(foreign.headers["content-type"], "application/json");
    assert_eq!(foreign.expect(403)["error"]["type"], "permission_error");
    assert!(model.asked().is_empty());
}

#[tokio::test]
async fn a_lead_up_stays_and_progress_is_reasoning() {
    let model = Provider::scripted([says("Let me see.").then_calls(calculates("6*7")), says("It is 42.")]).await;
    let app = Errand::with(&model).await;
    let frames =
        stream(&app, with(asking("Go"), "stream_options", json!({"include_usage": true}))).await.finish().await;

    assert_eq!((frames.joined(CONTENT), frames.joined(FINISH)), ("Let me see.\n\nIt is 42.".into(), "stop".into()));
    let progress = "Calling calculator {\"expression\":\"6*7\"}\n\ncalculator gave: 42\n\n";
    assert_eq!(frames.joined("/choices/0/delta/reasoning_content"), progress);
    let [.., usage, done] = &frames.seen[..] else { panic!("too few frames") };
    assert_eq!(json!([usage["usage"]["total_tokens"], done]), json!([220, "[DONE]"]));
}

#[tokio::test]
async fn a_lead_up_stays_when_it_comes_at_once_with_the_models_reasoning() {
    let lead_up = says("<think>This needs a sum.</think>Let me see.").then_calls(calculates("6*7"));
    let model = Provider::scripted([lead_up, says("It is 42.")]).await;
    let app = Errand::with(&model).await;
    assert_eq!(stream(&app, asking("Go")).await.finish().await.joined(CONTENT), "Let me see.\n\nIt is 42.");
}

#[tokio::test]
async fn a_failure_after_text_is_an_error_and_stops_the_run() {
    let (gate, never) = (Gate::default(), Gate::default());
    let first = Provider::answering({
        let gate = gate.clone();
        move |_| says("Half an ").then_waits(&gate).cut_off()
    })
    .await;
    let second = Provider::scripted([says("Another answer.").then_waits(&never)]).await;
    let (app, frames) = in_two_halves(Setup::new(&second).await.provider("GROQ", &first), &gate, "Half").await;

    assert!("Half an ".starts_with(&frames.joined(CONTENT)));
    assert_eq!((frames.joined("/error/code"), frames.joined(FINISH)), ("answer_interrupted".into(), "".into()));
    app.until(&frames.run, "cancelled").await;
}

#[tokio::test]
async fn an_answer_under_review_is_held_until_it_stands() {
    let model = revising_once().await;
    let app = Setup::new(&model).await.env("AGENT_REFLECTION", "always").start().await;
    let frames = stream(&app, asking("Go")).await.finish().await;
    assert_eq!((frames.joined(CONTENT), frames.joined(FINISH)), ("It is 42.".into(), "stop".into()));
}

#[tokio::test]
async fn a_response_format_gives_only_the_checked_json() {
    let model = Provider::scripted([
        says("Let me see.").then_calls(calculates("6*7")),
        says("It is 42."),
        says("```json\n{\"n\": 42}\n```"),
    ])
    .await;
    let app = Errand::with(&model).await;
    let format =
        json!({"type": "json_schema", "json_schema": {"name": "n", "schema": {"required": ["n"], "type": "object"}}});
    let frames = stream(&app, with(asking("Go"), "response_format", format)).await.finish().await;
    assert_eq!((frames.joined(CONTENT), frames.joined(FINISH)), (r#"{"n":42}"#.into(), "stop".into()));
}

#[tokio::test]
async fn text_that_the_deadline_cuts_short_ends_in_length() {
    let model = Provider::scripted([says("Slowly now").then_waits(&Gate::default()), says("In short: no.")]).await;
    let app = Setup::new(&model).await.env("AGENT_TIMEOUT_SECS", 2).start().await;
    let frames = stream(&app, asking("Go")).await.finish().await;
    assert_eq!((frames.joined(CONTENT), frames.joined(FINISH)), ("Slowly now".into(), "length".into()));
}

#[tokio::test]
async fn text_that_turns_out_to_be_reasoning_is_a_lead_up() {
    let gate = Gate::default();
    let model = Provider::scripted([says("They greet me.").then_waits(&gate).then_says("\n</think>\nHello.")]).await;
    let (_app, frames) = in_two_halves(Setup::new(&model).await, &gate, "me.").await;
    assert_eq!((frames.joined(CONTENT), frames.joined(FINISH)), ("They greet me.\n\nHello.".into(), "stop".into()));
}

#[tokio::test]
async fn a_service_that_stops_ends_the_stream_in_an_error() {
    let model = Provider::scripted([says("Half ").then_waits(&Gate::default())]).await;
    let app = Setup::new(&model).await.env("ERRAND_SHUTDOWN_SECS", 0).start().await;
    let mut frames = stream(&app, asking("Go")).await;
    frames.until("Half").await;
    app.signal(libc::SIGTERM);
    assert_eq!(frames.finish().await.joined("/error/code"), "run_detached");
}

#[tokio::test]
async fn hanging_up_cancels_the_run() {
    let gate = Gate::default();
    let model = Provider::scripted([says("Never.").after(&gate), says("Never.").after(&gate)]).await;
    let app = Errand::with(&model).await;
    for streamed in [true, false] {
        tokio::select! {
            _ = app.post(CHAT, with(asking("Go"), "stream", json!(streamed))) => panic!("nothing was answered"),
            () = gate.until_holding(1) => gate.until_holding(0).await,
        }
        app.until(&app.get("/api/runs").await.expect(200)["items"][0], "cancelled").await;
    }
}

#[tokio::test]
async fn a_retry_after_a_timeout_does_not_repeat_tools() {
    let gate = Gate::default();
    let script = [calls_all(calculates("1+1")), says("Never.").after(&gate), says("Anew."), says("Other.")];
    let model = Provider::scripted(script).await;
    let app = Errand::with(&model).await;
    let (first, retry) =
        (app.with_header("x-stainless-retry-count", "0"), app.with_header("x-stainless-retry-count", "1"));
    tokio::select! {
        _ = first.post(CHAT, asking("Go")) => panic!("nothing was answered"),
        () = gate.until_holding(1) => {}
    }
    app.until(&app.get("/api/runs").await.expect(200)["items"][0], "cancelled").await;

    let refused = retry.post(CHAT, asking("Go")).await;
    assert_eq!(refused.headers["x-should-retry"], "false");
    assert_eq!(refused.expect(409)["error"]["code"], "already_attempted");
    assert_eq!(content(&first.post(CHAT, asking("Go")).await.expect(200)), "Anew.");
    assert_eq!(content(&retry.post(CHAT, asking("Something else")).await.expect(200)), "Other.");
}

#[tokio::test]
async fn a_retry_after_a_crash_follows_the_first_run() {
    let gate = Gate::default();
    let model =
        Provider::scripted([calls_all(calculates("1+1")), says("").after(&gate), says("Two.").after(&gate)]).await;
    let app = Setup::new(&model).await.env("ERRAND_LEASE_SECS", 1).start().await;
    let attempt = |app: &Client, number| {
        let request = app.request(Method::POST, CHAT).header("x-stainless-retry-count", number);
        Frames::open(request.json(&with(asking("Go"), "stream", json!(true))))
    };
    let lost = attempt(&app, "0").await;
    gate.until_holding(1).await;
    let app = app.crash_and_restart().await;
    let retried = attempt(&app, "1").await;
    gate.open();
    assert_eq!(retried.run, lost.run);
    assert_eq!(retried.finish().await.joined(CONTENT), "Two.");
}
