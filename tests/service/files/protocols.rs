//! Files in and out on `/v1`, the AI SDK's route and AG-UI.

use super::*;
use crate::support::protocols::Frames;

const COMPLETIONS: &str = "/v1/chat/completions";

fn user(parts: Value) -> Value {
    json!({"role": "user", "content": parts})
}

fn picture_part() -> Value {
    json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{PNG_BASE64}")}})
}

fn file_part(name: &str, bytes: &[u8]) -> Value {
    json!({"type": "file", "file": {"filename": name, "file_data": BASE64_STANDARD.encode(bytes)}})
}

/// The URL of the Markdown picture that ends `text`.
fn last_link(text: &str) -> &str {
    assert!(text.lines().last().unwrap().starts_with("![picture-"), "{text}");
    text.rsplit_once("](").unwrap().1.strip_suffix(')').unwrap()
}

/// The files of the conversation that was used last.
async fn newest_files(app: &Client) -> Value {
    let conversation = &app.get("/api/conversations").await.body["items"][0]["conversation_id"];
    listed(app, &format!("?conversation_id={}", conversation.as_str().unwrap())).await
}

#[tokio::test]
async fn each_protocols_parts_become_the_conversations_files() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let (uploaded, csv) = (upload(&app, "a.csv", CSV).await.expect(201), BASE64_STANDARD.encode(CSV));
    let source = |kind: &str, value: &Value| json!({"type": kind, "value": value, "mimeType": "text/csv"});
    let cases = [
        (COMPLETIONS, picture_part(), "picture-", png()),
        (COMPLETIONS, file_part("b.csv", CSV), "b.csv", CSV.into()),
        (
            COMPLETIONS,
            json!({"type": "file", "file": {"file_data": format!("data:text/csv;base64,{csv}")}}),
            "file-",
            CSV.into(),
        ),
        (COMPLETIONS, json!({"type": "file", "file": {"file_id": uploaded["file_id"]}}), "a.csv", CSV.into()),
        ("/api/ai-sdk", json!({"type": "file", "filename": "c.txt", "url": "data:,a%20b"}), "c.txt", b"a b".into()),
        ("/api/ai-sdk", json!({"type": "file", "url": uploaded["url"]}), "a.csv", CSV.into()),
        ("/api/ag-ui", json!({"type": "document", "source": source("data", &json!(csv))}), "file-", CSV.into()),
        (
            "/api/ag-ui",
            json!({"type": "document", "source": source("file", &uploaded["file_id"])}),
            "a.csv",
            CSV.into(),
        ),
        ("/api/ag-ui", json!({"type": "binary", "filename": "d.png", "data": PNG_BASE64}), "d.png", png()),
    ];
    for (number, (route, part, name, bytes)) in cases.into_iter().enumerate() {
        let body = json!({"threadId": number.to_string(), "messages": [user(json!([part]))]});
        assert!(app.post(route, body).await.expect(200).to_string().contains("Done."), "{part}");
        let file = &newest_files(&app).await[0];
        assert!(file["name"].as_str().unwrap().starts_with(name), "{part}: {file}");
        assert_eq!(download(&app, &path_of(file)).await, bytes, "{part}");
    }
    assert_eq!(studio.model.refusals(), [""; 0]);
}

#[tokio::test]
async fn a_picture_that_a_tool_made_reaches_every_client() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let body = |stream| json!({"threadId": "t", "stream": stream, "messages": [user(json!("Draw"))]});
    let stream = async |route| Frames::post(&app, route, body(true)).await.finish().await;

    let whole = app.post(COMPLETIONS, body(false)).await.expect(200)["choices"][0]["message"].take();
    let chunks = stream(COMPLETIONS).await.joined("/choices/0/delta/content");
    assert!(chunks.starts_with("Done.\n\n![") && whole["content"].as_str().unwrap().starts_with("Done.\n\n!["));
    let (ai_sdk, ag_ui) = (stream("/api/ai-sdk").await, stream("/api/ag-ui").await);
    assert_eq!(ai_sdk.of_type("file")[0]["mediaType"], "image/png");
    let links = [
        last_link(whole["content"].as_str().unwrap()),
        last_link(&chunks),
        ai_sdk.of_type("file")[0]["url"].as_str().unwrap(),
        last_link(ag_ui.of_type("TEXT_MESSAGE_CONTENT").pop().unwrap()["delta"].as_str().unwrap()),
        ag_ui.of_type("CUSTOM")[0]["value"]["url"].as_str().unwrap(),
    ];
    for link in links {
        assert!(link.starts_with(&app.url), "{link}");
        assert_eq!(download(&app, link).await, png());
    }

    let format = json!({"type": "json_object"});
    let asked = json!({"messages": [user(json!("Draw, and answer as JSON"))], "response_format": format});
    let message = &app.post(COMPLETIONS, asked).await.expect(200)["choices"][0]["message"];
    assert_eq!(message["content"], r#"{"done":true}"#);
    assert_eq!(download(&app, message["artifacts"][0]["url"].as_str().unwrap()).await, png());
}

