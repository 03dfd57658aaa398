//! Limits, expiry, erasing, and what a crash leaves.

use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::*;
use crate::support::callers::{ALICE_KEY, BOB_KEY};

const MIB: usize = 1 << 20;

#[tokio::test]
async fn a_file_over_the_limit_is_refused_and_leaves_nothing() {
    let studio = Studio::open().await;
    let app = studio.setup.clone().env("ERRAND_MAX_FILE_MIB", 1).start().await;
    for length in [MIB + 1, 2 * MIB] {
        let detail = upload(&app, "a.bin", &noise(length)).await.problem(413, "file_too_large");
        assert!(detail.contains("1 MiB (ERRAND_MAX_FILE_MIB)"), "{detail}");
        let fields = [("user_input", None, &b"Hi"[..]), ("files", Some("a.bin"), &noise(length))];
        post_form(&app, "/api/runs", &fields).await.problem(413, "file_too_large");
    }
    assert_eq!(stored_rows(&app.setup).await, 0);
    upload(&app, "a.bin", &noise(MIB)).await.expect(201);
}

#[tokio::test]
async fn an_owners_storage_is_limited_however_the_files_come() {
    let studio = Studio::open().await;
    let app = studio.setup.clone().with_keys().env("ERRAND_OWNER_STORAGE_MIB", 1).start().await;
    let (alice, bob) = (app.bearing(ALICE_KEY), app.bearing(BOB_KEY));
    let file = upload(&alice, "a.bin", &noise(MIB)).await.expect(201);
    upload(&alice, "b.bin", b"").await.problem(413, "storage_full");
    let call = &alice.call("Draw").await["tool_calls"][0];
    assert!(
        call["artifacts"] == json!([]) && call["output"].to_string().contains("ERRAND_OWNER_STORAGE_MIB"),
        "{call}"
    );

    let half = noise(MIB / 2 + 1);
    futures_util::future::join_all((0..4).map(|_| upload(&bob, "a.bin", &half))).await;
    assert!(listed(&bob, "").await.as_array().unwrap().len() <= 1);

    delete(&alice, &path_of(&file)).await.expect(204);
    upload(&alice, "b.bin", &noise(MIB)).await.expect(201);
}

#[tokio::test]
async fn by_default_an_owner_has_a_gibibyte_and_the_local_owner_no_limit() {
    let studio = Studio::open().await;
    let (local, keyed) = (studio.setup.start().await, studio.setup.clone().with_keys().start().await);
    let alice = keyed.bearing(ALICE_KEY);
    for client in [&*local, &alice] {
        upload(client, "a.bin", b"a").await.expect(201);
    }
    studio.setup.database.execute(&format!("UPDATE files SET bytes = {}", 1023 * MIB)).await;
    upload(&alice, "b.bin", &noise(MIB + 1)).await.problem(413, "storage_full");
    upload(&alice, "b.bin", &noise(MIB)).await.expect(201);
    upload(&local, "b.bin", &noise(MIB + 1)).await.expect(201);
}

#[tokio::test]
async fn an_upload_expires_unless_a_run_uses_it() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let (used, unused) =
        (upload(&app, "used.csv", CSV).await.expect(201), upload(&app, "b.csv", CSV).await.expect(201));
    app.call(json!({"user_input": "Hi", "files": [used["file_id"]]})).await;
    let kept_for = "SELECT expires_at - created_at FROM files WHERE uses = 0";
    assert_eq!((app.setup.database.number(kept_for).await + 1_800_000) / 3_600_000, 24);

    app.setup.database.execute("UPDATE files SET expires_at = 1").await;
    let _sweeper = app.setup.clone().env("ERRAND_UPLOAD_HOURS", "0.0001").start().await;
    eventually("it is purged", async || (stored_rows(&app.setup).await == 2).then_some(())).await;
    app.get(&path_of(&unused)).await.problem(404, "file_not_found");
    assert_eq!(download(&app, &path_of(&used)).await, CSV);
}

