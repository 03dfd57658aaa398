//! Names that are only labels, and forms that are not what they should be.

use ::errand::domain::{file_name, numbered_names};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

#[tokio::test]
async fn a_name_is_only_a_label() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let (long, shortened) = ("é".repeat(300) + ".csv", "é".repeat(98) + ".csv");
    let names = [
        ("../../x.csv", "x.csv"),
        (r"C:\Users\ann\Größe (neu).csv", "Größe (neu).csv"),
        ("..", "file"),
        ("report\u{202e}vsc.exe", "reportvsc.exe"),
        ("Cafe\u{301}; 100%.csv", "Café; 100%.csv"),
        (&long, &shortened),
    ];
    for (label, name) in names {
        let file = upload(&app, label, CSV).await.expect(201);
        assert_eq!(file["name"], name);
        assert_eq!(download(&app, file["url"].as_str().unwrap()).await, CSV);
    }

    let part = |name: &str, text: &str| json!({"type": "file", "filename": name, "url": format!("data:,{text}")});
    let parts = [part("a\0.csv", "1"), part("a.csv", "2"), part("x/a.csv", "3")];
    app.post("/api/ai-sdk", json!({"id": "c", "messages": [{"role": "user", "parts": parts}]})).await.expect(200);
    let files = &app.get("/api/conversations/c/messages").await.body["items"][0]["files"];
    assert_eq!(column(files, "name"), json!(["a.csv", "a (2).csv", "a (3).csv"]));
    assert_eq!(download(&app, &path_of(&files[2])).await, b"3");
}

#[tokio::test]
async fn a_form_that_is_wrong_is_refused_by_its_cause_and_nothing_is_listed() {
    let studio = Studio::open().await;
    let app = studio.setup.start().await;
    let (file, question): (Field, Field) = (("file", Some("a.csv"), CSV), ("user_input", None, b"Hi"));
    let (long, many) = (vec![b'a'; 3 << 20], vec![("files", Some("a.csv"), CSV); 101]);
    let wrong: [(&str, &[Field], u16, &str); 9] = [
        ("/api/files", &[], 422, "file=@"),
        ("/api/files", &[("file", None, b"sales.csv")], 422, "file=@"),
        ("/api/files", &[file, file], 422, "one multipart field"),
        ("/api/runs", &[question, file], 422, "as `files`"),
        ("/api/runs", &[question, ("files", None, b"sales.csv")], 422, "files[0]"),
        ("/api/runs", &[question, question], 422, "twice"),
        ("/api/runs", &[("user_input", None, b"\xff")], 400, "not UTF-8"),
        ("/api/runs", &[("user_input", None, &long)], 413, "Send less"),
        ("/api/runs", &many, 422, "at most 100"),
    ];
    // A refusal that comes before the end of its request closes the connection.
    let connect = || Client::new(app.url.clone());
    for (path, fields, status, cause) in wrong {
        let detail = post_form(&connect(), path, fields).await.expect(status)["detail"].to_string();
        assert!(detail.contains(cause), "{detail}");
    }
    for body in [form(&[file])[..90].to_vec(), long] {
        let request = connect().request(Method::POST, "/api/files").header("content-type", MULTIPART).body(body);
        assert!(Reply::of(request).await.problem(400, "malformed_body").contains("multipart"));
    }
    app.post("/api/files", json!({})).await.problem(415, "unsupported_media_type");
    assert_eq!((listed(&app, "").await, studio.model.asked().len()), (json!([]), 0));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_label_gives_one_short_path_component(label in r"([./\\ \x00\n\x1b\u{202e}\u{301}aé界]|\.csv|a{90}){0,20}") {
        for name in numbered_names(&file_name(&label)).take(3) {
            let components: Vec<_> = std::path::Path::new(&name).components().collect();
            prop_assert_eq!(components, [std::path::Component::Normal(name.as_ref())]);
            let is_safe = name.len() <= 200 && !name.contains(char::is_control) && !name.contains(['\\', '\u{202e}']);
 prop_assert!(is_safe, "{name:?}");
        }
    }
}
