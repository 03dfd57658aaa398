//! A number keeps every digit or is refused, and a reference writes it as its tool expects.

use ::errand::llm::parse;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{object_of, step, with_http_tool};
use crate::support::*;

const HUGE: &str = "25000000000000000001";

/// The significant digits, and the power of ten of the last one.
fn decimal(text: &str) -> (String, i64) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let zeros = digits.len() - digits.trim_end_matches('0').len();
    (digits.trim_matches('0').into(), exponent.parse::<i64>().unwrap() + zeros as i64 - fraction.len() as i64)
}

fn parameters() -> Value {
    object_of(json!({"text": {"type": "string"}, "number": {"type": "number"}}))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_number_is_kept_exactly_or_refused(text in r"[1-9][0-9]{0,22}(\.[0-9]{1,12})?(e-?[0-9]{1,3})?") {
        match parse::json(&text) {
            Some(kept) => prop_assert_eq!(decimal(&kept.to_string()), decimal(&text)),
            None => prop_assert!(text.parse::<u64>().is_err() && (text.len() > 15 || decimal(&text).1.abs() > 290)),
        }
    }
}

#[tokio::test]
async fn a_number_that_cannot_be_kept_is_refused_in_a_call_a_plan_and_the_output() {
    let (harness, server) = with_http_tool(parameters()).await;
    for number in [HUGE, "25000000000000000000", "0.12345678901234567890123", "1e400", "1e-400"] {
        harness.call("send", json!(format!(r#"{{"number": {number}}}"#))).await.says("rejected", number);
    }
    let plan = json!({"goal": "Pay", "steps": [step(1, "send", &json!({"number": 777}))]});
    harness.will([calls("submit_plan", json!(plan.to_string().replace("777", HUGE)))]);
    assert_eq!(harness.app.call("Pay").await["tool_calls"], json!([]));
    assert!(server.seen().is_empty() && harness.model.asked().pop().unwrap().mentions("too many digits"));

    harness.will(vec![says(&format!("[{HUGE}]")); 3]);
    let request = json!({"user_input": "Count", "output_schema": {"type": "array"}});
    assert!(harness.app.post("/api/llm/ask", request).await.problem(502, "output_invalid").contains(HUGE));
}

#[tokio::test]
async fn a_number_given_for_a_string_keeps_its_spelling_in_a_plan() {
    let (harness, server) = with_http_tool(parameters()).await;
    for number in [HUGE, "1.10", "12E3"] {
        let plan = json!({"goal": "Find", "steps": [step(1, "send", &json!({"text": 777}))]});
        harness.will([calls("submit_plan", json!(plan.to_string().replace("777", number)))]);
        harness.app.call("Find").await;
        assert_eq!(server.seen().pop().unwrap().json(), json!({"text": number}));
    }
}

#[tokio::test]
async fn a_reference_gives_data_the_plain_decimal_and_code_the_exact_number() {
    let place = format!(r#"{{"lat": 40.7128, "lon": -74.006, "price": 19.90, "id": {HUGE}, "zip": "01067"}}"#);
    let (source, server) = (Mock::saying(place).await, Mock::saying("ok").await);
    let tables = json!({"find": {"url": source.url}, "send": {"url": server.url, "parameters": parameters()}});
    let config = toml::to_string(&json!({"tools": tables})).unwrap();
    let harness = tools::ToolHarness::start(|setup| setup.config(&config)).await;
    let (find, divide) = (step(1, "find", &json!({})), step(1, "calculator", &json!({"expression": "100/3"})));
    for (first, arguments, sent) in [
        (&find, json!({"text": "{{step.1.lat}},{{step.1.lon}}"}), r#"{"text":"40.7128,-74.006"}"#),
        (&find, json!({"number": "{{step.1.price}}", "other": "{{step.1.price}}"}), r#"{"number":19.9,"other":19.9}"#),
        (&find, json!({"text": "{{step.1.price}}", "zip": "{{step.1.zip}}"}), r#"{"text":"19.90","zip":"01067"}"#),
        (&find, json!({"text": "{{step.1.id}}"}), r#"{"text":"25000000000000000001"}"#),
        (&divide, json!({"text": "${{step.1}}"}), r#"{"text":"$33.3333333333333"}"#),
        (&divide, json!({"number": "{{step.1}}"}), r#"{"number":33.3333333333333}"#),
    ] {
        harness.will([plans(json!([first, step(2, "send", &arguments)]))]);
        harness.app.call("Go").await;
        assert_eq!(server.seen().pop().unwrap().body, sent);
    }
    harness.will([plans(json!([divide, step(2, "calculator", &json!({"expression": "100 / {{step.1}}"}))]))]);
    assert_eq!(harness.app.call("Go").await["tool_calls"][1]["output"], "3");

    harness.will([plans(json!([find, step(2, "send", &json!({"number": "{{step.1.id}}"}))]))]);
    assert_eq!(column(&harness.app.call("Go").await["tool_calls"], "tool"), json!(["find"]));
}

#[tokio::test]
async fn a_number_in_a_url_has_no_exponent() {
    let server = Mock::saying("ok").await;
    let find = json!({"url": format!("{}/at/{{number}}", server.url), "method": "GET", "parameters": parameters()});
    let config = toml::to_string(&json!({"tools": {"find": find}})).unwrap();
    let harness = tools::ToolHarness::start(|setup| setup.config(&config)).await;
    harness.call("find", json!(r#"{"number": 0.00000012}"#)).await;
    assert!(server.seen()[0].uri.path().ends_with("/at/0.00000012"));
}
