//! Listing, appending to and erasing conversations.

use axum::http::Method;

use crate::support::{memory::*, *};

async fn erase(client: &Client, conversation: &str) -> Reply {
    Reply::of(client.request(Method::DELETE, &format!("/api/conversations/{conversation}"))).await
}

async fn assert_nothing_is_left(setup: &Setup) {
    let tables = "conversations messages runs events inbox files jobs memories search_indexes passages";
    for table in tables.split(' ').chain((!setup.database.is_postgres()).then_some("passage_terms")) {
        assert_eq!(setup.database.number(&format!("SELECT count(*) FROM {table}")).await, 0, "{table}");
    }
}

#[tokio::test]
async fn conversations_are_listed_by_last_use_with_a_title() {
    let errand = Errand::with(&Provider::scripted([]).await).await;
    for id in ["a", "b", "c", "a"] {
        errand.append(id, [format!("About\n {id}")]).await;
    }
    let first = errand.get("/api/conversations?limit=2").await.expect(200);
    assert_eq!(column(&first["items"], "title"), json!(["About a", "About c"]));
    let rest =
        errand.get(&format!("/api/conversations?cursor={}", first["next_cursor"].as_str().unwrap())).await.expect(200);
    assert_eq!((column(&rest["items"], "conversation_id"), &rest["next_cursor"]), (json!(["b"]), &Value::Null));
}

