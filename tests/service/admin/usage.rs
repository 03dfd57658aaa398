//! The ledger, prices and daily caps. A scripted reply uses 100 tokens in and 10 out.

use super::*;

const PRICE: &str = "providers.openai.price = { input = 1000, output = 5000 }";

async fn totals(staff: &Client, query: &str) -> Value {
    let items = staff.items(&format!("/api/admin/usage?{query}"), 1).await;
    let total =
        |it: &Value| json!([it["runs"], it["model_calls"], it["input_tokens"], it["output_tokens"], it["cost_usd"]]);
    items.as_array().unwrap().iter().map(|it| (it["key"].as_str().unwrap(), total(it))).collect()
}

async fn model() -> Provider {
    Provider::answering(|asked| match (asked.last_user(), asked.tool_results().len()) {
        _ if asked.schema_name() == Some("memory") => says(r#"{"summary": "Short.", "facts": [], "open_tasks": []}"#),
        ("Translate", 0) => calls("translate", json!({"text": "Hi", "target_language": "French"})),
        ("Loop", done) => calls("calculator", json!({"expression": format!("{done}+1")})),
        _ => says("Done."),
    })
    .await
}

async fn cause_a_summary(client: &Client) {
    let messages = vec![json!({"role": "user", "content": "Noted"}); 30];
    assert!(client.post("/api/conversations/long/messages", json!({"messages": messages})).await.status < 300);
}

#[tokio::test]
async fn every_request_is_counted_and_outlasts_its_owner() {
    let (model, broken) = (model().await, Provider::answering(|_| Script::error(401, "Bad key")).await);
    let setup = staffed(&model).await.provider("GROQ", &broken).config(&format!("{PRICE}\n[agents.support]"));
    let app = setup.start().await;
    let staff = app.as_staff();
    assert_eq!(
        app.as_ann().call("Translate").await["usage"]["cost_usd"].as_f64().map(|usd| (usd * 100.0).round()),
        Some(45.0)
    );
    app.bearing(BOB_KEY).call(json!({"user_input": "Hi", "agent": "support"})).await;
    cause_a_summary(&app.as_ann()).await;
    eventually("the summary is counted", async || totals(&staff, "group_by=agent").await.get("(summaries)").cloned())
        .await;

    let (ann, bob) = (json!([1, 5, 400, 40, 0.6]), json!([1, 1, 100, 10, 0.15]));
    assert_eq!(totals(&staff, "group_by=owner").await, json!({ANN: ann, "key:bob": bob}));
    let by_agent = json!({"default": [1, 4, 300, 30, 0.45], "support": bob, "(summaries)": [0, 1, 100, 10, 0.15]});
    let by_model = json!({"groq/scripted": [0, 1, 0, 0, null], "openai/scripted": [2, 5, 500, 50, 0.75]});
    assert_eq!(totals(&staff, "group_by=agent").await, by_agent);
    assert_eq!(model.seen().len() + broken.seen().len(), 6);
    let today = jiff::Timestamp::now().strftime("%F").to_string();
    assert_eq!(totals(&staff, &format!("group_by=day&since={today}")).await, json!({&today: [2, 6, 500, 50, 0.75]}));
    assert_eq!(totals(&staff, &format!("until={today}")).await, json!({}));
    assert_eq!(totals(&staff, "group_by=model&since=2999-01-01").await, json!({}));
    let metrics = staff.get("/metrics").await.expect(200);
    for line in [r#"model_calls_total{provider="openai"} 5"#, r#"cost_microdollars_total{provider="openai"} 750000"#] {
        assert!(metrics.as_str().unwrap().contains(line), "{metrics}");
    }

    staff.erase_owner(ANN).await;
    let staff = app.crash_and_restart().await;
    assert_eq!(totals(&staff.as_staff(), "group_by=owner").await, json!({"(erased)": ann, "key:bob": bob}));
    assert_eq!(totals(&staff.as_staff(), "group_by=model").await, by_model);
}

#[tokio::test]
async fn embeddings_count_for_the_owner_of_a_fact_and_for_the_service() {
    let embedder = Mock::start(async |seen| {
        let vectors = vec![json!({"embedding": [1.0, 0.5]}); seen.json()["input"].as_array().unwrap().len()];
        axum::Json(json!({"data": vectors, "usage": {"prompt_tokens": 7}}))
    })
    .await;
    let config =
        "providers.openai.price = { input = 1000, output = 0 }\n[knowledge.help]\ndescription = 'Help.'\npath = 'help'";
    let setup = Setup::bare().await.provider("OPENAI", &embedder).env("EMBEDDING_MODEL", "openai/small");
    let app = setup.config(config).file("help/returns.md", "Returns are free.").start().await;
    app.post("/api/memories", json!({"fact": "I like tea."})).await.expect(201);

    let once = json!([0, 1, 7, 0, 0.007]);
    let both = async || Some(totals(&app, "group_by=owner").await).filter(|it| it.as_object().unwrap().len() == 2);
    assert_eq!(eventually("both are embedded", both).await, json!({"(service)": once, "local": once}));
    assert_eq!(totals(&app, "group_by=agent").await, json!({"(embeddings)": [0, 2, 14, 0, 0.014]}));
    assert_eq!(embedder.seen().len(), 2);
}

#[tokio::test]
async fn a_cap_stops_a_run_under_way_and_holds_on_every_replica() {
    for (cap, amount) in [("ERRAND_DAILY_TOKENS", "300"), ("ERRAND_DAILY_USD", "0.4")] {
        let model = model().await;
        let setup = staffed(&model).await.config(PRICE).env(cap, amount);
        let (first, second) = (setup.start().await, setup.start().await);
        let request = json!({"user_input": "Loop", "conversation_id": "c"});
        let stopped = first.as_ann().post("/api/agent/call_agent", request.clone()).await;
        assert!(stopped.body["run_id"].is_string() && stopped.problem(429, "budget_exceeded").contains(cap));
        assert_eq!(model.seen().len(), 3);

        Reply::of(first.as_ann().request(Method::DELETE, "/api/conversations/c")).await.expect(204);
        let refused = second.as_ann().post("/api/runs", request).await;
        let wait: u64 = refused.headers["retry-after"].to_str().unwrap().parse().unwrap();
        assert!(wait <= 86_400 && refused.problem(429, "budget_exceeded").contains(cap));
        cause_a_summary(&second.as_ann()).await;
        eventually("the summary is refused", async || {
            (first.log() + &second.log()).contains("a job failed").then_some(())
        })
        .await;
        assert_eq!(model.seen().len(), 3);

        second.bearing(BOB_KEY).call("Hi").await;
        setup.database.execute("UPDATE ledger SET day = day - 1").await;
        second.as_ann().call("A new day").await;
    }
}

#[tokio::test]
async fn only_tokens_have_a_cap_by_default_and_zero_lifts_it() {
    let model = model().await;
    let setup = staffed(&model).await;
    let app = setup.start().await;
    for caller in [app.as_ann(), app.as_end_user()] {
        caller.call("Hi").await;
    }
    setup.database.execute("UPDATE ledger SET input_tokens = 1999989").await;
    app.as_end_user().call("One token is left").await;
    app.as_end_user().post("/api/runs", json!({"user_input": "Hi"})).await.problem(429, "budget_exceeded");
    app.as_ann().call("Hi").await;
    app.as_ann().call("Hi").await;
    setup.env("ERRAND_DAILY_TOKENS", 0).start().await.as_end_user().call("Hi").await;
}

#[tokio::test]
async fn a_reported_cost_comes_first_then_the_models_price() {
    let reply = |usage: Value| {
        let chunk = json!({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage});
        Script::raw(200, "text/event-stream", [format!("data: {chunk}\n\ndata: [DONE]\n\n")])
    };
    let cached =
        json!({"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}});
    let model = Provider::scripted([reply(json!({"prompt_tokens": 9, "cost": 0.25})), reply(cached)]).await;
    let own = "providers.openai.models.scripted.price = { input = 1000, output = 2000, cached = 100 }";
    let setup = Setup::new(&model).await.config(&format!("{PRICE}\n{own}"));
    let app = setup.start().await;
    assert_eq!(app.call("Hi").await["usage"]["cost_usd"], 0.25);
    assert_eq!(app.call("Hi").await["usage"]["cost_usd"], 0.3);
    for bad in ["input = -1, output = 1", "input = nan, output = 1", "input = 1", "input = 1, output = 1, cache = 1"] {
        setup
            .clone()
            .config(&format!("providers.openai.price = {{ {bad} }}"))
            .refused_for("providers.openai.price")
            .await;
    }
}

#[tokio::test]
async fn a_commit_that_fails_counts_nothing_twice() {
    let (gate, setup) = (Gate::default(), Setup::bare().await);
    let model = Provider::scripted([says("Hi.").after(&gate)]).await;
    let app = setup.provider("OPENAI", &model).start().await;
    let run = app.start("Hello").await;
    app.setup.database.refuse_inserts("ledger", "new.dimension = 'owner'").await;
    gate.open();
    eventually("a commit has failed", async || app.log().contains("waiting for the database").then_some(())).await;
    app.setup.database.allow_inserts("ledger").await;
    app.until(&run, "completed").await;
    assert_eq!(totals(&app, "group_by=agent").await, json!({"default": [1, 1, 100, 10, null]}));
}
