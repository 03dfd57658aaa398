//! What one caller, or all of them together, may ask of a process. scripts/checks/load adds a memory cap.

use axum::http::Method;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::support::{
    callers::{ALICE_KEY, BOB_KEY},
    client::run_path,
    shop::{Shop, refunds},
    *,
};

async fn held_model(gate: &Gate) -> Provider {
    let gate = gate.clone();
    Provider::answering(move |asked| match (asked.last_user(), asked.tool_results().len()) {
        ("Refund it", 0) => refunds("A"),
        ("Refund it", _) => says("Refunded."),
        _ => says("Hi.").after(&gate),
    })
    .await
}

async fn try_start(client: &Client) -> Reply {
    client.post("/api/runs", json!({"user_input": "Hi"})).await
}

/// Checks the problem, and gives its `Retry-After`.
#[track_caller]
fn refused(reply: Reply, status: u16, code: &str) -> u64 {
    let wait = reply.headers.get("retry-after").map(|wait| wait.to_str().unwrap().parse().unwrap());
    reply.problem(status, code);
    wait.unwrap()
}

/// Sends `bytes` and nothing more, and gives all that comes back before the service hangs up.
async fn exchange(app: &Client, bytes: &[u8]) -> String {
    let mut stream = TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    let mut reply = String::new();
    timeout(PATIENCE, stream.read_to_string(&mut reply)).await.unwrap().unwrap();
    reply
}

fn head(length: usize) -> String {
    format!("POST /api/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n")
}

#[tokio::test]
async fn the_rate_limit_is_each_owners_own_and_says_how_long_to_wait() {
    let model = held_model(&Gate::default()).await;
    let app = Setup::new(&model).await.with_keys().env("ERRAND_RATE_LIMIT", 2).start().await;
    let ann = app.bearing(ALICE_KEY).with_header("x-user-id", "ann");
    ann.post("/api/runs", json!({"user_input": " "})).await.problem(422, "invalid_field");
    let once = ann.with_header("idempotency-key", "k");
    let (first, _) = (once.start("Hi").await, ann.start("Hi").await);

    assert!((2..=30).contains(&refused(try_start(&ann).await, 429, "rate_limited")));
    assert_eq!(once.start("Hi").await["run_id"], first["run_id"]);
    ann.post(&format!("{}/cancel", run_path(&first)), json!({})).await.expect(200);
    ann.with_header("x-user-id", "ben").start("Hi").await;
}

#[tokio::test]
async fn a_full_process_refuses_new_runs_but_takes_cancels_and_approvals() {
    let (shop, gate) = (Shop::open().await, Gate::default());
    let model = held_model(&gate).await;
    let app = Setup::new(&model).await.config(&shop.tool("approval = true")).env("ERRAND_MAX_RUNS", 2).start().await;
    let parked = app.post("/api/agent/call_agent", json!({"user_input": "Refund it"})).await.expect(202);
    let admitted = async || Some(try_start(&app).await).filter(|reply| reply.status == 202).map(|reply| reply.body);
    let (first, _) = (eventually("there is room", admitted).await, eventually("there is room", admitted).await);
    gate.until_holding(2).await;
    refused(try_start(&app).await, 503, "overloaded");

    let approval = format!("{}/approvals/{}", run_path(&parked), parked["tool_calls"][0]["call_id"].as_str().unwrap());
    app.post(&approval, json!({"approve": true})).await.expect(200);
    app.until(&parked, "completed").await;
    assert_eq!(app.post(&format!("{}/cancel", run_path(&first)), json!({})).await.expect(200)["status"], "cancelled");
    eventually("there is room again", admitted).await;
}

