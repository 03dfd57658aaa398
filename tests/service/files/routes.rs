//! `/api/files`, files on the start routes, and artifacts.

use super::*;
use crate::support::callers::{ALICE_KEY, BOB_KEY};

#[tokio::test]
async fn a_file_of_any_length_comes_back_whole_from_another_replica() {
    let studio = Studio::open().await;
    let (first, second) = (studio.setup.start().await, studio.setup.start().await);
    for length in [0, 1, 256 << 10, (256 << 10) + 1, 5_000_000] {
        let file = upload(&first, "data.bin", &noise(length)).await.expect(201);
        assert_eq!((&file["name"], &file["bytes"]), (&json!("data.bin"), &json!(length)));
        assert!(download(&second, &path_of(&file)).await == noise(length), "{length}");
    }
    let page = second.get("/api/files?limit=2").await.expect(200);
    assert_eq!(column(&page["items"], "bytes"), json!([5_000_000, (256 << 10) + 1]));
    let rest = listed(&second, &format!("?cursor={}", page["next_cursor"].as_str().unwrap())).await;
    assert_eq!(column(&rest, "bytes"), json!([256 << 10, 1, 0]));

    delete(&second, &path_of(&rest[0])).await.expect(204);
    first.get(&path_of(&rest[0])).await.problem(404, "file_not_found");
    delete(&first, &path_of(&rest[0])).await.problem(404, "file_not_found");
}

#[tokio::test]
async fn a_browser_runs_nothing_in_a_download() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let cases = [
        ("page.html", b"<script>1</script>".to_vec(), "text/html", "attachment"),
        ("page.svg", b"<svg/>".to_vec(), "image/svg+xml", "attachment"),
        ("code.js", b"1".to_vec(), "text/plain", "attachment"),
        ("really-a-png.jpg", png(), "image/png", "inline"),
    ];
    for (name, bytes, media_type, linked) in cases {
        let file = upload(&app, name, &bytes).await.expect(201);
        for (path, disposition) in [(&*path_of(&file), "attachment"), (file["url"].as_str().unwrap(), linked)] {
            let headers = app.get(path).await.headers;
            assert_eq!(headers["content-type"], media_type);
            assert_eq!(
                headers["content-disposition"],
                format!("{disposition}; filename=\"{name}\"; filename*=UTF-8''{name}")
            );
            assert_eq!(headers["content-security-policy"], "sandbox; default-src 'none'");
            assert_eq!(headers["x-content-type-options"], "nosniff");
        }
    }
}

#[tokio::test]
async fn every_start_route_takes_files_by_id_and_in_a_form() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let uploaded = upload(&app, "cat.png", &png()).await.expect(201);
    let id = uploaded["file_id"].as_str().unwrap();
    for route in ["llm/ask", "llm/stream_llm", "agent/call_agent", "agent/stream_agent", "runs"] {
        let conversation = route.replace('/', "-");
        let fields: [Field; 4] = [
            ("files", Some("sales.csv"), CSV),
            ("user_input", None, "Größe?".as_bytes()),
            ("files", None, id.as_bytes()),
            ("files", Some(""), b""),
        ];
        let reply = post_form(&app, &format!("/api/{route}?conversation_id={conversation}"), &fields).await;
        assert!(reply.status < 300, "{reply:?}");
        let asked = &app.get(&format!("/api/conversations/{conversation}/messages")).await.body["items"][0];
        assert_eq!(asked["content"], "Größe?");
        assert_eq!(column(&asked["files"], "name"), json!(["sales.csv", "cat.png"]));
        assert_eq!(column(&asked["files"], "media_type"), json!(["text/csv", "image/png"]));
        assert_eq!(download(&app, &path_of(&asked["files"][0])).await, CSV);
    }
    assert!(studio.model.asked()[0].0.to_string().contains("sales.csv"));

    app.call(json!({"user_input": " ", "files": [id], "conversation_id": "alone"})).await;
    assert_eq!(app.get("/api/conversations/alone").await.body["title"], "cat.png");
    assert_eq!(column(&listed(&app, "?conversation_id=alone").await, "file_id"), json!([id]));
    assert_eq!(studio.model.refusals(), [""; 0]);
}

