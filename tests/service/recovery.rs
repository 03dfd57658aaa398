//! Processes that die, freeze or are replaced, and a database that fails.

use std::time::Duration;

use futures_util::future::join_all;

use crate::support::{
    client::run_path,
    shop::{Shop, refunds},
    *,
};

async fn short_lease(model: &Provider) -> Setup {
    Setup::new(model).await.env("ERRAND_LEASE_SECS", 1)
}

#[tokio::test]
async fn a_killed_run_is_finished_by_another_replica_and_its_reader_starts_over() {
    let never = Gate::default();
    let model = Provider::scripted([refunds("A"), says("It went").then_waits(&never), says("Refunded.")]).await;
    let shop = Shop::open().await;
    let setup = short_lease(&model).await.config(&shop.tool(""));
    let (mut first, second) = (setup.start().await, setup.start().await);
    let mut events = first.stream("Refund it").await;
    events.until_text("It went").await;

    first.kill().await;
    let path = format!("{}/events", run_path(&events.seen[0]));
    let mut events = events.reconnect(second.request(axum::http::Method::GET, &path)).await;
    assert_eq!(events.finish().await["answer"], "Refunded.");
    assert_eq!((model.asked()[2].tool_results(), shop.seen().len()), (vec!["refunded"], 1));
}

#[tokio::test]
async fn an_unfinished_call_is_repeated_with_the_same_key_only_if_it_is_idempotent() {
    for (extra, status, requests) in [("idempotent = true", "ok", 2), ("", "interrupted", 1)] {
        let (shop, model) = (Shop::stalling().await, Provider::scripted([refunds("A"), says("So.")]).await);
        let mut app = short_lease(&model).await.config(&shop.tool(extra)).start().await;
        let run = app.start("Refund it").await;
        shop.until_seen(1).await;
        app.kill().await;
        shop.gate.open();

        let app = app.setup.start().await;
        assert_eq!(app.until(&run, "completed").await["tool_calls"][0]["status"], status);
        let seen = shop.seen();
        assert_eq!(seen.len(), requests);
        assert_eq!(seen[0].header("idempotency-key"), seen[requests - 1].header("idempotency-key"));
    }
}

#[tokio::test]
async fn a_replica_that_thaws_after_its_lease_can_change_nothing() {
    let (gate, shop) = (Gate::default(), Shop::open().await);
    let model = Provider::scripted([refunds("stale").after(&gate), says("Taken over.")]).await;
    let setup = short_lease(&model).await.config(&shop.tool(""));
    let (frozen, other) = (setup.start().await, setup.start().await);
    let mut events = frozen.stream(json!({"user_input": "Go", "conversation_id": "c"})).await;
    let run = events.until("run_started").await;
    gate.until_holding(1).await;

    freeze(&frozen).await;
    other.until(&run, "completed").await;
    gate.open();
    frozen.signal(libc::SIGCONT);
    assert_eq!(events.finish().await["answer"], "Taken over.");
    assert_eq!((shop.seen().len(), frozen.messages("c").await.len()), (0, 2));
}

/// Stops the process at a moment when it does not hold SQLite's one write lock, which nobody could take from it.
async fn freeze(app: &Errand) {
    loop {
        app.signal(libc::SIGSTOP);
        let write = app.setup.database.execute("DELETE FROM workers WHERE expires_at < 0");
        if tokio::time::timeout(Duration::from_secs(2), write).await.is_ok() {
            return;
        }
        app.signal(libc::SIGCONT);
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::test]
async fn a_run_that_keeps_killing_its_process_fails_but_handovers_do_not_count() {
    let never = Gate::default();
    let held = never.clone();
    let model =
        Provider::answering(
            move |asked| if asked.last_user() == "Hi" { says("Hello.") } else { says("").then_waits(&held) },
        )
        .await;
    let setup = short_lease(&model).await.env("ERRAND_SHUTDOWN_SECS", 0);
    let mut app = setup.start().await;
    let run = app.start(json!({"user_input": "Poison", "conversation_id": "c"})).await;

    let signals = [[libc::SIGTERM; 4], [libc::SIGKILL; 4]].concat();
    for (drivers, signal) in (1..).zip(signals) {
        model.until_seen(drivers).await;
        app.signal(signal);
        assert_eq!(app.exited().await.success(), signal == libc::SIGTERM);
        app = setup.start().await;
    }
    assert_eq!(app.until(&run, "failed").await["error"]["code"], "too_many_takeovers");
    assert_eq!(app.call(json!({"user_input": "Hi", "conversation_id": "c"})).await["answer"], "Hello.");
}

#[tokio::test]
async fn while_the_database_refuses_writes_nothing_is_acknowledged_and_nothing_is_lost() {
    let gate = Gate::default();
    let model = Provider::scripted([says("Kept.").after(&gate), says("Back.")]).await;
    let setup = short_lease(&model).await;
    let (app, _other) = (setup.start().await, setup.start().await);
    let run = app.start("Before").await;
    gate.until_holding(1).await;

    for table in ["workers", "events"] {
        setup.database.refuse_inserts(table, "true").await;
    }
    let refused = app.post("/api/runs", json!({"user_input": "During"})).await;
    assert_eq!(refused.headers["retry-after"], "1");
    refused.problem(503, "database_unavailable");
    gate.open();
    // Past every lease, so that each replica would look dead to the other.
    let lapsed = async || {
        let live =
            format!("SELECT count(*) FROM workers WHERE expires_at > {}", jiff::Timestamp::now().as_millisecond());
        (setup.database.number(&live).await == 0).then_some(())
    };
    eventually("every lease has lapsed", lapsed).await;
    assert_eq!(app.get(&run_path(&run)).await.expect(200)["status"], "running");

    for table in ["workers", "events"] {
        setup.database.allow_inserts(table).await;
    }
    assert_eq!(app.until(&run, "completed").await["answer"], "Kept.");
    assert_eq!(app.call("After").await["answer"], "Back.");
    assert_eq!(column(&app.get("/api/runs").await.body["items"], "user_input"), json!(["After", "Before"]));
}

#[tokio::test]
async fn one_write_that_fails_does_not_fail_the_others_in_its_commit() {
    let model = Provider::answering(|_| says("Fine.")).await;
    let app = Errand::with(&model).await;
    app.setup.database.refuse_inserts("messages", "new.content = 'bad'").await;

    let texts = ["good", "good", "good", "bad"].repeat(10);
    let replies =
        join_all(texts.iter().map(|text| app.post("/api/agent/call_agent", json!({"user_input": text})))).await;
    assert_eq!(replies.iter().map(|reply| reply.status).collect::<Vec<_>>(), [200, 200, 200, 503].repeat(10));
    assert_eq!(app.setup.database.number("SELECT count(*) FROM conversations").await, 30);
}

#[tokio::test]
async fn several_replicas_can_start_and_migrate_at_once() {
    let model = Provider::answering(|_| says("Up.")).await;
    let setup = Setup::new(&model).await;
    let replicas = join_all((0..4).map(|_| setup.start())).await;

    let run = replicas[0].call("Hi").await;
    for app in &replicas {
        assert!(app.get(run["events_url"].as_str().unwrap()).await.expect(200).as_str().unwrap().contains("Up."));
    }
}
