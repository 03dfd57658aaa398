//! Planner, step executor and reflection.

use crate::support::*;

fn sum(id: i64, expression: &str) -> Value {
    json!({"id": id, "description": format!("sum {id}"), "tool": "calculator", "arguments": {"expression": expression}})
}

fn steps(run: &Value, key: &str) -> Value {
    column(&run["plans"][0]["steps"], key)
}

/// An HTTP tool named `lookup` that takes any arguments.
fn lookup(service: &Mock) -> String {
    let parameters = r#"{ type = "object", properties = { key = { type = "string" } } }"#;
    format!(
        "[tools.lookup]\ndescription = 'Look up.'\nmethod = 'GET'\nurl = '{}/'\nparameters = {parameters}",
        service.url
    )
}

#[tokio::test]
async fn a_greeting_takes_one_model_call() {
    let model = Provider::scripted([says("Hello to you.")]).await;
    let run = Errand::with(&model).await.call("Hello").await;

    assert_eq!(
        json!([run["status"], run["stop_reason"], run["answer"], run["provider"], run["plans"], run["tool_calls"]]),
        json!(["completed", "answered", "Hello to you.", "openai", [], []])
    );
    assert_eq!(json!([run["agent"], run["origin"], run["parent_run_id"]]), json!(["default", "api", null]));
    let usage =
        json!({"model_calls": 1, "input_tokens": 100, "output_tokens": 10, "cached_tokens": 0, "cost_usd": null});
    assert_eq!(run["usage"], usage);
    assert_eq!(model.asked().iter().map(Asked::tools).collect::<Vec<_>>(), [default_tools_and(&["submit_plan"])]);
}

#[tokio::test]
async fn three_dependent_tool_steps_take_two_model_calls() {
    let chain = json!([sum(3, "{{step.2}} * 3"), sum(1, "2 - 5"), sum(2, "{{step.1}} ** 2 / 27")]);
    let model = Provider::scripted([plans(chain), says("It is 1.")]).await;
    let run = Errand::with(&model).await.call("Work it out").await;

    assert_eq!(run["usage"]["model_calls"], 2);
    assert_eq!(steps(&run, "depends_on"), json!([[2], [], [1]]));
    let expressions = column(&column(&run["tool_calls"], "arguments"), "expression");
    assert_eq!(expressions, json!(["2 - 5", "(-3) ** 2 / 27", "(1/3) * 3"]));
    assert!(model.asked()[1].tool_results()[0].contains("Step 3 (completed): sum 3\nResult: 1"));
}

#[tokio::test]
async fn independent_steps_run_side_by_side() {
    let gate = Gate::default();
    let held = gate.clone();
    let service = Mock::start(move |_| {
        let held = held.clone();
        async move { held.pass().await }
    })
    .await;
    let step = |id| json!({"id": id, "description": "wait", "tool": "lookup", "arguments": {}});
    let model = Provider::scripted([plans((1..=4).map(step).collect()), says("Done.")]).await;
    let app = Setup::new(&model).await.config(&lookup(&service)).start().await;

    let run = app.start("Go").await;
    gate.until_holding(4).await;
    gate.open();
    let run = app.until(&run, "completed").await;
    assert_eq!((&run["stop_reason"], steps(&run, "result")), (&json!("answered"), json!(vec!["(no output)"; 4])));
}

#[tokio::test]
async fn a_run_makes_at_most_four_model_calls_at_once() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Provider::answering(move |asked| match (asked.is_planner(), asked.tool_results().len()) {
        (true, 0) => plans((1..=6).map(|id| json!({"id": id, "description": "think"})).collect()),
        (true, _) => says("Done."),
        (false, _) => says("A thought.").after(&held),
    })
    .await;
    let app = Errand::with(&model).await;
    let run = app.start("Go").await;
    gate.until_holding(4).await;
    app.get(&client::run_path(&run)).await.expect(200);
    assert_eq!(model.asked().len(), 5);
    gate.open();
    // Without evidence no model is asked for a review.
    assert_eq!(app.until(&run, "completed").await["usage"]["model_calls"], 8);
}

