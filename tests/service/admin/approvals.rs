//! `approval = "admin"`: staff decide, and the customer cannot.

use super::*;
use crate::support::{
    client::run_path,
    shop::{Shop, refunds},
};

const BY_ADMIN: &str = "approval = 'admin'";

async fn open_shop(approval: &str) -> (Shop, Provider, Setup) {
    let shop = Shop::open().await;
    let model = Provider::answering(|asked| match (asked.last_user(), &asked.tool_results()[..]) {
        ("Refund it", []) => refunds("A"),
        (_, [result]) => says(&format!("The shop says: {result}")),
        _ => says("You are welcome."),
    })
    .await;
    let setup = staffed(&model).await.config(&shop.tool(approval));
    (shop, model, setup)
}

async fn ask_for_refund(customer: &Client) -> Value {
    customer.post("/api/agent/call_agent", json!({"user_input": "Refund it", "conversation_id": "c"})).await.expect(202)
}

async fn decide(client: &Client, path: String, approve: bool) -> Reply {
    client.post(&format!("{path}/approvals/call_1"), json!({"approve": approve})).await
}

#[tokio::test]
async fn a_customer_asks_staff_approve_on_another_replica_and_one_refund_is_sent() {
    let (shop, _model, setup) = open_shop(BY_ADMIN).await;
    let (front, back) = (setup.start().await, setup.start().await);
    let (customer, staff) = (front.as_end_user(), back.as_staff());
    let run = ask_for_refund(&customer).await;
    let mut events = customer.events(&run).await;
    assert_eq!(events.until("approval_required").await["approver"], "admin");

    decide(&customer, run_path(&run), true).await.problem(403, "admin_required");
    decide(&customer, admin_path(&run), true).await.problem(403, "admin_required");
    let thanks = customer.start(json!({"user_input": "Thanks", "conversation_id": "c"})).await;
    let waiting = async || staff.items("/api/admin/runs?status=awaiting_approval", 50).await.get(0).cloned();
    let waiting = eventually("staff see the refund", waiting).await;
    assert_eq!((&waiting["tool_calls"][0]["arguments"], shop.seen().len()), (&json!({"order": "A"}), 0));

    let colleague = front.as_staff();
    let both = tokio::join!(decide(&staff, admin_path(&waiting), true), decide(&colleague, admin_path(&waiting), true));
    assert_eq!(both.0.status + both.1.status, 200 + 409);
    assert_eq!(events.until("approval_decided").await["by"], STAFF);
    let run = events.finish().await;
    assert_eq!(
        (&run["answer"], &run["tool_calls"][0]["decided_by"]),
        (&json!("The shop says: refunded"), &json!(STAFF))
    );
    assert_eq!(customer.until(&thanks, "completed").await["answer"], "You are welcome.");
    assert_eq!(shop.seen().len(), 1);
}

#[tokio::test]
async fn the_customer_can_cancel_and_staff_can_deny() {
    let (shop, _model, setup) = open_shop(BY_ADMIN).await;
    let app = setup.start().await;
    let (customer, staff) = (app.as_ann(), app.as_staff());
    let run = ask_for_refund(&customer).await;
    let next = customer.start(json!({"user_input": "Refund it", "conversation_id": "c"})).await;
    assert_eq!(
        customer.post(&format!("{}/cancel", run_path(&run)), json!({})).await.expect(200)["status"],
        "cancelled"
    );
    decide(&staff, admin_path(&run), true).await.problem(409, "already_decided");

    customer.until(&next, "awaiting_approval").await;
    decide(&staff, admin_path(&next), false).await.expect(200);
    assert_eq!(customer.until(&next, "completed").await["tool_calls"][0]["status"], "denied");
    assert!(shop.seen().is_empty());
}

#[tokio::test]
async fn a_waiting_call_needs_an_admin_if_the_old_or_the_new_settings_say_so() {
    for (before, after) in [("approval = true", BY_ADMIN), (BY_ADMIN, "approval = true")] {
        let (shop, _model, setup) = open_shop(before).await;
        let app = setup.start().await;
        let run = ask_for_refund(&app.as_ann()).await;
        setup.config(&shop.tool(after));
        let app = app.crash_and_restart().await;
        decide(&app.as_ann(), run_path(&run), true).await.problem(403, "admin_required");
        decide(&app.as_staff(), admin_path(&run), true).await.expect(200);
    }
}

#[tokio::test]
async fn a_stock_front_end_is_not_asked_and_gets_the_answer_once_staff_have_decided() {
    let message =
        json!({"id": "m", "role": "user", "content": "Refund it", "parts": [{"type": "text", "text": "Refund it"}]});
    let (_shop, _model, setup) = open_shop(BY_ADMIN).await;
    let app = setup.start().await;
    for (path, thread) in [("/api/ai-sdk", "id"), ("/api/ag-ui", "threadId")] {
        let request = app.as_ann().request(Method::POST, path).json(&json!({thread: thread, "messages": [message]}));
        let stream = request.send().await.unwrap();
        let run = json!({"run_id": stream.headers()["x-run-id"].to_str().unwrap()});
        app.as_ann().until(&run, "awaiting_approval").await;
        decide(&app.as_staff(), admin_path(&run), true).await.expect(200);
        let text = stream.text().await.unwrap();
        assert!(text.contains("shop") && !text.contains("approval-request") && !text.contains("interrupt"), "{text}");
    }
}

#[tokio::test]
async fn the_chat_asks_its_user_who_is_an_admin() {
    let (shop, _model, setup) = open_shop(BY_ADMIN).await;
    let ran = setup.run(&["chat"], "Refund it\ny\n").await;
    assert!(ran.stdout.contains("refunded") && shop.seen().len() == 1, "{ran:?}");
    let refusal = setup.config(&shop.tool("approval = 'staff'")).refused_for("tools.refund.approval").await;
    assert!(refusal.contains(r#"true, false or "admin""#), "{refusal}");
}
