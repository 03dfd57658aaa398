//! The calculator and the clock in a run. Their arithmetic and parsing are tested beside their code.

use crate::support::{tools::obedient_model, *};

#[tokio::test]
async fn an_enormous_power_is_refused_and_the_next_sum_is_answered() {
    let model = obedient_model().await;
    let errand = Errand::with(&model).await;
    let calculate = async |expression: &str| errand.use_tool("calculator", json!({"expression": expression})).await;
    calculate("9**9**9**9").await.fails_with("too large");
    calculate(&"(".repeat(5000)).await.fails_with("nested");
    assert_eq!(calculate("48213 × 977").await.expect("ok"), "47104101");
}

#[tokio::test]
async fn a_fraction_reaches_the_next_step_exactly() {
    let step = |id, expression| {
        json!({"id": id, "description": "Calculate.", "expected_output": "A number.",
               "tool": "calculator", "arguments": {"expression": expression}})
    };
    let model = Provider::scripted([plans(json!([step(1, "1/3"), step(2, "2 / {{step.1}}")])), says("6")]).await;
    let run = Errand::with(&model).await.call("Divide 2 by a third").await;
    assert_eq!(column(&run["tool_calls"], "output"), json!(["0.333333333333333 (exactly 1/3)", "6"]));
}

#[tokio::test]
async fn what_only_looks_like_arithmetic_gives_what_was_meant_or_says_how_to_write_it() {
    let model = obedient_model().await;
    let errand = Errand::with(&model).await;
    let calculate = async |expression: &str| errand.use_tool("calculator", json!({"expression": expression})).await;
    for (expression, result) in [
        ("2027-12-25 - 2027-01-04", "355 days"),
        ("2027-01-04 + 6 weeks", "2027-02-15"),
        ("round(45,500/125)", "364"),
        ("5 MWatts to W", "5000000 W"),
        ("2000 Calories to kJ", "8368 kJ"),
        ("$50K * 12", "600000"),
        ("$2B / 4", "500000000"),
    ] {
        assert_eq!(calculate(expression).await.expect("ok"), result, "{expression}");
    }
    for (expression, advice) in [
        ("12/25/2027 - 01/04/2027", "YYYY-MM-DD"),
        ("sum($1,200,$3,450)", "sum(1200, 3.5)"),
        ("20%(150+50)", "a% * b"),
        ("1/2 million", "(a/b) million"),
        ("17:45 - 10:30", "10 h + 30 min"),
    ] {
        calculate(expression).await.fails_with(advice);
    }
}

#[tokio::test]
async fn the_clock_needs_no_arguments() {
    let model = obedient_model().await;
    let before = jiff::Timestamp::now().as_second();
    let called = Errand::with(&model).await.use_tool("clock", json!({})).await;
    let reading: Value = serde_json::from_str(called.expect("ok")).unwrap();
    let shown: jiff::Timestamp = reading["datetime"].as_str().unwrap().parse().unwrap();
    assert!((before..=jiff::Timestamp::now().as_second()).contains(&shown.as_second()));
}