#[tokio::test]
async fn one_owner_cannot_take_every_stream_and_a_refused_stream_starts_no_run() {
    let model = held_model(&Gate::default()).await;
    let app = Setup::new(&model).await.with_keys().env("ERRAND_MAX_STREAMS", 4).start().await;
    let (alice, bob) = (app.bearing(ALICE_KEY), app.bearing(BOB_KEY));
    let run = alice.start("Hi").await;
    let mut open = vec![alice.events(&run).await, alice.events(&run).await, alice.events(&run).await];
    refused(alice.get(&format!("{}/events", run_path(&run))).await, 429, "too_many_streams");
    open.push(bob.stream("Hi").await);
    refused(bob.get("/api/agent/stream_agent?user_input=Hi").await, 503, "overloaded");
    assert_eq!(app.setup.database.number("SELECT count(*) FROM runs").await, 2);

    open.clear();
    eventually("closed streams make room", async || (try_start(&alice).await.status == 202).then_some(())).await;
}

#[tokio::test]
async fn a_conversation_queues_a_hundred_messages_and_no_more() {
    let model = held_model(&Gate::default()).await;
    let app = Errand::with(&model).await;
    let message = json!({"user_input": "Hi", "conversation_id": "c"});
    for _ in 0..=100 {
        app.start(message.clone()).await;
    }
    refused(app.post("/api/runs", message).await, 429, "queue_full");
}

#[tokio::test]
async fn input_and_schemas_are_taken_up_to_their_limits() {
    let model = held_model(&Gate::default()).await;
    let app = Errand::with(&model).await;
    let input = |bytes| json!({"user_input": "x".repeat(bytes)});
    let schema = |schema| json!({"user_input": "Hi", "output_schema": schema});
    let wide = |bytes| schema(json!({"description": "x".repeat(bytes)}));
    let deep = |levels| schema((1..levels).fold(json!({}), |inner, _| json!({"items": inner})));
    for fitting in [input(1 << 20), wide(65_500), deep(32)] {
        app.start(fitting).await;
    }
    for excessive in [input((1 << 20) + 1), wide(65_536), wide(3 << 20), deep(33), deep(120)] {
        app.post("/api/runs", excessive).await.problem(422, "invalid_field");
    }
    let bottomless = app.request(Method::POST, "/api/runs").body(r#"{"output_schema":"#.repeat(100_000));
    Reply::of(bottomless).await.problem(400, "malformed_body");
}

#[tokio::test]
async fn a_body_over_the_limit_gets_its_refusal_whether_or_not_it_is_announced() {
    let model = held_model(&Gate::default()).await;
    let app = Errand::with(&model).await;
    let padded = |bytes: usize| format!(r#"{{"user_input":"Hi"}}{}"#, " ".repeat(bytes - 19));
    Reply::of(app.request(Method::POST, "/api/runs").body(padded(4 << 20))).await.expect(202);

    let chunked = "POST /api/runs HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n500000\r\n";
    for request in [head(1 << 40), head((4 << 20) + 1) + &padded((4 << 20) + 1), chunked.to_owned() + &padded(5 << 20)]
    {
        let reply = exchange(&app, request.as_bytes()).await;
        assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("body_too_large"), "{reply}");
    }
    let long_head = format!("GET /healthz HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(100_000));
    assert!(exchange(&app, long_head.as_bytes()).await.starts_with("HTTP/1.1 431"));
}

#[tokio::test]
async fn a_slow_request_is_given_up_on_but_a_slow_answer_is_not() {
    let gate = Gate::default();
    let model = held_model(&gate).await;
    let app = Setup::new(&model).await.env("ERRAND_READ_TIMEOUT_SECS", 1).start().await;
    let mut stream = app.stream("Hi").await;
    let unfinished = ["", "GET /healthz HTTP/1.1\r\nHost: loc", &(head(100) + "{")];
    let replies = futures_util::future::join_all(unfinished.map(|request| exchange(&app, request.as_bytes()))).await;
    assert_eq!(replies[..2], ["", ""]);
    assert!(replies[2].starts_with("HTTP/1.1 408"));
    gate.open();
    assert_eq!(stream.finish().await["answer"], "Hi.");
}
