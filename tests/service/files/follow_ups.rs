//! What Python finds and makes, after a file has been through a client, the terminal or an archive.

use super::*;

const DOUBLE: &str = "text = open('a [1].txt').read() * 2; open('a [1].txt', 'w').write(text); print(text)";

/// Doubles the file's text with Python, and answers with the result.
async fn doubling() -> Provider {
    Provider::answering(|asked| match asked.tool_results().pop() {
        Some(result) => says(result.lines().next().unwrap()),
        None => calls("python", json!({"code": DOUBLE})),
    })
    .await
}

#[tokio::test]
async fn a_follow_up_on_v1_works_on_the_file_that_the_last_answer_linked() {
    let model = doubling().await;
    let app = Errand::with(&model).await;
    let file = json!({"type": "file", "file": {"filename": "a [1].txt", "file_data": "data:,x"}});
    let mut messages = vec![json!({"role": "user", "content": [file]})];
    for text in ["xx", "xxxx", "xxxxxxxx"] {
        let reply = app.post("/v1/chat/completions", json!({"messages": messages})).await.expect(200);
        let content = reply["choices"][0]["message"]["content"].as_str().unwrap();
        let link = content.strip_prefix(&format!("{text}\n\n[a \\[1\\].txt](")).expect(content).trim_end_matches(')');
        assert_eq!(download(&app, link).await, text.as_bytes());
        messages
            .extend([json!({"role": "assistant", "content": content}), json!({"role": "user", "content": "Again"})]);
    }
}

#[tokio::test]
async fn the_terminal_overwrites_nothing_and_an_import_keeps_the_newest_of_a_name() {
    let model = doubling().await;
    let (setup, elsewhere) = (Setup::new(&model).await.file("a [1].txt", "x"), Setup::new(&model).await);
    assert!(setup.run(&["ask", "Go", "--conversation", "c", "--file", "a [1].txt", "--save-to", "."], "").await.ok);
    assert!(setup.run(&["ask", "Again", "--conversation", "c", "--save-to", "."], "").await.ok);
    let read = |name| std::fs::read_to_string(setup.folder().join(name)).unwrap();
    assert_eq!(["a [1].txt", "a [1] (2).txt", "a [1] (3).txt"].map(read), ["x", "xx", "xxxx"]);

    let saved = setup.folder().join("saved").display().to_string();
    assert!(setup.run(&["export", &saved], "").await.ok && elsewhere.run(&["import", &saved], "").await.ok);
    assert_eq!(elsewhere.run(&["ask", "Again", "--conversation", "c"], "").await.stdout, "xxxxxxxx\n");
}

#[tokio::test]
async fn a_run_does_not_see_the_file_of_a_message_that_is_queued_behind_it() {
    let gate = Gate::default();
    let double = || calls("python", json!({"code": DOUBLE}));
    let model = Provider::scripted([double().after(&gate), says("Done."), double(), says("Done.")]).await;
    let app = Errand::with(&model).await;
    let mut runs = Vec::new();
    for text in [b"x", b"y"] {
        let fields: [Field; 2] = [("user_input", None, b"Go"), ("files", Some("a [1].txt"), text)];
        runs.push(post_form(&app, "/api/runs?conversation_id=c", &fields).await.expect(202));
    }
    gate.open();
    for (run, text) in runs.iter().zip([b"xx", b"yy"]) {
        let artifact = &app.until(run, "completed").await["tool_calls"][0]["artifacts"][0];
        assert_eq!(download(&app, &path_of(artifact)).await, text);
    }
}

fn sending(text: &str) -> Value {
    json!({"role": "user", "parts": [{"type": "file", "filename": "a [1].txt", "url": format!("data:,{text}")}]})
}

fn saying(role: &str, text: &str) -> Value {
    json!({"role": role, "parts": [{"type": "text", "text": text}]})
}

/// What the model got from Python for these messages, in the thread `t`.
async fn result_of(app: &Errand, model: &Provider, route: &str, mut messages: Value) -> String {
    for message in messages.as_array_mut().unwrap().iter_mut().filter(|_| route == "/api/ag-ui") {
        *message = json!({"role": message["role"], "content": message["parts"]});
    }
    app.post(route, json!({"id": "t", "threadId": "t", "messages": messages})).await.expect(200);
    model.asked().pop().unwrap().tool_results().pop().unwrap().to_owned()
}

#[tokio::test]
async fn an_answer_that_the_client_discarded_leaves_no_file_in_the_workspace() {
    for route in ["/api/ai-sdk", "/api/ag-ui"] {
        let model = doubling().await;
        let app = Errand::with(&model).await;
        for _ in 0..2 {
            let messages = json!([sending("x"), saying("assistant", "Got it."), saying("user", "Double it")]);
            assert_eq!(result_of(&app, &model, route, messages).await.lines().next(), Some("xx"), "{route}");
        }
        let edited = result_of(&app, &model, route, json!([saying("user", "Double it")])).await;
        assert!(edited.contains("FileNotFoundError"), "{route}: {edited}");
        assert_eq!(column(&listed(&app, "?conversation_id=t").await, "bytes"), json!([2, 2, 1]));
    }
}

#[tokio::test]
async fn the_last_file_of_a_name_in_a_history_is_the_one_in_the_workspace() {
    let model = doubling().await;
    let app = Errand::with(&model).await;
    let (answer, question) = (saying("assistant", "Got it."), saying("user", "Double it"));
    let versions = json!({"role": "assistant", "parts": [sending("b")["parts"][0], sending("c")["parts"][0]]});
    for (messages, text) in [
        (json!([sending("a"), answer, sending("b"), answer, sending("a"), answer, question]), "aa"),
        (json!([sending("a"), answer, sending("b"), answer, sending("a")]), "aa"),
        (json!([sending("a"), versions, question]), "cc"),
    ] {
        assert_eq!(result_of(&app, &model, "/api/ai-sdk", messages).await.lines().next(), Some(text));
    }
}
