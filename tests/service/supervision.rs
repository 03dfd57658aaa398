//! One run's trouble costs only that run, and `/readyz` says when the process cannot work.

use futures_util::future::join_all;

use crate::support::{client::run_path, memory::numbered, shop::*, *};

#[tokio::test]
async fn tools_that_write_to_the_database_run_beside_the_commits_of_their_run() {
    let model = Provider::answering(|asked| match asked.tool_results().len() {
        0 => calls_all(["ferry", "locker", "budget"].map(|word| ("recall", json!({"query": word})))),
        _ => says("Found."),
    })
    .await;
    let app = Errand::with(&model).await;
    let ask = async |conversation: String| {
        app.append(&conversation, ["My locker is 4417".to_owned()].into_iter().chain(numbered(9))).await;
        app.say(&conversation, "Which was it?").await
    };
    for run in join_all((0..12).map(|n| ask(format!("c{n}")))).await {
        assert_eq!(column(&run["tool_calls"], "status"), json!(["ok", "ok", "ok"]));
        assert!(run["tool_calls"][1]["output"].as_str().unwrap().contains("4417"), "{run}");
    }
}

async fn until_ready(app: &Errand, status: u16) -> Value {
    let reached = async || Some(app.get("/readyz").await).filter(|reply| reply.status == status);
    eventually(&format!("/readyz gives {status}"), reached).await.body
}

#[tokio::test]
async fn readiness_fails_while_the_lease_cannot_be_renewed_or_nothing_can_be_committed() {
    let gate = Gate::default();
    let model = Provider::scripted([says("Kept.").after(&gate)]).await;
    let app = Setup::new(&model).await.env("ERRAND_LEASE_SECS", 1).start().await;
    let database = &app.setup.database;
    let run = app.start("Hello").await;

    database.refuse_inserts("workers", "true").await;
    assert!(until_ready(&app, 503).await["detail"].as_str().unwrap().contains("lease"));
    database.allow_inserts("workers").await;
    until_ready(&app, 200).await;

    database.refuse_inserts("events", "true").await;
    gate.open();
    let cannot_commit = async || app.get("/readyz").await.body["detail"].as_str()?.contains("commit").then_some(());
    eventually("/readyz names the commits", cannot_commit).await;
    app.get("/healthz").await.expect(200);
    database.allow_inserts("events").await;
    assert_eq!(app.until(&run, "completed").await["answer"], "Kept.");
    until_ready(&app, 200).await;
}

#[tokio::test]
async fn a_run_whose_log_cannot_be_read_is_set_aside_alone() {
    let spoilers = [
        r#"UPDATE events SET body = '[{"teleported": {}}]' WHERE seq > 0 AND run = "#,
        "UPDATE events SET event_format = 99 WHERE run = ",
        "UPDATE events SET body = 'not JSON' WHERE seq = 0 AND run = ",
    ];
    let shop = Shop::open().await;
    let model =
        Provider::answering(|asked| if asked.last_user().ends_with("Refund") { refunds("A") } else { says("Hello.") })
            .await;
    let app = Setup::new(&model).await.config(&shop.tool("approval = true")).start().await;
    let database = &app.setup.database;

    for (n, spoiler) in spoilers.into_iter().enumerate() {
        let conversation = format!("c{n}");
        let run = app.start(json!({"user_input": "Refund", "conversation_id": conversation})).await;
        app.until(&run, "awaiting_approval").await;
        database.execute(&format!("{spoiler}{}", database.id(&run))).await;
        let query = format!("SELECT body FROM events WHERE run = {} ORDER BY seq", database.id(&run));
        let log: Vec<String> = database.column(&query).await;
        assert_eq!(app.get("/api/runs").await.expect(200)["items"][0]["run_id"], run["run_id"]);

        // Either a cancel or a new message makes a driver read the log.
        if n != 1 {
            app.post(&format!("{}/cancel", run_path(&run)), json!({})).await.expect(200);
        }
        assert_eq!(app.say(&conversation, "Hi").await["answer"], "Hello.");
        let failed = app.until(&run, "failed").await;
        assert_eq!(
            (&failed["error"]["code"], &failed["conversation_id"]),
            (&json!("run_unreadable"), &json!(conversation))
        );
        assert_eq!(app.events(&run).await.finish().await["error"], failed["error"]);
        assert_eq!(database.column::<String>(&query).await, log);
    }
    assert_eq!((app.log().matches("the run is set aside").count(), shop.seen().len()), (3, 0));
}

#[tokio::test]
async fn a_queued_run_that_cannot_be_read_holds_up_neither_the_one_before_nor_the_one_after() {
    let gate = Gate::default();
    let model = Provider::scripted([says("First.").after(&gate), says("Third.")]).await;
    let app = Errand::with(&model).await;
    let mut runs = Vec::new();
    for text in ["One", "Two", "Three"] {
        runs.push(app.start(json!({"user_input": text, "conversation_id": "c"})).await);
    }
    let database = &app.setup.database;
    database.execute(&format!("UPDATE events SET event_format = 99 WHERE run = {}", database.id(&runs[1]))).await;
    gate.open();

    assert_eq!(app.until(&runs[2], "completed").await["answer"], "Third.");
    assert!(app.until(&runs[1], "failed").await["error"]["detail"].as_str().unwrap().contains("format 99"));
    let texts: Vec<_> = app.messages("c").await.into_iter().map(|(_, text)| text).collect();
    assert_eq!(texts, ["One", "First.", "Three", "Third."]);
}

#[tokio::test]
async fn a_page_of_large_runs_is_short_and_goes_on() {
    let app = Errand::with(&Provider::answering(|_| says("Read.")).await).await;
    for _ in 0..7 {
        app.start("word ".repeat(200_000)).await;
    }
    let first = app.get("/api/runs").await.expect(200);
    let rest = app.get(&format!("/api/runs?cursor={}", first["next_cursor"].as_str().unwrap())).await.expect(200);
    let lengths = [&first, &rest].map(|page| page["items"].as_array().unwrap().len());
    assert_eq!((lengths, &rest["next_cursor"]), ([5, 2], &Value::Null));
}
