//! What the model saw.

use super::*;

async fn calls_of(app: &Client, run: &Value) -> Value {
    app.items(&format!("{}/model_calls", admin_path(run)), 2).await
}

#[tokio::test]
async fn each_request_is_kept_as_it_was_sent_with_its_reply_or_error() {
    let broken = Provider::answering(|_| Script::error(401, "Bad key secret-key-of-GROQ")).await;
    let translation = json!({"text": "Hi", "target_language": "French"});
    let model =
        Provider::scripted([calls("translate", translation.clone()), says("Salut"), says("It is Salut.")]).await;
    let config =
        "agents.default.instructions = 'Be terse.'\nproviders.openai.extras = { temperature = 0.5, token = 'hush' }";
    let setup = Setup::new(&model).await.provider("GROQ", &broken).config(config);
    let app = setup.start().await;
    let run = app.call("Translate Hi \0").await;
    setup.clone().config("agents.default.instructions = 'Be wordy.'");
    let app = app.crash_and_restart().await;

    let recorded = calls_of(&app, &run).await;
    assert_eq!(column(&recorded, "task"), json!(["lead", "lead", "tool", "lead"]));
    assert_eq!(column(&recorded, "provider"), json!(["groq", "openai", "openai", "openai"]));
    for (call, Asked(sent)) in recorded.as_array().unwrap().iter().zip([broken.asked(), model.asked()].concat()) {
        assert_eq!((&call["request"]["messages"], &call["request"]["tools"]), (&sent["messages"], &sent["tools"]));
    }
    let refusal = json!({"kind": "auth", "status": 401, "reason": "Bad key […]"});
    assert_eq!(column(&recorded, "error"), json!([refusal, null, null, null]));
    assert_eq!((&recorded[0]["reply"], &recorded[3]["reply"]["text"]), (&Value::Null, &json!("It is Salut.")));
    assert_eq!(recorded[1]["reply"]["calls"][0]["arguments"], translation.to_string());
    assert_eq!(
        (&recorded[1]["request"]["temperature"], &recorded[1]["usage"]["input_tokens"]),
        (&json!(0.5), &json!(100))
    );
    assert!(!recorded.to_string().contains("secret-key") && !recorded.to_string().contains("hush"));
}

#[tokio::test]
async fn a_cancelled_request_is_kept_as_far_as_it_came_until_its_conversation_is_erased() {
    let model = Provider::scripted([says("So far ").then_waits(&Gate::default())]).await;
    let app = Errand::with(&model).await;
    let mut events = app.stream(json!({"user_input": "Go on", "conversation_id": "c"})).await;
    events.until_text("So far").await;
    let run = app.post(&format!("{}/cancel", admin_path(&events.seen[0])), json!({})).await.expect(200);

    let call = &calls_of(&app, &run).await[0];
    assert_eq!(call["reply"], json!({"text": "So far ", "calls": [], "finish": null}));
    assert!(call["error"]["kind"].is_null() && call["error"]["reason"].is_string(), "{call}");
    Reply::of(app.request(Method::DELETE, "/api/conversations/c")).await.expect(204);
    app.get(&format!("{}/model_calls", admin_path(&run))).await.problem(404, "run_not_found");
    assert_eq!(app.setup.database.number("SELECT count(*) FROM prompt_blocks").await, 0);
}

#[tokio::test]
async fn what_is_stored_grows_with_the_conversation_and_not_with_its_square() {
    let model = Provider::answering(|asked| says(&format!("Noted {}.", asked.messages().len()))).await;
    let app = Setup::new(&model).await.env("CONVERSATION_MEMORY_THRESHOLD", 100).start().await;
    let database = &app.setup.database;
    let stored =
        "SELECT (SELECT sum(length(body)) FROM prompt_blocks) + (SELECT sum(length(body)) FROM tool_declarations)
                  + (SELECT sum(length(model_calls)) FROM events)";
    let mut sizes = Vec::new();
    for turn in 0..16 {
        app.call(json!({"user_input": format!("{turn} {}", "word ".repeat(1000)), "conversation_id": "c"})).await;
        sizes.push(database.number(stored).await);
    }
    assert!(model.asked()[15].0.to_string().len() > 50_000, "the history was sent");
    assert!(sizes.windows(2).all(|pair| pair[1] - pair[0] < 9_000), "{sizes:?}");
    let declared = database.number("SELECT count(*) FROM tool_declarations").await;
    app.call("Another conversation").await;
    assert_eq!(database.number("SELECT count(*) FROM tool_declarations").await, declared);
}

#[tokio::test]
async fn recording_can_be_turned_off() {
    let model = Provider::scripted([says("Hi.")]).await;
    let app = Setup::new(&model).await.env("ERRAND_RECORD_MODEL_CALLS", "off").start().await;
    assert_eq!(calls_of(&app, &app.call("Hello").await).await, json!([]));
    assert_eq!(app.items("/api/admin/usage", 50).await[0]["model_calls"], 1);
}
