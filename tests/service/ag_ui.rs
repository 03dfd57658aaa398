//! AG-UI. tests/clients runs the real client against it.

use crate::support::{protocols::*, *};

const RUN: &str = "/api/ag-ui";

fn input(text: &str, resume: Value) -> Value {
    let messages = json!([{"id": "m", "role": "user", "content": text}]);
    json!({"threadId": "thread", "runId": "r1", "messages": messages, "tools": [], "state": {}, "resume": resume})
}

async fn interrupted(app: &Client) -> Value {
    let frames = Frames::post(app, RUN, input("Refund it", json!([]))).await.finish().await;
    frames.seen.last().unwrap()["outcome"]["interrupts"][0]["id"].clone()
}

#[tokio::test]
async fn the_thread_is_a_conversation_and_context_reaches_the_model() {
    let model = Provider::scripted([says("Hello.")]).await;
    let app = Setup::new(&model).await.config("[agents.tutor]\ninstructions = 'Teach.'").start().await;
    let mut body = input("Hi", Value::Null);
    body["context"] = json!([{"description": "Open page", "value": "Fractions"}]);
    body["forwardedProps"] = json!({"agent": "tutor"});
    let frames = Frames::post(&app, RUN, body).await.finish().await;

    let finished = json!({"type": "RUN_FINISHED", "threadId": "thread", "runId": "r1", "outcome": {"type": "success"}});
    assert_eq!((&frames.seen[0]["type"], frames.seen.last()), (&json!("RUN_STARTED"), Some(&finished)));
    assert!(model.asked()[0].mentions("Open page: Fractions") && model.asked()[0].mentions("Teach."));
    assert_eq!(app.messages("thread").await[1].1, "Hello.");
}

#[tokio::test]
async fn only_a_plain_yes_approves() {
    let model = Provider::scripted([shop::refunds("a"), says("Done.")]).await;
    let (setup, shop) = with_shop(&model).await;
    let app = setup.start().await;
    let id = interrupted(&app).await;
    let resolving =
        |payload| input("Refund it", json!([{"interruptId": id, "status": "resolved", "payload": payload}]));

    for unclear in [json!(null), json!({"approved": "no"}), json!({"approved": true, "editedArgs": {"order": "b"}})] {
        app.post(RUN, resolving(unclear)).await.problem(422, "invalid_field");
    }
    assert_eq!(orders(&shop), json!([]));
    let frames = Frames::post(&app, RUN, resolving(json!({"approved": true}))).await.finish().await;
    assert_eq!((frames.joined("/delta"), orders(&shop)), ("Done.".into(), json!(["a"])));
}

#[tokio::test]
async fn a_new_message_that_cancels_an_interrupt_is_answered() {
    let model = Provider::scripted([shop::refunds("a"), says("Not refunded."), says("Hello.")]).await;
    let (setup, shop) = with_shop(&model).await;
    let app = setup.start().await;
    let resume = json!([{"interruptId": interrupted(&app).await, "status": "cancelled"}]);

    let frames = Frames::post(&app, RUN, input("Just say hello", resume)).await.finish().await;
    assert_eq!((frames.joined("/delta"), orders(&shop)), ("Hello.".into(), json!([])));
}

#[tokio::test]
async fn a_service_that_stops_ends_the_run_in_an_error() {
    let model = Provider::scripted([says("Half ").then_waits(&Gate::default())]).await;
    let app = Setup::new(&model).await.env("ERRAND_SHUTDOWN_SECS", 0).start().await;
    let mut frames = Frames::post(&app, RUN, input("Go", Value::Null)).await;
    frames.until("Half").await;
    app.signal(libc::SIGTERM);
    assert_eq!(frames.finish().await.seen.last().unwrap()["type"], "RUN_ERROR");
}