#[tokio::test]
async fn direct_calls_are_a_plan_of_independent_steps() {
    let both = [("calculator", json!({"expression": "121*3+42"})), ("calculator", json!({"expression": "1+1"}))];
    let model = Provider::scripted([calls_all(both), says("405 and 2.")]).await;
    let app = Errand::with(&model).await;
    let mut events = app.stream("Both, please").await;
    let run = events.finish().await;

    assert_eq!(steps(&run, "result"), json!(["405", "2"]));
    assert_eq!(column(&steps(&run, "reflection"), "status"), json!(["pass", "pass"]));
    assert_eq!(model.asked()[1].tool_results(), ["405", "2"]);
    for kind in ["plan", "step_started", "tool_call", "tool_result", "reflection", "step_finished"] {
        assert!(events.kinds().contains(&kind), "{kind}");
    }
}

#[tokio::test]
async fn react_mode_is_the_tool_loop_alone() {
    let model = Provider::scripted([calls("calculator", json!({"expression": "6*7"})), says("42.")]).await;
    let app = Errand::with(&model).await;
    let run = app.call(json!({"user_input": "6 times 7", "mode": "react", "tools": "calculator"})).await;

    assert_eq!((&run["plans"], &run["tool_calls"][0]["output"]), (&json!([]), &json!("42")));
    assert_eq!(model.asked()[0].tools(), ["calculator"]);
}

