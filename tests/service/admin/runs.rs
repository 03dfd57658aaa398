//! Admins list, read, cancel and erase across owners, and the log says who did.

use super::*;

async fn model(gate: &Gate) -> Provider {
    let gate = gate.clone();
    Provider::answering(move |asked| match asked.last_user() {
        "Fail" => Script::error(400, "no"),
        "Wait" => says("Late.").after(&gate),
        _ => says("Hello."),
    })
    .await
}

#[tokio::test]
async fn all_runs_are_listed_with_their_owners_and_can_be_filtered() {
    let model = model(&Gate::default()).await;
    let app = staffed(&model).await.config("[agents.support]").start().await;
    app.as_ann().call("First").await;
    let second = app.as_end_user().call(json!({"user_input": "Second", "agent": "support"})).await;
    app.as_ann().post("/api/agent/call_agent", json!({"user_input": "Fail", "agent": "support"})).await.expect(502);
    app.bearing(BOB_KEY).call("Last").await;

    let all = app.as_staff().items("/api/admin/runs", 3).await;
    assert_eq!(column(&all, "owner"), json!(["key:bob", ANN, "jwt:https://id.example#ann", ANN]));
    let at = second["created_at"].as_str().unwrap();
    for (filter, inputs) in [
        ("owner=key:alice:ann", json!(["Fail", "First"])),
        ("owner=jwt:https://id.example%23ann", json!(["Second"])),
        ("owner=key:alice", json!([])),
        ("agent=support", json!(["Fail", "Second"])),
        ("agent=default&status=completed", json!(["Last", "First"])),
        ("status=failed", json!(["Fail"])),
        ("status=failed&agent=support&owner=key:alice:ann", json!(["Fail"])),
        (&format!("since={at}"), json!(["Last", "Fail", "Second"])),
        (&format!("since=2020-01-01&until={at}"), json!(["First"])),
        ("until=2020-01-01T00:00:00%2B02:00", json!([])),
    ] {
        let found = app.as_staff().items(&format!("/api/admin/runs?{filter}"), 1).await;
        assert_eq!(column(&found, "user_input"), inputs, "{filter}");
    }
    for bad in ["since=yesterday", "until=2027-01-01T08:00", "owner=jwt:nobody", "owner=ann", "agents=support"] {
        app.as_staff().get(&format!("/api/admin/runs?{bad}")).await.problem(422, "invalid_field");
    }
}

#[tokio::test]
async fn the_log_names_the_admin_and_the_owner_at_any_level() {
    let model = model(&Gate::default()).await;
    let mut app = staffed(&model).await.env("RUST_LOG", "warn,errand::cli=info").start().await;
    let run = app.as_ann().start("Wait").await;
    let boss = app.bearing(&signed(JWT_SECRET, json!({"sub": "boss"})));

    boss.get("/api/admin/runs").await.expect(200);
    let link = boss.get(&admin_path(&run)).await.expect(200)["events_url"].take();
    app.get(link.as_str().unwrap()).await.problem(401, "missing_credentials");
    let mut events = Events::open(boss.request(Method::GET, link.as_str().unwrap())).await;
    let cancelled = app.as_staff().post(&format!("{}/cancel", admin_path(&run)), json!({})).await.expect(200);
    assert_eq!((&cancelled["status"], &cancelled), (&json!("cancelled"), &events.finish().await));
    app.as_staff().erase_owner(ANN).await;
    app.kill().await;

    let lines: Vec<Value> = app.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let fields = |message: &str, keys: [&str; 3]| -> Vec<Value> {
        lines.iter().filter(|line| line["message"] == message).map(|line| json!(keys.map(|key| &line[key]))).collect()
    };
    let read = json!(["jwt:https://id.example#boss", "read", ANN]);
    let changes = [json!([STAFF, "cancel", ANN]), json!([STAFF, "erase", ANN])];
    assert_eq!(fields("admin access", ["admin", "action", "owner"]), [&vec![read; 3][..], &changes].concat());
    let requests = fields("admin request", ["admin", "method", "path"]);
    assert_eq!((requests.len(), &requests[3]), (5, &json!([STAFF, "POST", format!("{}/cancel", admin_path(&run))])));
}

#[tokio::test]
async fn erasing_an_owner_stops_their_runs_and_leaves_everyone_else() {
    let gate = Gate::default();
    let model = model(&gate).await;
    let app = staffed(&model).await.start().await;
    for number in 0..60 {
        let messages = json!({"messages": [{"role": "user", "content": "Noted"}]});
        app.as_end_user().post(&format!("/api/conversations/c{number}/messages"), messages).await;
    }
    let mut waiting = app.as_end_user().stream("Wait").await;
    let kept = [app.as_ann().call("Hi").await, app.bearing(ALICE_KEY).call("Hi").await];
    gate.until_holding(1).await;
    let owners =
        async || column(&app.as_staff().items("/api/admin/owners", 2).await, "owner").as_array().unwrap().clone();
    assert_eq!(owners().await.len(), 3);

    app.as_staff().erase_owner("jwt:https://id.example#ann").await;
    assert_eq!(waiting.finish().await["status"], "cancelled");
    let left = owners().await;
    assert!(left.len() == 2 && left.contains(&json!(ANN)) && left.contains(&json!("key:alice")), "{left:?}");
    assert_eq!(app.setup.database.number("SELECT count(*) FROM conversations").await, kept.len() as i64);
}

#[tokio::test]
async fn the_local_owner_is_an_admin_and_a_user_of_a_key_cannot_be_one() {
    let model = model(&Gate::default()).await;
    let setup = Setup::new(&model).await;
    setup.start().await.get("/api/admin/runs").await.expect(200);
    let refusal =
        setup.with_keys().env("ERRAND_ADMINS", format!("bob, alice:{ALICE_KEY}")).refused_for("ERRAND_ADMINS").await;
    assert!(refusal.contains("entry 2") && !refusal.contains(ALICE_KEY), "{refusal}");
}
