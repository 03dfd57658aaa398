//! `errand eval` as a gate, and a stored run as its task.

use super::*;
use crate::support::{
    errand::Ran,
    shop::{Shop, refunds},
};

/// Refunds the order that the user named earlier, and repeats what the shop says.
async fn open_shop() -> (Shop, Provider, Setup) {
    let model = Provider::answering(|asked| match (asked.last_user(), &asked.tool_results()[..]) {
        ("Refund it", []) => refunds(if asked.mentions("order B") { "B" } else { "A" }),
        ("Add", []) => calls("calculator", json!({"expression": "20+22"})),
        (_, [result]) => says(result),
        _ => says("Noted."),
    })
    .await;
    let shop = Shop::open().await;
    let setup = staffed(&model).await.config(&shop.tool("approval = 'admin'"));
    (shop, model, setup)
}

async fn eval(setup: &Setup, tasks: &[Value], flags: &[&str]) -> Ran {
    let lines: Vec<_> = tasks.iter().map(Value::to_string).collect();
    setup.clone().file("tasks.jsonl", lines.join("\n")).run(&[&["eval", "tasks.jsonl"], flags].concat(), "").await
}

#[tokio::test]
async fn tools_arguments_approvals_and_turns_are_checked_and_nothing_real_is_touched() {
    let (shop, _model, setup) = open_shop().await;
    let stubs = json!([
        {"tool": "refund", "arguments": {"order": "B"}, "output": {"paid": 19.5}},
        {"tool": "refund", "output": "Too late", "fails": true},
    ]);
    let (approvals, order_b) = (json!({"refund": true}), json!({"tool": "refund", "arguments": {"order": "B"}}));
    let turns = json!([
        {"question": "It is order B", "forbid_tools": ["refund"]},
        {"question": "Refund it", "expect": 19.5, "expect_tools": [order_b]},
    ]);
    let tasks = [
        json!({"turns": turns, "stubs": stubs, "approvals": approvals}),
        json!({"question": "Refund it", "expect": "too late", "forbid_tools": [order_b], "stubs": stubs, "approvals": approvals}),
        json!({"question": "Refund it", "expect": "denied", "expect_tools": ["refund"]}),
        json!({"question": "Add", "expect": 42, "stubs": []}),
        json!({"question": "Refund it", "expect_tools": [order_b]}),
        json!({"turns": [{"question": "Hi"}, {"question": "Refund it"}, {"question": "Bye"}], "forbid_tools": ["refund"]}),
        json!({"question": "Refund it", "expect_tools": ["refund"], "stubs": [], "approvals": approvals}),
    ];
    let ran = eval(&setup, &tasks, &["--json"]).await;
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let failures = [
        r#"no call of refund({"order":"B"}), but refund({"order":"A"})"#,
        r#"turn 2: a forbidden call: refund({"order":"A"})"#,
        r#"no stub for refund({"order":"A"})"#,
    ];
    assert_eq!(
        column(&report["tasks"], "problems"),
        json!([[], [], [], [], [failures[0]], [failures[1]], [failures[2]]])
    );
    assert!(!ran.ok && ran.stderr.contains("4 of 7 tasks passed") && shop.seen().is_empty(), "{ran:?}");

    assert!(eval(&setup, &tasks[3..5], &["--min-accuracy", "0.5"]).await.ok);
    assert!(!eval(&setup, &tasks[3..5], &["--min-accuracy", "0.51"]).await.ok);
    let live = json!({"question": "Refund it", "expect": "refunded", "stubs": [], "live_tools": ["refund"], "approvals": approvals});
    assert!(eval(&setup, &[live], &[]).await.ok && shop.seen().len() == 1);
}

#[tokio::test]
async fn a_slip_that_would_weaken_the_gate_is_refused_before_any_task_runs() {
    let (_shop, model, setup) = open_shop().await;
    for (slip, cause) in [
        (json!({"forbidden_tools": ["refund"]}), "unknown field `forbidden_tools`"),
        (json!({"forbid_tools": [{"tool": "refund", "args": {}}]}), "unknown field `args`"),
        (json!({"stubs": [{"tool": "refund", "result": "ok"}]}), "unknown field `result`"),
        (json!({"forbid_tools": ["refunds"]}), "task 2: there is no tool refunds"),
        (json!({"forbid_tools": [{"tool": "refund", "arguments": {"id": 1}}]}), "no parameter id"),
        (json!({"turns": [{"question": "Hi"}]}), "with `turns`"),
        (json!({"agent": "nobody"}), "there is no agent nobody"),
    ] {
        let good = json!({"question": "Hi", "expect": "noted"});
        let mut bad = good.clone();
        bad.as_object_mut().unwrap().extend(slip.as_object().unwrap().clone());
        let ran = eval(&setup, &[good, bad], &[]).await;
        assert!(!ran.ok && ran.stderr.contains(cause), "{ran:?}");
    }
    assert!(eval(&setup, &[], &["--min-accuracy", "90"]).await.stderr.contains("from 0 to 1"));
    assert!(model.asked().is_empty());
}

#[tokio::test]
async fn a_stored_run_becomes_a_task_that_replays_it_without_the_shop() {
    let (shop, _model, setup) = open_shop().await;
    let app = setup.start().await;
    let (ann, say) = (app.as_ann(), |text| json!({"user_input": text, "conversation_id": "c"}));
    ann.call(say("It is order B")).await;
    let run = ann.post("/api/agent/call_agent", say("Refund it")).await.expect(202);
    app.as_staff().post(&format!("{}/approvals/call_1", admin_path(&run)), json!({"approve": true})).await.expect(200);
    ann.call(say("Thanks")).await;

    let mut task = app.as_staff().get(&format!("{}/task", admin_path(&run))).await.expect(200);
    assert_eq!(column(&task["history"], "content"), json!(["It is order B", "Noted."]));
    let ran = eval(&setup, std::slice::from_ref(&task), &[]).await;
    assert!(ran.ok, "{ran:?}");
    task["history"] = json!([]);
    assert!(eval(&setup, &[task], &[]).await.stdout.contains("no call of refund"));
    assert_eq!(shop.seen().len(), 1);
}
