//! `errand backup`, and `errand export --all`.

use std::{cell::Cell, os::unix::fs::PermissionsExt};

use futures_util::future::join_all;

use super::*;
use crate::support::{
    database::Database,
    shop::{Shop, refunds},
};

/// As the manual says for each database. Gives the URL of the restored one.
async fn back_up_and_restore(setup: &Setup) -> String {
    let ran = setup.run(&["backup", "copy.db"], "").await;
    let copy = setup.folder().join("copy.db");
    if !setup.database.is_postgres() {
        assert!(ran.ok && copy.metadata().unwrap().permissions().mode() & 0o777 == 0o600, "{ran:?}");
        return format!("sqlite://{}", copy.display());
    }
    assert!(!ran.ok && ran.stderr.contains("pg_dump"), "{ran:?}");
    let (restored, copy) = (Database::create(setup.folder()).await.url, copy.display());
    let script = format!(
        "pg_dump --format=custom --file={copy} {} && pg_restore --no-owner --dbname={restored} {copy}",
        setup.database.url
    );
    assert!(tokio::process::Command::new("bash").args(["-c", &script]).status().await.unwrap().success());
    restored
}

#[tokio::test]
async fn a_backup_taken_under_load_restores_to_a_service_that_resumes_its_runs() {
    let (shop, gate) = (Shop::open().await, Gate::default());
    let held = gate.clone();
    let model = Provider::answering(move |asked| match (asked.last_user(), asked.tool_results().len()) {
        ("Refund", 0) => refunds("A"),
        ("Wait", _) => says("Done.").after(&held),
        _ => says("Done."),
    })
    .await;
    let setup = Setup::new(&model).await.config(&shop.tool("approval = true")).env("ERRAND_LEASE_SECS", 2);
    let mut app = setup.start().await;
    let parked = app.post("/api/agent/call_agent", json!({"user_input": "Refund"})).await.expect(202);
    for input in ["Wait", "Queued"] {
        app.start(json!({"user_input": input, "conversation_id": "c"})).await;
    }

    let (is_done, answered) = (Cell::new(false), Cell::new(0));
    let load = async |_| {
        while !is_done.get() {
            app.call("Hi").await;
            answered.set(answered.get() + 1);
        }
    };
    let backing_up = async {
        let before = eventually("there is load", async || Some(answered.get()).filter(|runs| *runs >= 12)).await;
        let url = back_up_and_restore(&setup).await;
        is_done.set(true);
        (before, url)
    };
    let (_, (answered_before, url)) = tokio::join!(join_all((0..6).map(load)), backing_up);
    app.kill().await;
    gate.open();

    let restored = setup.env("DATABASE_URL", url).start().await;
    restored.post(&format!("{}/approvals/call_1", admin_path(&parked)), json!({"approve": true})).await.expect(200);
    let runs = restored.items("/api/runs", 500).await;
    assert!(runs.as_array().unwrap().len() >= answered_before + 3);
    for run in runs.as_array().unwrap() {
        assert_eq!(restored.until(run, "completed").await["answer"], "Done.");
    }
    assert_eq!((restored.messages("c").await.len(), shop.seen().len()), (4, 1));
    let found = restored.get("/api/conversations/c/search?q=queued").await.expect(200);
    assert!(found.to_string().contains("Queued"), "{found}");
}

#[tokio::test]
async fn a_backup_overwrites_nothing_and_makes_up_no_database() {
    let model = Provider::scripted([says("Hi.")]).await;
    let setup = Setup::new(&model).await.env("DATABASE_URL", "sqlite://live.db");
    let refusal = async |file| {
        let ran = setup.run(&["backup", file], "").await;
        assert!(!ran.ok, "{ran:?}");
        ran.stderr
    };
    assert!(refusal("copy.db").await.contains("no database at live.db"));
    assert!(setup.run(&["ask", "Hello"], "").await.ok);
    assert!(refusal("live.db").await.contains("live.db exists"));
    assert!(refusal("nowhere/copy.db").await.contains("cannot write in"));
}

#[tokio::test]
async fn every_owner_is_exported_and_imported_again() {
    let model = Provider::answering(|_| says("Hello.")).await;
    let app = staffed(&model).await.start().await;
    let callers = |app: &Client| {
        let user = |id| app.bearing(ALICE_KEY).with_header("x-user-id", id);
        [user("ann"), user("ANN"), user("../ann"), app.as_end_user(), app.bearing(BOB_KEY)]
    };
    for (number, caller) in callers(&app).iter().enumerate() {
        caller.call(json!({"user_input": format!("I am {number}"), "conversation_id": "c"})).await;
    }
    let ran = app.setup.run(&["export", "--all", "saved"], "").await;
    assert!(ran.ok && ran.stdout.contains("conversations: 5") && ran.stderr.is_empty(), "{ran:?}");

    let (other, saved) = (staffed(&model).await, app.setup.folder().join("saved"));
    let ran = other.run(&["import", "--all", saved.to_str().unwrap()], "").await;
    assert!(ran.ok, "{ran:?}");
    let other = other.start().await;
    for (number, caller) in callers(&other).iter().enumerate() {
        assert_eq!(caller.messages("c").await[0].1, format!("I am {number}"));
    }
}
