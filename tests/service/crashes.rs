//! A planned, parallel, approved run, stopped at every point in its log and resumed.

use std::time::Duration;

use ::errand::domain::EVENT_FORMAT;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::{client::run_path, shop::Shop, *};

const ANSWER: &str = "forty-two and 84";

/// The seed sets the pauses, and so the order in which the parallel steps end.
async fn model(seed: u64) -> Provider {
    let sum = |id, expression| json!({"id": id, "description": "Sum", "tool": "calculator", "arguments": {"expression": expression}});
    let plan = json!([
        sum(1, "6*7"),
        {"id": 2, "description": "Refund", "tool": "refund", "arguments": {"order": "A"}},
        {"id": 3, "description": "Spell it", "depends_on": [1]},
        sum(4, "{{step.1}} * 2"),
    ]);
    let random = std::sync::Mutex::new(StdRng::seed_from_u64(seed));
    Provider::answering(move |asked| {
        let script = match (asked.is_planner(), asked.tool_results().pop()) {
            _ if asked.schema_name().is_some() => reviews("pass", ""),
            (true, None) => plans(plan.clone()),
            (true, Some(told)) if told.contains("Result: forty-two") && told.contains("Result: 84") => says(ANSWER),
            (true, Some(told)) => says(told),
            (false, None) => calls("clock", json!({})),
            (false, Some(_)) => says("forty-two"),
        };
        script.paced(Duration::from_millis(random.lock().unwrap().random_range(0..12)))
    })
    .await
}

/// Approves what is asked, until the run has completed or `stop` holds.
async fn see_through(app: &Errand, run: &Value, stop: impl Fn() -> bool) -> Value {
    eventually("the run gets to its end", async || {
        let run = app.get(&run_path(run)).await.expect(200);
        for call in run["tool_calls"].as_array().unwrap().iter().filter(|call| call["status"] == "awaiting_approval") {
            let path = format!("{}/approvals/{}", run_path(&run), call["call_id"].as_str().unwrap());
            tokio::time::timeout(Duration::from_millis(500), app.post(&path, json!({"approve": true}))).await.ok();
        }
        (run["status"] == "completed" || stop()).then_some(run)
    })
    .await
}

/// A refund that was started and not heard back from is the one thing that a crash may change.
fn assert_same_outcome(run: &Value, refund: &str) {
    let mut calls: Vec<_> =
        run["tool_calls"].as_array().unwrap().iter().map(|it| format!("{} {}", it["tool"], it["status"])).collect();
    calls.sort();
    let expected = format!("calculator ok,calculator ok,clock ok,refund {refund}");
    assert_eq!((calls.join(",").replace('"', ""), &run["answer"]), (expected, &json!(ANSWER)), "{run}");
    assert_eq!(run["usage"]["model_calls"], 5, "a stored reply is not asked for again: {run}");
}

async fn log_of(setup: &Setup, run: &Value) -> Vec<Value> {
    let query = format!("SELECT body FROM events WHERE run = {} ORDER BY seq", setup.database.id(run));
    let bodies: Vec<String> = setup.database.column(&query).await;
    bodies.iter().flat_map(|body| serde_json::from_str::<Vec<Value>>(body).unwrap()).collect()
}

/// Whether the refund has started, and whether it has finished, in `log`.
fn refund_progress(log: &[Value]) -> (bool, bool) {
    let call = log.iter().map(|event| &event["tool_called"]).find(|call| call["tool"] == "refund");
    let has = |kind: &str| call.is_some_and(|call| log.iter().any(|event| event[kind]["call_id"] == call["call_id"]));
    (has("tool_started"), has("tool_finished"))
}

/// A real `kill -9` between any two commits: the database refuses the next one, and the process dies trying.
#[tokio::test]
async fn killed_before_each_commit() {
    let (shop, model) = (Shop::open().await, model(1).await);
    let setup = Setup::new(&model).await.config(&shop.tool("approval = true")).env("ERRAND_LEASE_SECS", 1);
    let mut app = setup.start().await;
    for commits in 1.. {
        let too_many = format!("(SELECT count(*) FROM events WHERE run = new.run) >= {commits}");
        setup.database.refuse_inserts("events", &too_many).await;
        let run = app.start(json!({"user_input": "Go", "conversation_id": commits.to_string()})).await;
        if see_through(&app, &run, || app.log().contains("waiting for the database")).await["status"] == "completed" {
            return assert!(commits > 6, "only {commits} commits were tried");
        }
        app.kill().await;
        setup.database.allow_inserts("events").await;
        let in_doubt = refund_progress(&log_of(&setup, &run).await) == (true, false);

        app = setup.start().await;
        assert_same_outcome(&see_through(&app, &run, || false).await, if in_doubt { "interrupted" } else { "ok" });
        assert!(shop.refunds_by(&run) == 1 || (in_doubt && shop.refunds_by(&run) == 0));
        assert_eq!(app.messages(&commits.to_string()).await.len(), 2);
    }
}

/// Finer than any crash can cut: each prefix of a whole log is stored as the run of a process that has died.
#[tokio::test]
async fn resumed_after_each_event() {
    for seed in [2, 3] {
        let (shop, model) = (Shop::open().await, model(seed).await);
        let setup = Setup::new(&model).await.config(&shop.tool("approval = true"));
        let (app, database) = (setup.start().await, &setup.database);
        let whole = see_through(&app, &app.start("Go").await, || false).await;
        let log = log_of(&setup, &whole).await;
        assert!(log.len() > 30);

        let mut cut_runs = Vec::new();
        let mut statements = String::from("BEGIN;");
        for length in 1..log.len() {
            let run = json!({"run_id": uuid::Uuid::now_v7()});
            let (id, dead_worker, body) =
                (database.id(&run), database.id(&whole), json!(log[..length]).to_string().replace('\'', "''"));
            statements += &format!(
                "INSERT INTO conversations (owner, name, title, created_at, updated_at, messages, turns, active_run)
                     VALUES ('\"local\"', '{length}', '', 0, 0, 1, 1, {id});
                 INSERT INTO runs (id, conversation, turn, owner, status, worker, epoch)
                     SELECT {id}, id, 1, owner, 'running', {dead_worker}, 1 FROM conversations WHERE name = '{length}';
                 INSERT INTO events (run, seq, event_format, body) VALUES ({id}, 0, {EVENT_FORMAT}, '{body}');"
            );
            cut_runs.push((run, refund_progress(&log[..length])));
        }
        database.execute(&(statements + "COMMIT;")).await;

        for (run, (started, finished)) in cut_runs {
            assert_same_outcome(
                &see_through(&app, &run, || false).await,
                if started && !finished { "interrupted" } else { "ok" },
            );
            assert_eq!(shop.refunds_by(&run), usize::from(!started));
        }
    }
}
