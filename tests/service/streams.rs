//! Events: their order and framing, and resuming them anywhere.

use std::time::Duration;

use axum::http::Method;

use crate::support::{client::run_path, *};

const STREAM: &str = "/api/agent/stream_agent?user_input=Hi";

#[tokio::test]
async fn tokens_arrive_while_the_model_is_still_writing_and_keep_their_whitespace() {
    let (gate, rest) = (Gate::default(), "\n\n| a |  b |\n    data: x\r\nend \n");
    let model = Provider::scripted([says("  # Title").then_waits(&gate).then_says(rest)]).await;
    let app = Errand::with(&model).await;
    let mut events = Events::open(app.request(Method::GET, "/api/llm/stream_llm?user_input=Hi")).await;

    events.until_text("  # Title").await;
    gate.open();
    assert_eq!(events.finish().await["answer"], format!("  # Title{rest}"));
    assert_eq!(events.kinds(), ["run_started", "token", "run_finished"]);
}

#[tokio::test]
async fn a_character_split_across_the_providers_chunks_arrives_whole() {
    let body = "data:{\"choices\":[{\"delta\":{\"content\":\"né 語 🦀\"},\"finish_reason\":\"stop\"}]}\n\n";
    let bytewise = Script::raw(200, "text/event-stream", body.as_bytes().chunks(1)).paced(Duration::from_millis(1));
    let model = Provider::scripted([bytewise]).await;
    assert_eq!(Errand::with(&model).await.stream("Hi").await.finish().await["answer"], "né 語 🦀");
}

#[tokio::test]
async fn words_that_lead_up_to_a_call_are_retracted_and_thoughts_come_before_their_answer() {
    let lead_up = says("Let me check.").then_calls([("clock", json!({}))]);
    let model = Provider::scripted([lead_up, says("").delta(json!({"reasoning": "Easy."})).then_says("Noon.")]).await;
    let app = Errand::with(&model).await;
    let mut events = app.stream(json!({"user_input": "Time?", "mode": "react"})).await;

    assert_eq!(events.finish().await["answer"], "Noon.");
    let order =
        ["run_started", "token", "answer_reset", "tool_call", "tool_result", "thought", "token", "run_finished"];
    assert_eq!(events.kinds(), order);
}

#[tokio::test]
async fn a_client_that_keeps_hanging_up_gets_the_stored_answer_from_one_model_call() {
    let answer = (0..120).map(|n| format!("wörd{n}")).collect::<Vec<_>>().join(" ");
    let model = Provider::scripted([says(&answer).paced(Duration::from_millis(10))]).await;
    let setup = Setup::new(&model).await;
    let replicas = [setup.start().await, setup.start().await];

    let mut events = Events::open(replicas[0].request(Method::GET, STREAM)).await;
    events.until("run_started").await;
    for replica in replicas.iter().cycle() {
        events = events.reconnect(replica.request(Method::GET, STREAM)).await;
        events.until("token").await;
        if events.text == answer {
            break;
        }
    }
    assert_eq!(events.finish().await["answer"], answer);
    assert_eq!(model.asked().len(), 1);
}

#[tokio::test]
async fn every_cursor_resumes_to_the_same_answer_after_a_restart_and_the_last_gets_204() {
    let gate = Gate::default();
    let lead_up = says("One moment.").then_waits(&gate).then_calls([("clock", json!({}))]);
    let model = Provider::scripted([lead_up, says("It is noon now.").paced(Duration::from_millis(10))]).await;
    let app = Errand::with(&model).await;
    let mut live = Events::open(app.request(Method::GET, STREAM)).await;
    let mut places = Vec::new();
    while let Some(event) = live.next().await {
        places.push((live.last_id.clone(), live.text.clone()));
        if event["type"] == "token" {
            gate.open();
        }
    }
    let (end, _) = places.pop().unwrap();

    let app = app.crash_and_restart().await;
    for (cursor, text) in places {
        let mut resumed = Events::open(app.request(Method::GET, &format!("{STREAM}&after={cursor}"))).await;
        resumed.text = text;
        resumed.until("run_finished").await;
        assert_eq!(resumed.text, "It is noon now.");
        assert!(!resumed.kinds().contains(&"run_started"));
    }
    for path in [STREAM, "/api/llm/stream_llm", &format!("{}/events", run_path(&live.seen[0]))] {
        assert_eq!(app.with_header("last-event-id", &end).get(path).await.status, 204);
    }
    assert_eq!(app.events(&live.seen[0]).await.finish().await["answer"], "It is noon now.");
    assert_eq!(model.asked().len(), 2);
}

#[tokio::test]
async fn a_cursor_that_makes_no_sense_is_refused_and_starts_nothing() {
    let model = Provider::answering(|_| says("Hi.")).await;
    let app = Errand::with(&model).await;
    let (mut events, other) = (app.stream("Hi").await, app.call("Hi").await);
    events.finish().await;
    let run = events.last_id.split('.').next().unwrap();

    for cursor in ["7", "a.b.c.d", &format!("{run}.99.0.0")] {
        app.with_header("last-event-id", cursor).get(STREAM).await.problem(400, "bad_cursor");
    }
    app.get(&format!("{STREAM}&after=")).await.problem(400, "bad_cursor");
    app.get(&format!("{STREAM}&after={}.1.0.0", "0".repeat(32))).await.problem(404, "run_not_found");
    app.get(&format!("{}/events?after={}", run_path(&other), events.last_id)).await.problem(400, "bad_cursor");
    assert_eq!(model.asked().len(), 2);
}

#[tokio::test]
async fn another_replica_streams_live_tokens_and_their_retraction() {
    let (first, second) = (Gate::default(), Gate::default());
    let lead_up = says("Let me see").then_waits(&first).then_calls([("clock", json!({}))]);
    let model = Provider::scripted([lead_up, says("It is ").then_waits(&second).then_says("noon.")]).await;
    let setup = Setup::new(&model).await;
    let (driver, other) = (setup.start().await, setup.start().await);

    let mut events = other.events(&driver.start("Time?").await).await;
    events.until_text("Let me see").await;
    first.open();
    events.until_text("It is").await;
    second.open();
    assert_eq!(events.finish().await["answer"], "It is noon.");
}

#[tokio::test]
async fn a_reader_that_reads_nothing_neither_holds_up_the_run_nor_misses_anything() {
    let piece = json!({"content": "x".repeat(50_000)});
    let model = Provider::scripted([(0..20).fold(says(""), |script, _| script.delta(piece.clone()))]).await;
    let app = Errand::with(&model).await;
    let mut events = app.stream("Much, please").await;

    app.until(&events.until("run_started").await, "completed").await;
    events.finish().await;
    assert_eq!(events.text.len(), 1_000_000);
}

#[tokio::test]
async fn a_quiet_stream_gets_its_start_at_once_and_then_heartbeats() {
    let gate = Gate::default();
    let model = Provider::scripted([says("At last.").after(&gate)]).await;
    let app = Setup::new(&model).await.env("ERRAND_HEARTBEAT_SECS", 0.2).start().await;
    let mut events = app.stream("Hi").await;

    assert_eq!(events.next().await.unwrap()["type"], "run_started");
    assert_eq!((events.next().await, events.comments), (Some(Value::Null), 1));
    gate.open();
    assert_eq!(events.finish().await["answer"], "At last.");
}
