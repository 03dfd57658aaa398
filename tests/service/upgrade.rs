//! A database of format 1 is migrated only when no process of the version that wrote it is left.

use std::{fs, path::Path, process::Stdio};

use rustix::process::Signal;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
    time::timeout,
};

use crate::{signals::send, support::*};

/// The fixture, with a lease that lasts until the test ends it.
async fn used_by_an_old_process(model: &Provider) -> Setup {
    let (setup, fixture) =
        (Setup::new(model).await, Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"));
    if setup.database.is_postgres() {
        setup.database.execute(&fs::read_to_string(fixture.join("postgres.sql")).unwrap()).await;
    } else {
        fs::write(setup.folder().join("errand.db"), fs::read(fixture.join("sqlite.db")).unwrap()).unwrap();
    }
    setup.database.execute(&format!("UPDATE workers SET expires_at = {}", i64::MAX)).await;
    setup
}

/// Starts a command, and returns once it has said what it waits for.
async fn waiting(setup: &Setup, args: &[&str]) -> Child {
    let mut child =
        setup.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    let line = timeout(PATIENCE, lines.next_line()).await.expect("it says why it waits").unwrap().unwrap();
    assert!(line.contains("an older Errand is using it") && line.contains("Stop every older process"), "{line}");
    child
}

async fn schema_version(setup: &Setup) -> i64 {
    setup.database.number("SELECT max(version) FROM _sqlx_migrations").await
}

#[tokio::test]
async fn new_processes_wait_for_the_old_lease_to_end_and_not_for_each_other() {
    for ending in ["DELETE FROM workers", "UPDATE workers SET expires_at = 1"] {
        let model = Provider::answering(|_| says("Upgraded.")).await;
        let setup = used_by_an_old_process(&model).await;
        let (first, second) = tokio::join!(waiting(&setup, &["ask", "One"]), waiting(&setup, &["ask", "Two"]));
        let old_process_leaves = async {
            assert_eq!((schema_version(&setup).await, model.asked().len()), (2, 0));
            setup.database.execute(ending).await;
        };
        let (app, other, ()) = tokio::join!(setup.start(), setup.start(), old_process_leaves);

        for ask in [first, second] {
            assert_eq!(timeout(PATIENCE, ask.wait_with_output()).await.unwrap().unwrap().stdout, b"Upgraded.\n");
        }
        assert!(schema_version(&setup).await > 2);
        assert_eq!(other.call("Three").await["answer"], "Upgraded.");
        assert!(!app.messages("long").await.is_empty());
    }
}

#[tokio::test]
async fn sigterm_ends_the_wait_and_leaves_the_database_as_it_was() {
    let model = Provider::scripted([]).await;
    let setup = used_by_an_old_process(&model).await;
    for (args, code) in [(&["serve"][..], 0), (&["ask", "Hi"], 1), (&["chat"], 1)] {
        let mut child = waiting(&setup, args).await;
        send(&child, Signal::TERM);
        assert_eq!(timeout(PATIENCE, child.wait()).await.unwrap().unwrap().code(), Some(code), "{args:?}");
    }
    assert_eq!(schema_version(&setup).await, 2);
    assert_eq!(setup.database.number("SELECT count(*) FROM workers").await, 1);
}

#[tokio::test]
async fn an_old_process_that_was_only_paused_can_write_to_no_run_afterwards() {
    let setup = used_by_an_old_process(&Provider::scripted([]).await).await;
    let old_writes = [
        "INSERT INTO events (run, seq, format, body) SELECT id, 0, 1, '[]' FROM runs WHERE false",
        "UPDATE runs SET mail = mail + 1 WHERE false",
    ];
    for statement in old_writes {
        setup.database.execute(statement).await;
    }
    setup.database.execute("UPDATE workers SET expires_at = 1").await;
    let _app = setup.start().await;
    for statement in old_writes {
        assert!(setup.database.try_execute(statement).await.is_err(), "{statement}");
    }
}
