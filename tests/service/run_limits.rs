//! A run that reaches a limit still answers, and `output_schema` holds or the run fails.

use crate::support::*;

/// Calls the calculator for as long as it has tools, with the same sum or a new one each time.
async fn tireless(same: bool) -> Provider {
    Provider::answering(move |asked| match asked.tools().as_slice() {
        [] => says("The best I have."),
        _ => calls(
            "calculator",
            json!({"expression": format!("40 + {}", if same { 0 } else { asked.tool_results().len() })}),
        ),
    })
    .await
}

fn ending(run: &Value) -> Value {
    json!([run["status"], run["stop_reason"], run["answer"], run["usage"]["model_calls"]])
}

#[tokio::test]
async fn at_the_step_limit_one_last_call_without_tools_answers() {
    for mode in ["plan", "react"] {
        let model = tireless(false).await;
        let app = Errand::with(&model).await;
        let run = app.stream(json!({"user_input": "Count", "max_steps": 2, "mode": mode})).await.finish().await;
        assert_eq!(ending(&run), json!(["completed", "step_limit", "The best I have.", 3]));
        assert!(model.asked()[2].last_user().contains("41"), "it is told what is known");
    }
}

#[tokio::test]
async fn the_same_call_with_the_same_result_is_warned_of_and_then_stopped() {
    for mode in ["plan", "react"] {
        let model = tireless(true).await;
        let run = Errand::with(&model).await.call(json!({"user_input": "Count", "mode": mode})).await;
        assert_eq!(ending(&run), json!(["completed", "step_limit", "The best I have.", 4]));
        assert!(model.asked()[2].tool_results()[1].contains("You made this call before"));
    }
}

#[tokio::test]
async fn the_token_budget_ends_a_run() {
    let model = tireless(false).await;
    let run = Setup::new(&model).await.env("AGENT_TOKEN_BUDGET", 200).start().await.call("Count").await;
    assert_eq!(ending(&run), json!(["completed", "token_budget", "The best I have.", 3]));
}

#[tokio::test]
async fn the_deadline_ends_a_model_call_that_hangs() {
    let never = Gate::default();
    let held = never.clone();
    let model = Provider::answering(move |asked| match asked.is_planner() {
        true => says("Well, ").then_waits(&held),
        false => says("Out of time."),
    })
    .await;
    let app = Setup::new(&model).await.env("AGENT_TIMEOUT_SECS", 1).start().await;
    assert_eq!(ending(&app.stream("Hi").await.finish().await), json!(["completed", "deadline", "Out of time.", 2]));
    never.until_holding(0).await;
}

#[tokio::test]
async fn if_the_last_call_gives_nothing_a_fixed_sentence_names_the_limit() {
    let model = Provider::scripted([calls("clock", json!({}))]).await;
    let run = Errand::with(&model).await.call(json!({"user_input": "Time?", "max_steps": 1})).await;
    assert_eq!(run["answer"], "I could not finish. The step limit for this run was reached.");
}

#[tokio::test]
async fn an_answer_cut_off_by_the_output_limit_is_marked() {
    let model = Provider::scripted([says("It was a dark").finishing("length")]).await;
    assert_eq!(
        ending(&Errand::with(&model).await.call("A story").await),
        json!(["completed", "length", "It was a dark", 1])
    );
}

fn with_schema() -> Value {
    let schema = json!({"type": "object", "required": ["sum"], "properties": {"sum": {"type": "integer"}}});
    json!({"user_input": "Add", "output_schema": schema})
}

#[tokio::test]
async fn an_answer_that_satisfies_the_schema_needs_no_further_call() {
    let model = Provider::scripted([says("```json\n{\"sum\": 4}\n```")]).await;
    assert_eq!(Errand::with(&model).await.call(with_schema()).await["output"], json!({"sum": 4}));
}

#[tokio::test]
async fn any_other_answer_is_restated_until_it_does() {
    let model = Provider::scripted([says("It is four."), says(r#"{"sum": "four"}"#), says(r#"{"sum": 4}"#)]).await;
    let app = Errand::with(&model).await;
    assert_eq!(app.stream(with_schema()).await.finish().await["output"], json!({"sum": 4}));
    let last = &model.asked()[2];
    assert!(last.schema_name() == Some("output") && last.last_user().contains("/sum") && last.mentions("It is four."));
}

#[tokio::test]
async fn a_run_fails_rather_than_give_output_that_breaks_the_schema() {
    let model = Provider::answering(|_| says("{}")).await;
    let reply = Errand::with(&model).await.post("/api/llm/ask", with_schema()).await;
    assert!(reply.problem(502, "output_invalid").contains("sum"));
    assert_eq!(model.asked().len(), 3);
}

#[tokio::test]
async fn a_recursive_schema_works_and_one_that_multiplies_its_checks_is_refused() {
    let model = Provider::scripted([says(r#"{"next": {"next": {}}}"#)]).await;
    let app = Errand::with(&model).await;
    let list = json!({"type": "object", "properties": {"next": {"$ref": "#"}}});
    assert_eq!(
        app.call(json!({"user_input": "Hi", "output_schema": list})).await["output"]["next"],
        json!({"next": {}})
    );

    let twice = |n: u32| (format!("d{n}"), json!({"anyOf": vec![json!({"$ref": format!("#/$defs/d{}", n + 1)}); 2]}));
    let definitions: Value = (0..30).map(twice).chain([("d30".into(), json!({"type": "string"}))]).collect();
    let request = json!({"user_input": "Hi", "output_schema": {"$ref": "#/$defs/d0", "$defs": definitions}});
    assert!(app.post("/api/llm/ask", request).await.problem(422, "invalid_field").contains("written out"));
}

#[tokio::test]
async fn failed_and_cancelled_model_calls_count_in_the_usage_of_the_run_and_its_conversation() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Provider::answering(move |asked| match asked.last_user() {
        "Fail" => says("Half a").cut_off(),
        _ => says("Slowly ").then_waits(&held),
    })
    .await;
    let app = Errand::with(&model).await;
    let mut events = app.stream(json!({"user_input": "Wait", "conversation_id": "c"})).await;
    events.until_text("Slowly").await;
    let cancelled = app.post(&format!("{}/cancel", client::run_path(&events.seen[0])), json!({})).await.expect(200);
    let failed = app.stream(json!({"user_input": "Fail", "conversation_id": "c"})).await.finish().await;

    let conversation = app.get("/api/conversations/c").await.expect(200);
    for (counted, calls) in [(cancelled, 1), (failed, 3), (conversation, 4)] {
        let usage = &counted["usage"];
        assert!(usage["model_calls"] == calls && usage["input_tokens"].as_u64() > Some(100), "{counted}");
    }
    assert_eq!(model.seen().len(), 4);
}
