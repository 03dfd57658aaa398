//! What an operator sees and relies on: logs, metrics, traces, a path prefix and an orderly stop.

use axum::http::Method;

use crate::support::{callers::ALICE_KEY, *};

/// Calculates, tries a tool that does not exist, and answers.
async fn calculating() -> Provider {
    Provider::answering(|asked| match asked.tool_results().len() {
        0 => calls_all([("calculator", json!({"expression": "1234567*2"})), ("invented", json!({}))]),
        _ => says("A confidential answer."),
    })
    .await
}

fn lines(app: &Errand) -> Vec<Value> {
    app.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn stop(app: &mut Errand) {
    app.signal(libc::SIGTERM);
    assert!(app.exited().await.success());
}

#[tokio::test]
async fn a_run_logs_two_lines_that_name_its_request_and_itself() {
    let model = calculating().await;
    let mut app = Errand::with(&model).await;
    let reply = app.with_header("x-request-id", "r-1").post("/api/agent/call_agent", json!({"user_input": "Hi"})).await;
    assert_eq!(reply.headers["x-request-id"], "r-1");
    let odd = app.with_header("x-request-id", "\"odd\"").get("/healthz").await;
    assert_eq!(odd.headers["x-request-id"].len(), 16);
    stop(&mut app).await;

    let mut about_it: Vec<_> = lines(&app).into_iter().filter(|line| line["request_id"].is_string()).collect();
    about_it.sort_by_key(|line| line["message"].to_string());
    let about_it = Value::from(about_it);
    assert_eq!(column(&about_it, "message"), json!(["request", "run stopped"]));
    assert_eq!(column(&about_it, "status"), json!([200, "completed"]));
    assert_eq!(column(&about_it, "request_id"), json!(["r-1", "r-1"]));
    assert_eq!(column(&about_it, "run_id"), json!([reply.body["run_id"], reply.body["run_id"]]));
}

#[tokio::test]
async fn the_fullest_log_holds_no_prompt_key_or_token() {
    let (broken, model) = (Provider::answering(|_| Script::error(400, "confidential")).await, calculating().await);
    let setup = Setup::new(&model).await.provider("GROQ", &broken);
    let mut app = setup.with_keys().env("RUST_LOG", "trace").start().await;
    let alice = app.bearing(ALICE_KEY).with_header("x-user-id", "confidential");
    let run = alice.post("/api/agent/call_agent?user_input=confidential&conversation_id=confidential", json!({})).await;
    let url = run.body["events_url"].as_str().unwrap();
    app.get(url).await.expect(200);
    alice.get("/api/conversations/confidential").await.expect(200);
    alice.get("/confidential").await.expect(404);
    app.bearing("confidential").get("/api/runs").await.expect(401);
    stop(&mut app).await;

    for secret in ["confidential", "1234567*2", ALICE_KEY, "secret-key-of", url.rsplit('.').next().unwrap()] {
        assert!(!app.log().contains(secret), "{secret}");
    }
    let failure = lines(&app).into_iter().find(|line| line["message"] == "a provider failed").unwrap();
    assert_eq!(failure["run_id"], run.body["run_id"]);
}

#[tokio::test]
async fn metrics_count_runs_tokens_and_tools_under_labels_that_no_caller_chooses() {
    let (gate, model) = (Gate::default(), calculating().await);
    let held = gate.clone();
    let slow = Provider::answering(move |_| says("Late.").after(&held)).await;
    let setup = Setup::new(&model).await.provider("GROK", &slow);
    let app = setup.env("LLM_PROVIDERS", "openai,grok").start().await;
    app.call(json!({"user_input": "Hi", "mode": "react", "model": "openai/invented"})).await;
    app.get("/invented").await.expect(404);
    for _ in 0..2 {
        app.start(json!({"user_input": "Hi", "conversation_id": "c", "model": "grok"})).await;
    }
    gate.until_holding(1).await;

    let text = app.get("/metrics").await.expect(200);
    let text = text.as_str().unwrap();
    for line in [
        r#"errand_runs_total{status="completed"} 1"#,
        r#"errand_tokens_total{provider="openai",kind="input"} 200"#,
        r#"errand_cost_microdollars_total{provider="openai"} 0"#,
        r#"errand_tool_calls_total{tool="calculator",status="ok"} 1"#,
        r#"errand_tool_duration_seconds_count{tool="calculator"} 1"#,
        r#"errand_provider_up{provider="openai"} 1"#,
        r#"errand_http_requests_total{route="/api/runs",status="202"} 2"#,
        r#"errand_first_token_seconds_bucket{le="+Inf"} 1"#,
        "errand_runs_active 1",
        "errand_runs_queued 1",
    ] {
        assert!(text.lines().any(|it| it == line), "{line} in {text}");
    }
    assert!(!text.contains("invented"), "{text}");
}

#[tokio::test]
async fn traces_continue_the_callers_and_are_sent_only_when_asked_for() {
    let (collector, model) = (Mock::saying("").await, calculating().await);
    let dotenv = format!("OTEL_EXPORTER_OTLP_ENDPOINT={}\nOTEL_EXPORTER_OTLP_HEADERS=x-team=red", collector.url);
    let setup = Setup::new(&model).await.file(".env", dotenv);
    let trace = "the caller's one";
    let hex: String = trace.bytes().map(|byte| format!("{byte:02x}")).collect();
    for disabled in [true, false] {
        assert_eq!(collector.seen().len(), 0);
        let mut app = setup.clone().env("OTEL_SDK_DISABLED", disabled).start().await;
        let caller = app.with_header("traceparent", &format!("00-{hex}-00000000000000aa-01"));
        caller.call(json!({"user_input": "confidential", "mode": "react"})).await;
        stop(&mut app).await;
    }

    let seen = collector.seen();
    assert_eq!((seen[0].uri.path(), seen[0].header("x-team")), ("/v1/traces", Some("red")));
    let sent: String = seen.iter().map(|seen| String::from_utf8_lossy(&seen.body)).collect();
    for name in ["POST /api/agent/call_agent", "invoke_agent default", "chat scripted", "execute_tool calculator"] {
        assert!(sent.contains(name), "{name} in {sent}");
    }
    assert_eq!((sent.matches(trace).count(), sent.matches("gen_ai.usage.input_tokens").count()), (5, 3));
    assert!(!sent.contains("confidential") && !sent.contains("1234567*2"));
    setup.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").refused_for("OTEL_EXPORTER_OTLP_PROTOCOL").await;
}

#[tokio::test]
async fn under_a_path_prefix_every_link_leads_back_to_the_service() {
    let model = calculating().await;
    let app = Setup::new(&model).await.env("ERRAND_BASE_PATH", "tools/errand/").start().await;
    let prefixed = Client::new(format!("{}/tools/errand", app.url));
    for client in [&prefixed, &app] {
        let run = client.call("Hi").await;
        let url = run["events_url"].as_str().unwrap();
        assert!(url.starts_with("/tools/errand/api/runs/"), "{url}");
        Events::open(app.request(Method::GET, url)).await.finish().await;
    }
    assert_eq!(prefixed.get("/openapi.json").await.expect(200)["servers"], json!([{"url": "/tools/errand"}]));
    assert_eq!(prefixed.request(Method::GET, "").send().await.unwrap().url().path(), "/tools/errand/");
    app.get("/tools/errands/healthz").await.expect(404);

    let page = prefixed.get("/docs/").await.expect(200);
    let links: Vec<_> = page.as_str().unwrap().split('"').filter(|part| part.starts_with("docs/")).collect();
    assert_eq!(links.len(), 5);
    for link in links {
        prefixed.get(&format!("/{link}")).await.expect(200);
    }
    let initializer = prefixed.get("/docs/swagger-initializer.js").await.expect(200).to_string();
    assert!(!initializer.contains("://") && !page.to_string().contains("//"), "{initializer}");
}

/// A proxy or a compressor that buffers turns a stream into one lump at its end.
#[tokio::test]
async fn a_stream_is_never_compressed_and_tells_proxies_not_to_buffer_it() {
    let model = calculating().await;
    let app = Errand::with(&model).await;
    let reply = app.with_header("accept-encoding", "gzip, br").get("/api/agent/stream_agent?user_input=Hi").await;
    assert_eq!(reply.headers["x-accel-buffering"], "no");
    assert_eq!(reply.headers["cache-control"], "no-cache, no-transform");
    assert!(!reply.headers.contains_key("content-encoding"));
}

#[tokio::test]
async fn on_sigterm_new_work_is_refused_and_running_work_finishes() {
    let gate = Gate::default();
    let model = Provider::scripted([says("Done.").after(&gate)]).await;
    let mut app = Errand::with(&model).await;
    let mut stream = app.stream("Hi").await;
    gate.until_holding(1).await;
    app.signal(libc::SIGTERM);
    eventually("it is not ready", async || (app.get("/readyz").await.status == 503).then_some(())).await;
    app.get("/healthz").await.expect(200);
    app.post("/api/runs", json!({"user_input": "More"})).await.problem(503, "draining");
    gate.open();
    assert_eq!(stream.finish().await["answer"], "Done.");
    assert!(app.exited().await.success());
}