#[tokio::test]
async fn a_link_has_the_address_by_which_users_reach_the_service() {
    let studio = Studio::open().await;
    let setup = studio.setup.clone().with_keys().env("ERRAND_BASE_PATH", "/e");
    for (public_url, start) in
        [("", "https://chat.example/e/files/"), ("https://a.example/b/", "https://a.example/b/files/")]
    {
        let app = setup.clone().env("ERRAND_PUBLIC_URL", public_url).start().await;
        let proxied = app.with_header("x-forwarded-proto", "https").with_header("host", "chat.example");
        let reply =
            proxied.bearing(callers::ALICE_KEY).post(COMPLETIONS, json!({"messages": [user(json!("Draw"))]})).await;
        let content = reply.expect(200)["choices"][0]["message"]["content"].take();
        assert!(last_link(content.as_str().unwrap()).starts_with(start), "{content}");
    }
}

#[tokio::test]
async fn a_history_brings_its_files_back_without_storing_them_again() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let mut messages = vec![user(json!([{"type": "text", "text": "Draw"}, file_part("sales.csv", CSV)]))];
    let answer = app.post(COMPLETIONS, json!({"messages": messages})).await.expect(200)["choices"][0]["message"].take();
    let (files, rows) = (newest_files(&app).await, stored_rows(&app.setup).await);

    messages.extend([answer, user(json!("And now?"))]);
    app.post(COMPLETIONS, json!({"messages": messages})).await.expect(200);
    assert_eq!(column(&newest_files(&app).await, "file_id"), column(&files, "file_id"));
    assert_eq!((files.as_array().unwrap().len(), stored_rows(&app.setup).await), (2, rows));
    assert!(!studio.model.asked().pop().unwrap().0.to_string().contains("token="));

    delete(&app, &path_of(&files[0])).await.expect(204);
    app.post(COMPLETIONS, json!({"messages": messages})).await.expect(200);
    assert_eq!(column(&newest_files(&app).await, "name"), json!(["sales.csv"]));
}

#[tokio::test]
async fn a_file_that_is_too_large_refuses_its_own_turn_and_no_later_one() {
    let studio = Studio::open().await;
    let app = studio.setup.clone().env("ERRAND_MAX_FILE_MIB", 5).start().await;
    let sending = |length| user(json!([file_part("a.bin", &noise(length))]));
    app.post(COMPLETIONS, json!({"messages": [sending(5 << 20)]})).await.expect(200);
    let refusal = app.post(COMPLETIONS, json!({"messages": [sending(6 << 20)]})).await.expect(413);
    assert_eq!(refusal["error"]["code"], "file_too_large");
    app.post(COMPLETIONS, json!({"messages": [sending(6 << 20), user(json!("Hi"))]})).await.expect(200);
    assert!(studio.model.asked().pop().unwrap().mentions("cannot be read: file a.bin"));

    let padded = format!(r#"{{"messages": [{}], "other": [{}0]}}"#, user(json!("Hi")), "0,".repeat(3 << 20));
    let refusal = Reply::of(app.request(Method::POST, COMPLETIONS).body(padded)).await.expect(413);
    assert_eq!(refusal["error"]["code"], "body_too_large");
}

#[tokio::test]
async fn a_picture_that_is_given_by_its_address_is_not_fetched_unasked() {
    let (studio, site) = (Studio::open().await, Mock::saying("A picture").await);
    let app = studio.setup.start().await;
    let url = format!("{}/cat.png", site.url);
    let part = json!({"type": "image_url", "image_url": {"url": url}});
    app.post(COMPLETIONS, json!({"messages": [user(json!([part]))]})).await.expect(200);
    assert!(studio.model.asked()[0].mentions(&url) && site.seen().is_empty());
}

#[tokio::test]
async fn a_history_brings_in_a_hundred_files_however_many_it_names() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let part = json!({"type": "file", "url": upload(&app, "a.csv", CSV).await.expect(201)["file_id"]});
    let many = user(json!(vec![part; 5000]));
    app.post(COMPLETIONS, json!({"messages": [many]})).await.expect(422);
    app.post(COMPLETIONS, json!({"messages": [many, user(json!("Hi"))]})).await.expect(200);
    assert_eq!(app.setup.database.number("SELECT count(*) FROM conversation_files").await, 100);
    assert!(studio.model.asked()[0].0.to_string().contains("4900 files"));
}

#[tokio::test]
async fn an_unknown_id_of_any_form_refuses_its_own_turn_and_no_later_one() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    for id in ["file-abc", "01a2e1d4-0000-7000-8000-000000000000"] {
        let sending = user(json!([{"type": "file", "file": {"file_id": id}}]));
        let refusal = app.post(COMPLETIONS, json!({"messages": [sending]})).await.expect(404);
        assert_eq!(refusal["error"]["code"], "file_not_found");
        app.post(COMPLETIONS, json!({"messages": [sending, user(json!("Hi"))]})).await.expect(200);
        assert!(studio.model.asked().pop().unwrap().mentions("cannot be read: file"));

        let sending = user(json!([{"type": "document", "source": {"type": "file", "value": id}}]));
        app.post("/api/ag-ui", json!({"threadId": "t", "messages": [sending]})).await.expect(404);
    }
}
