//! What an earlier version stored must open, whole, and go on. A fixture never changes: a new format adds one.
//!
//! Each was left by a `kill -9`, and comes with the runs and messages as that version served them.
//! `tests/fixtures/make.py` makes one.

use std::{fs, path::Path};

use crate::support::{client::run_path, shop::Shop, *};

/// Later versions may add fields, but change none.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, old)| now.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(new, old)| holds(new, old))
        }
        _ => now == then,
    }
}

/// Fills the database, and gives what was served from it, by path.
async fn restore(setup: &Setup, format: &str) -> Value {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(format);
    let served = if setup.database.is_postgres() {
        setup.database.execute(&fs::read_to_string(fixture.join("postgres.sql")).unwrap()).await;
        "postgres.json"
    } else {
        fs::write(setup.folder().join("errand.db"), fs::read(fixture.join("sqlite.db")).unwrap()).unwrap();
        "sqlite.json"
    };
    serde_json::from_slice(&fs::read(fixture.join(served)).unwrap()).unwrap()
}

#[tokio::test]
async fn format_1_opens_replays_and_resumes() {
    opens_replays_and_resumes("format-1", 0).await;
}

#[tokio::test]
async fn format_1_keeps_its_pictures_and_decisions() {
    opens_replays_and_resumes("format-1-pictures", 1).await;
}

#[tokio::test]
async fn format_2_opens_replays_and_resumes() {
    opens_replays_and_resumes("format-2", 1).await;
}

async fn opens_replays_and_resumes(fixture: &str, mut pictures: usize) {
    let (shop, model) = (Shop::open().await, Provider::answering(|_| says("Resumed.")).await);
    let setup = Setup::new(&model).await.config(&shop.tool("approval = true"));
    let served = restore(&setup, fixture).await;
    // The lease of the process that left the fixture may be younger than this machine's clock.
    setup.database.execute("UPDATE workers SET expires_at = 0").await;
    let app = setup.start().await;

    for (path, then) in served["settled"].as_object().unwrap() {
        let now = app.get(path).await.expect(200);
        assert!(holds(&now, then), "{path} was {then}, and is {now}");
        if then["status"].as_str().is_some_and(|status| status != "awaiting_approval") {
            assert!(holds(&app.events(then).await.finish().await, then), "{path} replays differently");
        }
        for artifact in now["tool_calls"][0]["artifacts"].as_array().into_iter().flatten() {
            let picture = app.get(&format!("{path}/artifacts/{}", artifact["artifact_id"].as_str().unwrap())).await;
            assert_eq!((picture.headers["content-type"].as_bytes(), &picture.body), (&b"image/png"[..], &json!("PNG")));
            assert_eq!(
                json!(setup.database.column::<String>("SELECT name FROM files").await),
                json!([artifact["name"]])
            );
            pictures -= 1;
        }
    }
    assert_eq!(pictures, 0);
    let found = app.get("/api/conversations/long/search?q=locker").await.expect(200);
    assert!(found["items"].to_string().contains("4417"), "{found}");

    let approval = format!("{}/approvals/call_1", run_path(&served["parked"]));
    app.post(&approval, json!({"approve": true})).await.expect(200);
    for run in ["parked", "running", "queued"] {
        assert_eq!(app.until(&served[run], "completed").await["answer"], "Resumed.");
    }
    assert_eq!(app.until(&served["running"], "completed").await["tool_calls"][0]["status"], "interrupted");
    assert_eq!((shop.seen().len(), shop.refunds_by(&served["parked"])), (1, 1));
}
