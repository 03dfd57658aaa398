//! Calls that wait for their owner, and calls that must not happen twice.

use futures_util::future::join_all;

use crate::support::{
    client::run_path,
    shop::{Shop, refunds},
    *,
};

async fn parked(app: &Errand, conversation: &str) -> (Value, String) {
    let request = json!({"user_input": "Refund it", "conversation_id": conversation});
    let run = app.post("/api/agent/call_agent", request).await.expect(202);
    let call = run["tool_calls"].as_array().unwrap().last().unwrap();
    assert_eq!([&run["status"], &call["status"]], ["awaiting_approval"; 2]);
    let path = format!("{}/approvals/{}", run_path(&run), call["call_id"].as_str().unwrap());
    (run, path)
}

#[tokio::test]
async fn of_many_decisions_on_several_replicas_exactly_one_takes_effect() {
    let (shop, model) = (Shop::open().await, Provider::scripted([refunds("A"), says("Refunded.")]).await);
    let setup = Setup::new(&model).await.config(&shop.tool("approval = true"));
    let replicas = [setup.start().await, setup.start().await];
    let (run, approval) = parked(&replicas[0], "c").await;
    assert_eq!(shop.seen().len(), 0);

    let replies =
        join_all(replicas.iter().cycle().take(8).map(|app| app.post(&approval, json!({"approve": true})))).await;
    let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409]);
    assert_eq!(replicas[1].until(&run, "completed").await["answer"], "Refunded.");
    assert_eq!(shop.seen().iter().map(Seen::json).collect::<Vec<_>>(), [json!({"order": "A"})]);
    replicas[0].post(&approval, json!({"approve": false})).await.problem(409, "already_decided");
}

#[tokio::test]
async fn a_denial_after_a_restart_reaches_the_model_with_its_reason() {
    let step = json!({"id": 1, "description": "Refund", "tool": "refund", "arguments": {"order": "A"}});
    let (shop, model) = (Shop::open().await, Provider::scripted([plans(json!([step])), says("Skipped.")]).await);
    let app = Setup::new(&model).await.config(&shop.tool("approval = true")).start().await;
    let (run, approval) = parked(&app, "c").await;

    let app = app.crash_and_restart().await;
    let mut events = app.events(&run).await;
    assert_eq!(events.until("approval_required").await["arguments"], json!({"order": "A"}));
    app.post(&approval, json!({"approve": "yes"})).await.problem(422, "invalid_field");
    app.post(&format!("{}/approvals/other", run_path(&run)), json!({"approve": true}))
        .await
        .problem(404, "call_not_found");
    app.post(&approval, json!({"approve": false, "reason": "not today"})).await.expect(200);

    let run = events.finish().await;
    assert_eq!(
        (&run["tool_calls"][0]["status"], &run["plans"][0]["steps"][0]["attempts"]),
        (&json!("denied"), &json!(1))
    );
    assert!(model.asked()[1].tool_results()[0].contains("not today"));
    assert_eq!(shop.seen().len(), 0);
}

#[tokio::test]
async fn a_built_in_tool_can_need_approval_and_the_wait_is_not_counted_against_the_deadline() {
    let model = Provider::scripted([calls("calculator", json!({"expression": "6*7"})), says("42.")]).await;
    let app = Setup::new(&model).await.config("[tools.calculator]\napproval = true").start().await;
    let (run, approval) = parked(&app, "c").await;

    // The run now seems to have started, and so to have been waiting, since long before its time limit.
    let started = run["created_at"].as_str().unwrap();
    app.setup
        .database
        .execute(&format!("UPDATE events SET body = replace(body, '{started}', '2020-01-01T00:00:00Z')"))
        .await;
    app.post(&approval, json!({"approve": true})).await.expect(200);
    let run = app.until(&run, "completed").await;
    assert_eq!([&run["stop_reason"], &run["tool_calls"][0]["output"]], ["answered", "42"]);
    assert_eq!(run["created_at"], "2020-01-01T00:00:00Z");
}

#[tokio::test]
async fn a_new_message_denies_the_approval_that_it_would_wait_behind() {
    let model = Provider::scripted([refunds("A"), says("Left alone."), says("Hello.")]).await;
    let shop = Shop::open().await;
    let app = Setup::new(&model).await.config(&shop.tool("approval = true")).start().await;
    let (run, approval) = parked(&app, "c").await;

    assert_eq!(app.call(json!({"user_input": "Never mind", "conversation_id": "c"})).await["answer"], "Hello.");
    assert_eq!(app.until(&run, "completed").await["tool_calls"][0]["status"], "denied");
    app.post(&approval, json!({"approve": true})).await.problem(409, "already_decided");
    assert_eq!(shop.seen().len(), 0);
}

#[tokio::test]
async fn a_run_does_not_park_in_front_of_one_that_is_already_queued() {
    let (gate, shop) = (Gate::default(), Shop::open().await);
    let model = Provider::scripted([refunds("A").after(&gate), says("Left alone."), says("Hello.")]).await;
    let app = Setup::new(&model).await.config(&shop.tool("approval = true")).start().await;
    let message = json!({"user_input": "Hi", "conversation_id": "c"});
    let (first, second) = (app.start(message.clone()).await, app.start(message).await);

    gate.open();
    assert_eq!(app.until(&second, "completed").await["answer"], "Hello.");
    assert_eq!(app.until(&first, "completed").await["tool_calls"][0]["status"], "denied");
}

#[tokio::test]
async fn a_write_that_times_out_is_called_once_and_needs_approval_to_be_made_again() {
    let step = json!({"id": 1, "description": "Refund", "tool": "refund", "arguments": {"order": "A"}});
    let again = calls("refund", json!({"order": "A", "note": "second try"}));
    let (shop, model) = (Shop::stalling().await, Provider::scripted([plans(json!([step])), again]).await);
    let app = Setup::new(&model).await.config(&shop.tool("")).env("ERRAND_TOOL_TIMEOUT_SECS", 1).start().await;
    let (run, _) = parked(&app, "c").await;

    assert_eq!(column(&run["tool_calls"], "status"), json!(["interrupted", "awaiting_approval"]));
    assert!(model.asked()[1].tool_results()[0].contains("outcome is unknown"));
    assert_eq!(shop.seen().len(), 1);
}

#[tokio::test]
async fn a_step_that_wrote_is_not_retried_after_a_revise_review() {
    let plan = plans(json!([{"id": 1, "description": "Refund the order"}]));
    let model =
        Provider::scripted([plan, refunds("A"), says("Did it."), reviews("revise", "Name the sum"), says("Done.")])
            .await;
    let shop = Shop::open().await;
    let run = Setup::new(&model).await.config(&shop.tool("")).start().await.call("Refund it").await;

    assert_eq!((&run["answer"], shop.seen().len()), (&json!("Done."), 1));
    let told = model.asked()[4].tool_results().concat();
    assert!(told.contains("Name the sum") && told.contains("Called refund"), "{told}");
}
