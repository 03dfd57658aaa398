//! Conversations that take many transactions to import.

use std::process::Stdio;

use crate::support::{memory::*, *};

const ROWS: &str = "SELECT count(*) FROM messages";

fn with_messages(setup: &Setup, texts: impl IntoIterator<Item = String>) -> Setup {
    setup.clone().file("in/c/conversation.json", json!(dialogue(texts)).to_string())
}

/// A database in which `c` has `stored` of the 3,500 messages in its archive.
async fn partly_imported(model: &Provider, stored: usize) -> Setup {
    let setup = Setup::new(model).await.env("CONVERSATION_MEMORY_THRESHOLD", 100_000);
    let first = if stored == 0 { ["export", "out"] } else { ["import", "in"] };
    assert!(with_messages(&setup, numbered(stored)).run(&first, "").await.ok);
    with_messages(&setup, numbered(3500))
}

/// Kills an import that has stored 2,000 messages, and is held at the next by a trigger that does not end.
async fn kill_half_way(setup: &Setup) {
    let endless = match setup.database.is_postgres() {
        true => "pg_sleep(60) IS NULL",
        false => "(SELECT count(*) FROM messages a, messages b, messages c, messages d) = 0",
    };
    setup.database.refuse_inserts("messages", &format!("(CASE WHEN new.idx = 2500 THEN {endless} END)")).await;
    let mut import = setup.command(&["import", "in"]).spawn().unwrap();
    eventually("two batches are stored", async || (setup.database.number(ROWS).await == 2000).then_some(())).await;
    import.kill().await.unwrap();
    if setup.database.is_postgres() {
        let others = "FROM pg_stat_activity WHERE datname = current_database() AND usename = user";
        setup.database.execute(&format!("SELECT pg_terminate_backend(pid) {others} AND pid <> pg_backend_pid()")).await;
    }
    setup.database.allow_inserts("messages").await;
}

async fn message_counts(errand: &Errand) -> Value {
    column(&errand.get("/api/conversations").await.expect(200)["items"], "message_count")
}

#[tokio::test]
async fn an_import_that_fails_half_way_takes_back_what_it_wrote() {
    for stored in [0, 2] {
        let setup = partly_imported(&Provider::scripted([]).await, stored).await;
        setup.database.refuse_inserts("messages", "new.idx = 2500").await;
        assert!(!setup.run(&["import", "in"], "").await.ok);
        assert_eq!(setup.database.number(ROWS).await, stored as i64);
        assert_eq!(setup.database.number("SELECT count(*) FROM conversations").await, stored.min(1) as i64);
    }
}

#[tokio::test]
async fn a_killed_import_shows_nothing_and_can_be_repeated() {
    for (stored, counts) in [(0, json!([])), (2, json!([2]))] {
        let setup = partly_imported(&Provider::scripted([]).await, stored).await;
        kill_half_way(&setup).await;
        let errand = setup.start().await;
        assert_eq!(message_counts(&errand).await, counts);
        errand.get("/api/conversations/%0Ac").await.problem(404, "conversation_not_found");

        let ran = with_messages(&setup, numbered(1500)).run(&["import", "in"], "").await;
        assert_eq!(ran.stdout, format!("conversations: 1, new messages: {}, failed: 0\n", 1500 - stored));
        assert_eq!((message_counts(&errand).await, setup.database.number(ROWS).await), (json!([1500]), 1500));
        assert_eq!(errand.get("/api/conversations/c").await.expect(200)["title"], "<0>");
        assert_eq!(errand.search("c", "1499", 1).await, json!([1499]));
    }
}

#[tokio::test]
async fn a_conversation_goes_on_after_a_killed_import_whose_rows_a_later_one_removes() {
    let model = Provider::answering(|_| says("Noted.")).await;
    let setup = partly_imported(&model, 2).await;
    kill_half_way(&setup).await;
    let errand = setup.start().await;
    errand.say("c", "Is it 1234?").await;
    assert!(!model.last_turn().mentions("<1234>"));
    assert_eq!(errand.search("c", "1235", 9).await, json!([]));

    setup.database.execute("UPDATE conversations SET import_at = import_at - 3600000").await;
    assert!(setup.clone().file("other/d/conversation.json", "[]").run(&["import", "other"], "").await.ok);
    let texts: Vec<_> = errand.messages("c").await.into_iter().map(|(_, text)| text).collect();
    assert_eq!(texts, ["<0>", "<1>", "Is it 1234?", "Noted."]);
    assert_eq!(setup.database.number(ROWS).await, 4);
}

#[tokio::test]
async fn a_message_past_the_limits_is_refused() {
    let setup = Setup::bare().await;
    for (bytes, cause) in [(5 << 20, "messages[1].content is longer than"), (33 << 20, "takes over 32 MiB")] {
        let file =
            format!(r#"[{{"role": "user", "content": "a"}}, {{"role": "user", "content": "{}"}}]"#, "-".repeat(bytes));
        let ran = setup.clone().file("in/c/conversation.json", file).run(&["import", "in"], "").await;
        assert!(!ran.ok && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_does_not_grow_with_the_conversation() {
    let peak_mib = async |setup: &Setup, args: &[&str]| {
        let mut child = setup.command(args).stdout(Stdio::null()).spawn().unwrap();
        let (status, mut peak) = (format!("/proc/{}/status", child.id().unwrap()), 0);
        let exit = eventually("the command ends", async || {
            let status = std::fs::read_to_string(&status).unwrap();
            let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
            peak = kib.map_or(peak, |kib| kib.parse::<i64>().unwrap() >> 10);
            child.try_wait().unwrap()
        });
        assert!(exit.await.success());
        peak
    };
    let mut peaks = Vec::new();
    for mib in [6, 20] {
        // What `recall` returned is not indexed, which would take a debug build most of a minute.
        let findings = format!(r#"[{{"call": "recall", "output": "{}"}}]"#, "-".repeat(1 << 20));
        let message = format!(r#"{{"role": "user", "content": "Hello", "findings": {findings}}}"#);
        let setup = Setup::bare().await.file("in/c/conversation.json", format!("[{}]", vec![message; mib].join(",")));
        peaks.push([peak_mib(&setup, &["import", "in"]).await, peak_mib(&setup, &["export", "out"]).await]);
    }
    assert!((0..2).all(|command| peaks[1][command] < peaks[0][command] + 12), "{peaks:?}");
}
