//! One run at a time in a conversation, and cancelling runs.

use futures_util::future::join_all;

use crate::support::{
    client::run_path,
    shop::{Shop, refunds},
    *,
};

fn message(text: &str) -> Value {
    json!({"user_input": text, "conversation_id": "c"})
}

async fn cancel(app: &Errand, run: &Value) -> Value {
    app.post(&format!("{}/cancel", run_path(run)), json!({})).await.expect(200)
}

#[tokio::test]
async fn twenty_messages_at_once_give_twenty_whole_turns_that_each_saw_the_ones_before() {
    let model = Provider::answering(|asked| {
        says(&format!("{} after {}", asked.last_user(), asked.contents("assistant").len()))
    })
    .await;
    let setup = Setup::new(&model).await.env("CONVERSATION_MEMORY_THRESHOLD", 100);
    let (first, second) = tokio::join!(setup.start(), setup.start());

    join_all([&first, &second].iter().cycle().zip(0..20).map(|(app, n)| app.call(message(&format!("m{n}"))))).await;
    let messages = first.crash_and_restart().await.messages("c").await;
    assert_eq!(messages.len(), 40);
    for (turn, pair) in messages.chunks(2).enumerate() {
        assert_eq!((&*pair[0].0, &*pair[1].0), ("user", "assistant"));
        assert_eq!(pair[1].1, format!("{} after {turn}", pair[0].1));
    }
}

#[tokio::test]
async fn queued_messages_run_in_order_of_arrival_and_one_can_be_cancelled_in_the_queue() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Provider::answering(move |asked| says(&asked.last_user().to_uppercase()).after(&held)).await;
    let app = Errand::with(&model).await;
    let mut runs = Vec::new();
    for text in ["a", "b", "c", "d"] {
        runs.push(app.start(message(text)).await);
    }

    assert_eq!(cancel(&app, &runs[2]).await["status"], "cancelled");
    assert_eq!(app.messages("c").await.len(), 1, "a queued message has no index yet");
    gate.open();
    app.until(&runs[3], "completed").await;
    assert_eq!(app.messages("c").await.into_iter().map(|(_, text)| text).collect::<String>(), "aAbBdD");
}

#[tokio::test]
async fn many_runs_in_two_processes_never_find_the_database_locked() {
    let model = Provider::answering(|asked| match asked.tool_results().pop() {
        Some(result) => says(result),
        None => calls("calculator", json!({"expression": asked.last_user()})),
    })
    .await;
    let setup = Setup::new(&model).await;
    let replicas = [setup.start().await, setup.start().await];

    let runs = join_all(replicas.iter().cycle().zip(0..200).map(|(app, n)| app.call(format!("{n} * 2")))).await;
    assert!(runs.iter().zip(0..).all(|(run, n)| run["answer"] == json!((n * 2).to_string())));
    assert!(replicas.iter().all(|app| !app.log().contains("WARN") && !app.log().contains("ERROR")));
}

#[tokio::test]
async fn a_run_outlives_its_connection_but_a_cancel_from_another_replica_ends_the_provider_call() {
    let never = Gate::default();
    let model = Provider::scripted([says("Once upon").then_waits(&never), says("Hello.")]).await;
    let setup = Setup::new(&model).await;
    let (driver, other) = (setup.start().await, setup.start().await);
    let mut events = driver.stream(message("A story")).await;
    events.until_text("Once upon").await;
    let started = events.seen.remove(0);
    drop(events);

    let mut events = other.events(&started).await;
    events.until_text("Once upon").await;
    cancel(&other, &started).await;
    never.until_holding(0).await;
    let run = events.finish().await;
    assert_eq!(json!([run["status"], run["answer"], run["partial"]]), json!(["cancelled", "Once upon", true]));
    assert_eq!(cancel(&driver, &run).await["status"], "cancelled");

    other.call(message("Hi")).await;
    let stored = other.get("/api/conversations/c/messages").await.expect(200);
    assert_eq!(column(&stored["items"], "partial"), json!([false, true, false, false]));
}

#[tokio::test]
async fn cancelling_during_a_call_or_an_approval_leaves_the_conversation_usable() {
    for (extra, status) in [("", "running"), ("approval = true", "awaiting_approval")] {
        let (shop, model) = (Shop::stalling().await, Provider::scripted([refunds("A"), says("Hello.")]).await);
        let app = Setup::new(&model).await.config(&shop.tool(extra)).start().await;
        let run = app.start(message("Refund it")).await;
        shop.gate.until_holding(usize::from(extra.is_empty())).await;
        app.until(&run, status).await;

        cancel(&app, &run).await;
        shop.gate.until_holding(0).await;
        assert_eq!(app.until(&run, "cancelled").await["tool_calls"][0]["status"], "interrupted");
        assert_eq!(app.call(message("Hi")).await["answer"], "Hello.");
        assert!(model.asked()[1].messages().iter().all(|message| message.get("tool_calls").is_none()));
    }
}

#[tokio::test]
async fn nul_in_any_text_loses_nothing_on_either_database() {
    let lead = says("").then_calls([("refund", json!({"order": "a\0b"}))]);
    let (shop, model) = (Shop::open().await, Provider::scripted([lead, says("y\0z")]).await);
    let app = Setup::new(&model).await.config(&shop.tool("")).start().await;
    let run = app.until(&app.start(message("w\0x")).await, "completed").await;

    assert_eq!([&run["tool_calls"][0]["arguments"]["order"], &run["answer"]], ["a\0b", "y\0z"]);
    assert_eq!(
        app.messages("c").await,
        [("user".into(), "w\u{fffd}x".into()), ("assistant".into(), "y\u{fffd}z".into())]
    );
    app.get("/api/conversations/a%00b").await.problem(404, "conversation_not_found");
}