#[tokio::test]
async fn pages_of_long_messages_end_early_and_go_on() {
    let errand =
        Setup::new(&Provider::scripted([]).await).await.env("CONVERSATION_MEMORY_THRESHOLD", 100).start().await;
    for bytes in [1_500_000, 1_500_000, 3_000_000, 10, 1_500_000] {
        errand.append("c", [format!("kayak{}", "-".repeat(bytes))]).await;
    }
    for (list, expected) in [
        ("messages?limit=20", json!([[0, 1], [2, 3], [4]])),
        ("messages?limit=1", json!([[0], [1], [2], [3], [4]])),
        ("search?q=kayak", json!([[0, 1], [2, 3], [4]])),
    ] {
        let (mut pages, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(next) = cursor {
            let page = errand.get(&format!("/api/conversations/c/{list}&cursor={next}")).await.expect(200);
            pages.push(column(&page["items"], "index"));
            cursor = page["next_cursor"].as_str().map(str::to_owned);
        }
        assert_eq!(json!(pages), expected, "{list}");
    }
}

#[tokio::test]
async fn messages_are_appended_in_any_order_of_roles_but_not_during_a_run() {
    let gate = Gate::default();
    let model = Provider::scripted([says("Hi.").after(&gate)]).await;
    let errand = Errand::with(&model).await;
    let append =
        async |messages: Value| errand.post("/api/conversations/c/messages", json!({"messages": messages})).await;
    let message = |role, content| json!({"role": role, "content": content});
    for (bad, field) in [
        (json!([]), "messages"),
        (json!([message("user", "a"), message("system", "b")]), "messages[1].role"),
        (json!([message("user", " ")]), "messages[0].content"),
    ] {
        assert!(append(bad).await.problem(422, "invalid_field").contains(field));
    }
    errand.get("/api/conversations/c").await.problem(404, "conversation_not_found");

    assert_eq!(
        append(json!([message("assistant", "One"), message("assistant", "Two")])).await.expect(200)["message_count"],
        2
    );
    let run = errand.start(json!({"conversation_id": "c", "user_input": "Three"})).await;
    append(json!([message("user", "Too soon")])).await.problem(409, "conversation_busy");
    gate.open();
    errand.until(&run, "completed").await;
    assert_eq!(model.last_turn().contents("assistant"), ["One", "Two"]);
    let texts: Vec<_> = errand.messages("c").await.into_iter().map(|(_, text)| text).collect();
    assert_eq!(texts, ["One", "Two", "Three", "Hi."]);
}

#[tokio::test]
async fn erasing_leaves_nothing_not_even_in_the_files() {
    let model = Provider::summarizing(|_| notes("About zanzibarite.", &[])).await;
    let errand = Errand::with(&model).await;
    errand.append("c", numbered(30).map(|text| format!("zanzibarite {text}"))).await;
    let run = errand.say("c", "More zanzibarite").await;
    errand.until_summarized("c", 0).await;
    assert_eq!(errand.search("c", "more", 1).await, json!([30]));

    erase(&errand, "c").await.expect(204);
    for file in std::fs::read_dir(errand.setup.folder()).unwrap() {
        let path = file.unwrap().path();
        assert_eq!(memchr::memmem::find(&std::fs::read(&path).unwrap(), b"zanzibar"), None, "{path:?}");
    }
    assert_nothing_is_left(&errand.setup).await;
    errand.get(&client::run_path(&run)).await.problem(404, "run_not_found");
    erase(&errand, "c").await.problem(404, "conversation_not_found");
}

#[tokio::test]
async fn erasing_one_conversation_leaves_the_others_searchable() {
    let errand = Errand::with(&Provider::scripted([]).await).await;
    for id in ["a", "b", "c"] {
        errand.append(id, ["kayak"]).await;
        assert_eq!(errand.search(id, "kayak", 5).await, json!([0]));
    }
    erase(&errand, "b").await.expect(204);
    errand.append("b", ["canoe"]).await;
    for (id, found) in [("a", json!([0])), ("b", json!([])), ("c", json!([0]))] {
        assert_eq!(errand.search(id, "kayak", 5).await, found);
    }
}

#[tokio::test]
async fn erasing_from_another_replica_stops_the_running_and_the_queued() {
    let gate = Gate::default();
    let model = Provider::scripted([says("Half ").then_waits(&gate)]).await;
    let setup = Setup::new(&model).await;
    let (driver, eraser) = (setup.start().await, setup.start().await);
    let request = json!({"conversation_id": "c", "user_input": "Go"});
    let mut running = driver.stream(request.clone()).await;
    running.until_text("Half").await;
    let (watching, queued) = (eraser.events(&running.seen[0]).await, driver.stream(request).await);

    erase(&eraser, "c").await.expect(204);
    gate.until_holding(0).await;
    for mut reader in [running, watching, queued] {
        assert_eq!(reader.finish().await["status"], "cancelled");
    }
    assert_eq!(model.seen().len(), 1, "the queued run never started");
    assert_nothing_is_left(&setup).await;
}

#[tokio::test]
async fn a_late_summary_cannot_reach_a_conversation_that_was_made_again() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Provider::summarizing(move |_| notes("Of the old one.", &[]).after(&held)).await;
    let setup = Setup::new(&model).await;
    let (mut summarizer, eraser) = (setup.start().await, setup.start().await);
    summarizer.append("c", numbered(22)).await;
    gate.until_holding(1).await;
    erase(&eraser, "c").await.expect(204);
    eraser.append("c", ["A new start"]).await;
    gate.open();
    summarizer.signal(libc::SIGTERM);
    summarizer.exited().await;
    assert_eq!(eraser.memory("c").await["summary"], "");
    assert_eq!(setup.database.number("SELECT count(*) FROM memories").await, 0);
}

#[tokio::test]
async fn a_retention_period_erases_what_has_outlived_it() {
    let model = Provider::summarizing(|_| notes("Old.", &[])).await;
    let errand = Errand::with(&model).await;
    errand.say("old", "Hello").await;
    errand.say("new", "Hello").await;
    errand
        .setup
        .database
        .execute("UPDATE conversations SET updated_at = updated_at - 259200000 WHERE name = 'old'")
        .await;

    let errand = errand.setup.clone().env("ERRAND_RETENTION_DAYS", 2).start().await;
    eventually("it is erased", async || (errand.get("/api/conversations/old").await.status == 404).then_some(())).await;
    assert_eq!(column(&errand.get("/api/runs").await.expect(200)["items"], "conversation_id"), json!(["new"]));
}
