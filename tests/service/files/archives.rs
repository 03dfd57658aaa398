//! Files in an export, and its import.

use super::*;

/// A conversation `c` with two versions of `a.bin` and a picture, exported to `saved`.
async fn exported(studio: &Studio) -> Errand {
    let app = studio.setup.start().await;
    for (question, bytes) in [("Draw", noise(600_000)), ("Hi", noise(7))] {
        let fields = [("user_input", None, question.as_bytes()), ("files", Some("a.bin"), &bytes)];
        post_form(&app, "/api/agent/call_agent?conversation_id=c", &fields).await.expect(200);
    }
    assert!(app.setup.run(&["export", "saved"], "").await.ok);
    app
}

#[tokio::test]
async fn files_are_exported_and_imported_once_however_often_that_is_done() {
    let studio = Studio::open().await;
    let app = exported(&studio).await;
    let (saved, elsewhere) = (app.setup.folder().join("saved"), Setup::new(&studio.model).await.start().await);
    for app in [&app, &elsewhere, &elsewhere] {
        let ran = app.setup.run(&["import", saved.to_str().unwrap()], "").await;
        assert!(ran.ok, "{ran:?}");
        assert_eq!(column(&listed(app, "").await, "bytes"), json!([7, png().len(), 600_000]));
        assert_eq!(app.setup.database.number("SELECT count(*) FROM conversation_files").await, 3);
        let first = &app.get("/api/conversations/c/messages").await.body["items"][0]["files"][0];
        assert!(download(app, &path_of(first)).await == noise(600_000));
    }

    assert!(app.setup.run(&["import", "saved", "--owner", "alice"], "").await.ok);
    delete(&app, "/api/conversations/c").await.expect(204);
    let keyed = app.setup.clone().with_keys().start().await;
    let alice = keyed.bearing(callers::ALICE_KEY);
    assert_eq!(download(&alice, &path_of(&listed(&alice, "?conversation_id=c").await[1])).await, png());
}

#[tokio::test]
async fn an_archive_whose_file_is_missing_or_a_link_is_not_imported() {
    let studio = Studio::open().await;
    let app = exported(&studio).await;
    let (saved, elsewhere) = (app.setup.folder().join("saved"), Setup::new(&studio.model).await.start().await);
    let file = saved.join("c/files").join(listed(&app, "").await[0]["file_id"].as_str().unwrap()).join("a.bin");
    std::fs::remove_file(&file).unwrap();
    for cause in ["No such file", "not a regular file"] {
        let ran = elsewhere.setup.run(&["import", saved.to_str().unwrap()], "").await;
        assert!(!ran.ok && ran.stderr.contains("a.bin") && ran.stderr.contains(cause), "{ran:?}");
        std::os::unix::fs::symlink(app.setup.folder().join("errand.toml"), &file).ok();
    }
    elsewhere.get("/api/conversations/c").await.expect(404);
    assert_eq!(listed(&elsewhere, "").await, json!([]));
}

#[tokio::test]
async fn an_import_leaves_the_newest_file_of_a_name_in_the_workspace() {
    let studio = Studio::open().await;
    let (app, elsewhere) = (studio.setup.start().await, Setup::new(&studio.model).await.start().await);
    for version in ["old", "new"] {
        app.send_files("Hi", &[("a.txt", version.as_bytes())]).await.expect(200);
        assert!(app.setup.run(&["export", version], "").await.ok);
    }
    delete(&app, &path_of(&listed(&app, "").await[1])).await.expect(204);
    for (target, versions) in [(&app, &["old"][..]), (&elsewhere, &["old", "new", "old"][..])] {
        for version in versions {
            let ran = target.setup.run(&["import", app.setup.folder().join(version).to_str().unwrap()], "").await;
            assert!(ran.ok, "{ran:?}");
        }
        target.send_files("And now?", &[]).await.expect(200);
        let asked = studio.model.asked().pop().unwrap();
        assert!(asked.mentions("> new") && !asked.mentions("> old"), "{asked:?}");
        assert_eq!(listed(target, "?conversation_id=c").await.as_array().unwrap().len(), 2);
    }
}