#[tokio::test]
async fn a_repeated_form_gets_the_first_run_unless_its_file_differs() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let client = app.with_header("idempotency-key", "once");
    let send = async |bytes: &[u8]| {
        post_form(&client, "/api/agent/call_agent", &[("user_input", None, b"Hi"), ("files", Some("a.bin"), bytes)])
            .await
    };
    let (first, rows) = (send(&noise(600_000)).await.expect(200), stored_rows(&app.setup).await);
    assert_eq!(send(&noise(600_000)).await.expect(200)["run_id"], first["run_id"]);
    assert_eq!(stored_rows(&app.setup).await, rows);
    send(&noise(600_001)).await.problem(422, "idempotency_key_reused");
    assert_eq!(column(&listed(&app, "").await, "bytes"), json!([600_000]));
}

#[tokio::test]
async fn a_file_is_its_owners_alone() {
    let studio = Studio::open().await;
    let app = studio.setup.clone().with_keys().start().await;
    let (alice, bob) = (app.bearing(ALICE_KEY), app.bearing(BOB_KEY));
    let file = upload(&alice, "sales.csv", CSV).await.expect(201);
    for other in [bob, alice.with_header("x-user-id", "ann")] {
        other.get(&path_of(&file)).await.problem(404, "file_not_found");
        delete(&other, &path_of(&file)).await.problem(404, "file_not_found");
        other
            .post("/api/runs", json!({"user_input": "Hi", "files": [file["file_id"]]}))
            .await
            .problem(404, "file_not_found");
        let message = json!({"role": "user", "content": [{"type": "file", "file": {"file_id": file["file_id"]}}]});
        other.post("/v1/chat/completions", json!({"messages": [message]})).await.expect(404);
        assert_eq!(listed(&other, "").await, json!([]));
    }
    assert_eq!(download(&alice, &path_of(&file)).await, CSV);
}

#[tokio::test]
async fn an_artifacts_link_opens_it_alone_without_a_header_and_from_another_site() {
    let studio = Studio::open().await;
    let app = studio.setup.clone().with_keys().env("ERRAND_BASE_PATH", "/errand").start().await;
    let alice = app.bearing(ALICE_KEY);
    let mut events = alice.stream("Draw").await;
    let streamed = events.until("tool_result").await["artifacts"][0].take();
    let artifact = &events.finish().await["tool_calls"][0]["artifacts"][0];
    assert_eq!(artifact["file_id"], artifact["artifact_id"]);
    assert_eq!(download(&alice, &path_of(artifact)).await, png());

    let (page, link) = (app.with_header("sec-fetch-site", "cross-site"), artifact["url"].as_str().unwrap());
    assert!(link.starts_with("/errand/files/") && link.contains(artifact["name"].as_str().unwrap()), "{link}");
    assert_eq!(download(&page, link).await, png());
    assert_eq!(download(&page, streamed["url"].as_str().unwrap()).await, png());

    let other = upload(&alice, "sales.csv", CSV).await.expect(201);
    let swapped = link.replace(artifact["file_id"].as_str().unwrap(), other["file_id"].as_str().unwrap());
    for wrong in [&*swapped, link.split('?').next().unwrap()] {
        app.get(wrong).await.problem(401, "invalid_token");
    }
    delete(&alice, &path_of(artifact)).await.expect(204);
    app.get(link).await.problem(404, "file_not_found");

    let brief = app.setup.clone().env("ERRAND_FILE_LINK_DAYS", "0.00001").start().await;
    let link = listed(&brief.bearing(ALICE_KEY), "").await[0]["url"].take();
    eventually("the link expires", async || (app.get(link.as_str()?).await.status == 401).then_some(())).await;
}