#[tokio::test]
async fn a_file_goes_with_the_last_conversation_that_has_it() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let bytes = "a-secret-figure,".repeat(100_000);
    let file = upload(&app, "sales.bin", bytes.as_bytes()).await.expect(201);
    for (conversation, question) in [("a", "Draw"), ("a", "Again"), ("b", "Hi")] {
        app.call(json!({"user_input": question, "files": [file["file_id"]], "conversation_id": conversation})).await;
    }
    assert_eq!(column(&listed(&app, "?conversation_id=a").await, "media_type")[0], "image/png");

    delete(&app, "/api/conversations/a").await.expect(204);
    assert_eq!(column(&listed(&app, "").await, "name"), json!(["sales.bin"]));
    assert!(download(&app, &path_of(&file)).await == bytes.as_bytes());
    delete(&app, "/api/conversations/b").await.expect(204);
    assert_eq!(stored_rows(&app.setup).await, 0);
    for entry in std::fs::read_dir(app.setup.folder()).unwrap().flatten().filter(|it| it.path().is_file()) {
        let on_disk = std::fs::read(entry.path()).unwrap();
        assert!(memchr::memmem::find(&on_disk, b"a-secret-figure").is_none(), "{entry:?}");
    }
}

#[tokio::test]
async fn a_conversation_goes_on_after_one_of_its_files_is_erased() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let file = upload(&app, "cat.png", &png()).await.expect(201);
    app.call(json!({"user_input": "Look", "files": [file["file_id"]], "conversation_id": "c"})).await;
    delete(&app, &path_of(&file)).await.expect(204);
    assert_eq!(stored_rows(&app.setup).await, 0);
    assert_eq!(app.call(json!({"user_input": "And?", "conversation_id": "c"})).await["answer"], "Done.");
}

#[tokio::test]
async fn an_upload_that_is_broken_off_is_never_seen_and_frees_its_room() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let body = form(&[("file", Some("a.bin"), &noise(2 * MIB))]);
    let mut socket = TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
    let head = format!("Host: localhost\r\nContent-Type: {MULTIPART}\r\nContent-Length: {}", body.len());
    socket.write_all(format!("POST /api/files HTTP/1.1\r\n{head}\r\n\r\n").as_bytes()).await.unwrap();
    socket.write_all(&body[..MIB]).await.unwrap();

    eventually("pieces are stored before the end", async || (stored_rows(&app.setup).await > 2).then_some(())).await;
    assert_eq!(listed(&app, "").await, json!([]));
    assert_eq!(app.call("Hi").await["answer"], "Done.");
    drop(socket);
    eventually("they are deleted", async || (stored_rows(&app.setup).await == 0).then_some(())).await;
}

#[tokio::test]
async fn a_calls_file_appears_with_its_result_or_not_at_all() {
    let studio = Studio::open().await;
    let mut first = studio.setup.clone().env("ERRAND_LEASE_SECS", 2).start().await;
    first.setup.database.refuse_inserts("events", "new.body LIKE '%tool_finished%'").await;
    let run = first.start("Draw").await;
    eventually("the picture is saved", async || (stored_rows(&first.setup).await > 0).then_some(())).await;
    assert_eq!(listed(&first, "").await, json!([]));
    first.kill().await;

    first.setup.database.allow_inserts("events").await;
    let second = first.setup.start().await;
    let artifacts = &second.until(&run, "completed").await["tool_calls"][0]["artifacts"];
    assert_eq!(column(&listed(&second, "").await, "file_id"), column(artifacts, "file_id"));
    assert_eq!(download(&second, &path_of(&artifacts[0])).await, png());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_largest_file_passes_through_without_being_held_in_memory() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let peak_mib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", app.pid())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap() >> 10
    };
    let (before, bytes) = (peak_mib(), noise(MIB).repeat(50));
    let file = upload(&app, "a.bin", &bytes).await.expect(201);
    assert!(download(&app, &path_of(&file)).await == bytes);
    assert!(peak_mib() - before < 20, "{before} MiB, and then {}", peak_mib());
}
