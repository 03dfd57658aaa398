//! How a run is asked for, and what is refused before any model is called.

mod flaws;

use axum::http::Method;

use crate::support::*;

const CALL: &str = "/api/agent/call_agent";

async fn echo() -> Provider {
    Provider::answering(|asked| says(asked.last_user())).await
}

#[tokio::test]
async fn fields_come_from_the_query_a_json_body_or_a_form() {
    let model = echo().await;
    let app = Errand::with(&model).await;
    let post = |path: &str| app.request(Method::POST, path);
    let fields = [("user_input", "2 + 2 = 四"), ("tools", "clock, calculator"), ("max_steps", "3")];
    let body = json!({"user_input": "2 + 2 = 四", "tools": ["clock"], "max_steps": 3, "mode": null});
    let requests = [
        post(CALL).query(&fields),
        post(CALL).form(&fields),
        post(CALL).json(&body),
        post(CALL).header("content-type", "application/x-www-form-urlencoded").body(body.to_string()),
        post(CALL).header("content-type", "application/json; charset=utf-8").body(format!("\u{feff}{body}\r\n")),
        post(CALL).query(&fields[..1]).json(&json!({"mode": "react"})),
        app.request(Method::GET, "/api/llm/ask").query(&fields[..1]),
    ];
    for request in requests {
        assert_eq!(Reply::of(request).await.expect(200)["answer"], "2 + 2 = 四");
    }
    assert_eq!(model.asked().pop().unwrap().0.get("tools"), None, "`ask` offers no tools");
}

#[tokio::test]
async fn a_bad_field_is_refused_by_name_without_a_model_call() {
    let model = echo().await;
    let app = Errand::with(&model).await;
    let bad = [
        ("user_input", json!(" \n")),
        ("user_input", json!(7)),
        ("user_input", json!(null)),
        ("conversaton_id", json!("c")),
        ("conversation_id", json!("")),
        ("conversation_id", json!("a\nb")),
        ("conversation_id", json!("x".repeat(129))),
        ("agent", json!("nobody")),
        ("mode", json!("fast")),
        ("reflection", json!(true)),
        ("tools", json!(["teleport"])),
        ("model", json!("nowhere/model")),
        ("max_steps", json!(0)),
        ("max_steps", json!(51)),
        ("max_steps", json!("many")),
        ("output_schema", json!("{")),
        ("output_schema", json!({"type": "colour"})),
        ("output_schema", json!({"$ref": "file:///schema.json"})),
    ];
    for (name, value) in bad {
        let mut body = json!({"user_input": "Hi"});
        body[name] = value;
        let detail = app.post(CALL, body).await.problem(422, "invalid_field");
        assert!(detail.contains(name), "{name}: {detail}");
    }
    assert!(app.post(CALL, json!({})).await.problem(422, "invalid_field").contains("user_input"));
    let twice = app.post(&format!("{CALL}?user_input=a"), json!({"user_input": "b"})).await;
    assert!(twice.problem(422, "invalid_field").contains("user_input"));
    for broken in [r#"{"user_input": "Hi""#, "[1]", "nonsense"] {
        let request = app.request(Method::POST, CALL).header("content-type", "application/json").body(broken);
        Reply::of(request).await.problem(400, "malformed_body");
    }
    app.get("/api/llm/ask?user_input=caf%E9").await.problem(400, "malformed_body");
    assert_eq!(Reply::of(app.request(Method::HEAD, "/api/llm/ask?user_input=Hi")).await.status, 405);
    app.get(CALL).await.problem(405, "method_not_allowed");
    app.get("/api/nothing").await.problem(404, "route_not_found");

    assert_eq!(model.asked().len(), 0);
    assert_eq!(app.get("/api/conversations").await.expect(200), json!({"items": [], "next_cursor": null}));
}

