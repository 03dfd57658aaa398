//! The AI SDK's UI message stream. tests/clients runs the real client against it.

use axum::http::Method;

use crate::support::{protocols::*, *};

const CHAT: &str = "/api/ai-sdk";
const VERSION: &str = "x-ai-sdk-version";

fn said(role: &str, text: &str) -> Value {
    json!({"id": "m", "role": role, "parts": [{"type": "text", "text": text}]})
}

async fn send(app: &Client, messages: Value) -> Frames {
    Frames::post(app, CHAT, json!({"id": "chat", "messages": messages, "trigger": "submit-message"})).await
}

fn answering(request: &Value, approved: bool) -> Value {
    let approval = json!({"id": request["approvalId"], "approved": approved});
    let part = json!({"type": "dynamic-tool", "state": "approval-responded", "input": {"order": "edited"}, "approval": approval});
    json!([{"role": "assistant", "parts": [part]}])
}

#[tokio::test]
async fn an_edited_history_replaces_the_stored_one_as_context() {
    let model = Provider::answering(|_| says("Noted.")).await;
    let app = Errand::with(&model).await;
    send(&app, json!([said("user", "I am Ann")])).await.finish().await;
    send(&app, json!([said("user", "I am Bo"), said("assistant", "Hi."), said("user", "Who?")])).await.finish().await;

    assert_eq!(model.asked()[1].contents("user"), ["I am Bo", "Who?"]);
    assert_eq!(app.messages("chat").await.len(), 4);
}

#[tokio::test]
async fn a_run_outlives_its_connection_and_is_replayed_from_the_start() {
    let gate = Gate::default();
    let model =
        Provider::scripted([calls_all(calculates("6*7")), says("It is ").then_waits(&gate).then_says("42.")]).await;
    let app = Errand::with(&model).await;
    let resume = || app.request(Method::GET, "/api/ai-sdk/chat/stream");
    assert_eq!(Reply::of(resume()).await.status, 204);
    send(&app, json!([said("user", "Go")])).await.until("text-delta").await;

    let frames = Frames::open(resume()).await;
    gate.open();
    let frames = frames.finish().await;
    assert_eq!((frames.joined("/output"), frames.joined("/delta")), ("42".into(), "It is 42.".into()));
    assert_eq!(Reply::of(resume()).await.status, 204);
}

#[tokio::test]
async fn approvals_may_be_answered_one_at_a_time_and_run_the_stored_call_once() {
    let model = Provider::scripted([calls_all([refund_of("a"), refund_of("b")]), says("One refunded.")]).await;
    let (setup, shop) = with_shop(&model).await;
    let app = setup.start().await;
    let asked = send(&app, json!([said("user", "Refund both")])).await.finish().await;
    let [first, _] = asked.of_type("tool-approval-request")[..] else { panic!("{:?}", asked.seen) };

    let elsewhere = json!({"id": "other", "messages": answering(first, true)});
    app.post(CHAT, elsewhere).await.problem(404, "approval_not_found");
    assert_eq!(orders(&shop), json!([]));

    let app = app.crash_and_restart().await;
    let halfway = send(&app, answering(first, true)).await.finish().await;
    let [second] = halfway.of_type("tool-approval-request")[..] else { panic!("{:?}", halfway.seen) };
    assert_eq!((halfway.joined("/output"), halfway.of_type("tool-input-available").len()), ("refunded".into(), 0));
    for approved in [false, true] {
        let rest = send(&app, answering(second, approved)).await.finish().await;
        assert_eq!((rest.joined("/output"), rest.of_type("tool-output-denied").len()), (String::new(), 1));
        assert_eq!(rest.joined("/delta"), "One refunded.");
    }
    assert_eq!(orders(&shop), json!(["a"]));
}

#[tokio::test]
async fn a_cancel_aborts_and_a_stopping_service_is_an_error() {
    let model = Provider::answering(|_| says("Half ").then_waits(&Gate::default())).await;
    let app = Setup::new(&model).await.env("ERRAND_SHUTDOWN_SECS", 0).start().await;
    for ending in ["abort", "error"] {
        let mut frames = send(&app, json!([said("user", "Go")])).await;
        frames.until("Half").await;
        match ending {
            "abort" => drop(app.post(&format!("{}/cancel", client::run_path(&frames.run)), json!({})).await),
            _ => app.signal(libc::SIGTERM),
        }
        let frames = frames.finish().await;
        assert_eq!((frames.of_type(ending).len(), frames.of_type("finish").len()), (1, 0));
    }
}

#[tokio::test]
async fn only_a_client_that_says_it_is_version_7_is_sent_reset_step() {
    for (version, resets, errors, text) in
        [(None, 0, 1, "Half"), (Some("5"), 0, 1, "Half"), (Some("7.1.21"), 1, 0, "HalfWhole.")]
    {
        let gate = Gate::default();
        let first = Provider::scripted([says("Half").then_waits(&gate).cut_off()]).await;
        let second = Provider::scripted([says("Whole.")]).await;
        let app = Setup::new(&second).await.provider("GROQ", &first).start().await;
        let client = version.map_or(app.clone(), |version| app.with_header(VERSION, version));
        let mut frames = send(&client, json!([said("user", "Go")])).await;
        frames.until("Half").await;
        gate.open();

        let frames = frames.finish().await;
        assert_eq!((frames.of_type("reset-step").len(), frames.of_type("error").len()), (resets, errors));
        assert_eq!(frames.joined("/delta"), text);
    }
}

#[tokio::test]
async fn an_answer_under_review_is_held_from_a_client_that_cannot_take_it_back() {
    let model = revising_once().await;
    let app = Setup::new(&model).await.env("AGENT_REFLECTION", "always").start().await;
    let frames = send(&app, json!([said("user", "Go")])).await.finish().await;
    assert_eq!((frames.joined("/delta"), frames.joined("/finishReason")), ("It is 42.".into(), "stop".into()));
}

#[tokio::test]
async fn version_5_is_offered_no_tool_that_needs_approval() {
    let model = Provider::answering(|_| says("Hello.")).await;
    let app = with_shop(&model).await.0.start().await;
    for version in ["5", "6"] {
        send(&app.with_header(VERSION, version), json!([said("user", "Go")])).await.finish().await;
    }
    assert_eq!(model.asked().iter().map(|asked| asked.tools().contains(&"refund")).collect::<Vec<_>>(), [false, true]);
    app.with_header(VERSION, "new").post(CHAT, json!({"messages": []})).await.problem(422, "invalid_field");
}