#[tokio::test]
async fn text_from_a_tool_goes_through_a_model_rather_than_into_code() {
    let service = Mock::saying(r#"{"name": "1); import os", "size": 4}"#).await;
    let plan = json!([
        {"id": 1, "description": "find", "tool": "lookup", "arguments": "{}"},
        {"id": 2, "description": "as data", "tool": "lookup", "arguments": {"key": "{{step.1.name}}"}},
        sum(3, "{{step.1.size}} + 1"),
        sum(4, "{{step.1.name}}"),
    ]);
    let model = Provider::scripted([plans(plan), says("Not a number."), reviews("pass", ""), says("Done.")]).await;
    let run = Setup::new(&model).await.config(&lookup(&service)).start().await.call("Go").await;

    assert_eq!(column(&run["tool_calls"], "arguments"), json!([{}, {"key": "1); import os"}, {"expression": "4 + 1"}]));
    let executor = &model.asked()[1];
    assert!(!executor.is_planner() && executor.last_user().contains("sum 4") && executor.mentions("1); import os"));
}

#[tokio::test]
async fn a_revise_review_leads_to_a_retry_with_its_correction() {
    let plan = json!([sum(1, "6*7"), {"id": 2, "description": "Put it in words", "depends_on": [1]}]);
    let model = Provider::scripted([
        plans(plan),
        says("Forty-one"),
        reviews("revise", "Use the number from step one"),
        says("Forty-two"),
        reviews("pass", ""),
        says("It is forty-two."),
    ])
    .await;
    let run = Errand::with(&model).await.call("6 times 7 in words").await;

    assert_eq!((steps(&run, "attempts"), steps(&run, "result")), (json!([1, 2]), json!(["42", "Forty-two"])));
    let asked = model.asked();
    assert_eq!(asked[2].schema_name(), Some("reflection"));
    assert!(
        asked[3].last_user().contains("Use the number from step one")
            && asked[3].last_user().contains("Put it in words")
    );
}

#[tokio::test]
async fn a_step_that_keeps_failing_ends_and_the_planner_is_told() {
    let model = Provider::answering(|asked| match (asked.is_planner(), asked.tool_results().as_slice()) {
        (true, []) => plans(json!([sum(1, "1/0"), sum(2, "{{step.1}} + 1")])),
        (true, [results]) => says(&format!("It failed. {results}")),
        (false, []) => calls("calculator", json!({"expression": "1/0"})),
        _ => says("It cannot be done."),
    })
    .await;
    let run = Setup::new(&model).await.env("AGENT_MAX_RETRY", 2).start().await.call("Divide").await;

    assert_eq!((steps(&run, "status"), steps(&run, "attempts")), (json!(["failed", "skipped"]), json!([3, 0])));
    assert_eq!(steps(&run, "reflection")[0]["issues"][0]["type"], "execution_failure");
    assert!(run["answer"].as_str().unwrap().starts_with("It failed. Step 1 (failed)"), "{run}");
}

#[tokio::test]
async fn reflection_always_also_reviews_tool_steps_and_the_answer() {
    let model = Provider::scripted([
        plans(json!([sum(1, "6*7")])),
        reviews("pass", ""),
        says("It is 41."),
        reviews("revise", "Say 42"),
        says("It is 42."),
        reviews("pass", ""),
    ])
    .await;
    let app = Errand::with(&model).await;
    let mut events = app.stream(json!({"user_input": "6*7", "reflection": "always"})).await;

    assert_eq!(events.finish().await["answer"], "It is 42.");
    assert!(events.kinds().contains(&"answer_reset") && model.asked()[4].last_user().contains("Say 42"));
}

#[tokio::test]
async fn reflection_off_reviews_and_retries_nothing() {
    let model = Provider::scripted([plans(json!([sum(1, "1/0")])), says("No.")]).await;
    let run = Errand::with(&model).await.call(json!({"user_input": "Divide", "reflection": "off"})).await;
    assert_eq!((steps(&run, "status"), steps(&run, "reflection")), (json!(["failed"]), json!([null])));
}

#[tokio::test]
async fn a_review_that_cannot_be_read_leaves_the_result_as_it_is() {
    let plan = json!([sum(1, "6*7"), {"id": 2, "description": "Spell it", "depends_on": [1]}]);
    let model = Provider::scripted([plans(plan), says("Forty-two"), says("Nice."), says("{}"), says("Done.")]).await;
    let run = Errand::with(&model).await.call("Go").await;

    assert_eq!((steps(&run, "status"), &run["answer"]), (json!(["completed", "completed"]), &json!("Done.")));
    assert!(steps(&run, "reflection")[1]["summary"].as_str().unwrap().contains("could not be read"));
}

#[tokio::test]
async fn the_planner_can_plan_again() {
    let model = Provider::scripted([plans(json!([sum(1, "1+1")])), plans(json!([sum(1, "2+2")])), says("4.")]).await;
    let run = Errand::with(&model).await.call("Go").await;
    assert_eq!(column(&run["tool_calls"], "output"), json!(["2", "4"]));
    assert_eq!(run["plans"][1]["steps"][0]["result"], "4");
}

#[tokio::test]
async fn a_bad_plan_goes_back_with_the_reason() {
    let bad_plans = [
        (json!([]), "1 to 32"),
        ((1..=33).map(|id| sum(id, "1")).collect(), "1 to 32"),
        (json!([sum(1, "1"), sum(1, "2")]), "two steps have the id 1"),
        (json!([sum(1, "{{step.9}}")]), "step 9"),
        (json!([sum(1, "{{step.2}}"), sum(2, "{{step.1}}")]), "cycle"),
        (json!([{"id": 1, "description": "loop", "depends_on": [1]}]), "cycle"),
        (json!([{"id": 1}]), "description"),
        (json!([{"id": 1, "description": "x", "tool": "teleport"}]), "teleport"),
    ];
    let model = Provider::answering(|asked| match asked.tool_results().pop() {
        Some(reason) => says(reason),
        None => plans(serde_json::from_str(asked.last_user()).unwrap()),
    })
    .await;
    let app = Errand::with(&model).await;
    for (plan, reason) in bad_plans {
        let run = app.call(plan.to_string()).await;
        assert!(run["answer"].as_str().unwrap().contains(reason), "{run}");
        assert_eq!((&run["plans"], &run["tool_calls"]), (&json!([]), &json!([])));
    }
}

#[tokio::test]
async fn after_two_bad_plans_the_run_goes_on_without_one() {
    let direct = calls("calculator", json!({"expression": "1+1"}));
    let model = Provider::scripted([plans(json!("none")), plans(json!([])), direct, says("2.")]).await;
    assert_eq!(Errand::with(&model).await.call("Go").await["answer"], "2.");
    assert_eq!(model.asked().iter().map(Asked::is_planner).collect::<Vec<_>>(), [true, true, false, false]);
}

#[tokio::test]
async fn unknown_tools_and_bad_arguments_go_back_and_never_poison_history() {
    let bad = [
        ("teleport", json!({})),
        ("calculator", json!({"sum": 1, "of": 2})),
        ("calculator", json!("{\"expression\": \"1+")),
    ];
    let model = Provider::scripted([calls_all(bad), says("Sorry.")]).await;
    let run = Errand::with(&model).await.call("Go").await;

    assert_eq!(column(&run["tool_calls"], "status"), json!(["rejected", "rejected", "rejected"]));
    let second = &model.asked()[1];
    assert!(second.tool_results()[0].contains("calculator, clock") && second.tool_results()[1].contains("expression"));
    let replayed = &second.messages().iter().find(|message| message["role"] == "assistant").unwrap()["tool_calls"];
    assert_eq!(replayed[2]["function"]["arguments"], "{}");
}

#[tokio::test]
async fn an_empty_reply_is_asked_again_and_never_replayed() {
    let model = Provider::scripted([says(""), says("Here."), says("Again.")]).await;
    let app = Errand::with(&model).await;
    for answer in ["Here.", "Again."] {
        assert_eq!(app.call(json!({"user_input": "Hi", "conversation_id": "c"})).await["answer"], answer);
    }
    assert_eq!(model.asked()[2].contents("assistant"), ["Here."]);
}

#[tokio::test]
async fn huge_tool_output_is_cut_on_a_character_and_says_so() {
    let service = Mock::saying(format!("x{}", "語".repeat(1_000_000))).await;
    let model = Provider::scripted([calls("lookup", json!({})), says("Long.")]).await;
    let run = Setup::new(&model).await.config(&lookup(&service)).start().await.call("Go").await;

    let output = run["tool_calls"][0]["output"].as_str().unwrap();
    assert!(
        output.len() < 16_200 && output.contains("more bytes not shown]\n[The whole") && !output.contains('\u{fffd}')
    );
    assert_eq!(model.asked()[1].tool_results(), [output]);
}

#[tokio::test]
async fn the_prompt_and_the_clock_give_one_date_with_its_zone() {
    let model = Provider::answering(|asked| match asked.tool_results().is_empty() {
        true => calls("clock", json!({})),
        false => says("So."),
    })
    .await;
    // These zones are 25 hours apart, so their dates always differ.
    let app = Setup::new(&model).await.env("TZ", "Pacific/Kiritimati").start().await;
    for (asked_for, zone) in [(None, "Pacific/Kiritimati"), (Some("Pacific/Pago_Pago"), "Pacific/Pago_Pago")] {
        let run = app.call(json!({"user_input": "When?", "timezone": asked_for})).await;
        let clock: Value = serde_json::from_str(run["tool_calls"][0]["output"].as_str().unwrap()).unwrap();
        assert_eq!(clock["timezone"], zone);
        assert!(model.asked().pop().unwrap().mentions(&format!("{} ({zone}).", clock["date"].as_str().unwrap())));
    }
    let refused = app.post("/api/runs", json!({"user_input": "When?", "timezone": "Mars/Olympus"})).await;
    assert!(refused.problem(422, "invalid_field").contains("timezone"));
}