#[tokio::test]
async fn with_no_provider_reachable_the_caller_learns_why_and_the_message_is_kept() {
    let nothing = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let app = Setup::bare().await.env("OLLAMA_API_BASE_URL", format!("http://{nothing}")).start().await;
    let reply = app.post(CALL, json!({"user_input": "Hi", "conversation_id": "c"})).await;

    let problem = reply.body.clone();
    assert!(reply.problem(502, "providers_unavailable").contains("API_KEY"), "{problem}");
    assert_eq!(problem["attempts"], json!([{"provider": "ollama", "kind": "unreachable"}]));
    assert_eq!(app.until(&problem, "failed").await["error"]["code"], "providers_unavailable");
    assert_eq!(app.messages("c").await, [("user".into(), "Hi".into())]);
}

#[tokio::test]
async fn a_repeated_request_gets_the_first_ones_run() {
    let model = echo().await;
    let app = Errand::with(&model).await;
    let once = app.with_header("idempotency-key", "k1");
    let runs = futures_util::future::join_all((0..8).map(|_| once.call("Hi"))).await;

    assert!(runs.iter().all(|run| run["run_id"] == runs[0]["run_id"] && run["answer"] == "Hi"));
    assert_eq!(once.stream("Hi").await.finish().await["run_id"], runs[0]["run_id"]);
    once.post(CALL, json!({"user_input": "Other"})).await.problem(422, "idempotency_key_reused");
    assert_eq!(model.asked().len(), 1);
    assert_eq!(app.get("/api/conversations").await.body["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn runs_are_listed_newest_first_by_conversation_and_status() {
    let gate = Gate::default();
    let model = Provider::scripted([says("1"), says("2"), says("3"), says("4").after(&gate)]).await;
    let app = Errand::with(&model).await;
    for (text, conversation) in [("one", "a"), ("two", "b"), ("three", "a")] {
        app.call(json!({"user_input": text, "conversation_id": conversation})).await;
    }
    for (text, status) in [("four", "running"), ("five", "queued")] {
        assert_eq!(app.start(json!({"user_input": text, "conversation_id": "b"})).await["status"], status);
    }
    let listed =
        async |query: &str| column(&app.get(&format!("/api/runs?{query}")).await.expect(200)["items"], "user_input");

    assert_eq!(listed("conversation_id=a").await, json!(["three", "one"]));
    assert_eq!(listed("status=running").await, json!(["four"]));
    assert_eq!(listed("status=queued&conversation_id=b").await, json!(["five"]));
    let first = app.get("/api/runs?status=completed&limit=2").await.expect(200);
    assert_eq!(column(&first["items"], "answer"), json!(["3", "2"]));
    assert_eq!(
        listed(&format!("status=completed&cursor={}", first["next_cursor"].as_str().unwrap())).await,
        json!(["one"])
    );
    for bad in ["limit=0", "limit=501", "cursor=x", "status=done", "colour=red"] {
        app.get(&format!("/api/runs?{bad}")).await.problem(422, "invalid_field");
    }
}

#[tokio::test]
async fn a_run_has_the_fields_that_the_openapi_document_gives_it() {
    let model = echo().await;
    let app = Errand::with(&model).await;
    let schemas = app.get("/openapi.json").await.expect(200)["components"]["schemas"].take();
    let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let streamed = app.stream("Hi").await.finish().await;
    for run in [&streamed, &app.call("Hi").await, &app.get("/api/runs").await.expect(200)["items"][0]] {
        assert_eq!(names(run), names(&schemas["Run"]["properties"]));
    }
    for holder in ["Update", "List_Run"] {
        assert!(schemas[holder].to_string().contains(r##""#/components/schemas/Run""##), "{holder}");
    }
}

#[tokio::test]
async fn the_openapi_document_is_pinned() {
    let printed = Setup::bare().await.run(&["openapi"], "").await.stdout;
    let pinned = include_str!("../../openapi/openapi.json");
    assert!(printed == pinned, "the API has changed: cargo run -- openapi > openapi/openapi.json");
}
