//! Each of these checks would run for hours, or exhaust memory or the stack, if its work were not bounded.

use ::errand::schema::{Validator, check_output_schema};

use super::{object_of, with_http_tool};
use crate::support::*;

fn expression_schema(reference: &str) -> Value {
    let operand = json!({"$ref": reference});
    let operator =
        |name| object_of(json!({"op": {"type": "string", "pattern": name}, "left": operand, "right": operand}));
    json!({"anyOf": [{"type": "number"}, operator("add"), operator("sub"), operator("mul"), operator("div")]})
}

fn expression(leaf: Value) -> Value {
    (0..40).fold(leaf, |left, _| json!({"op": "div", "left": left, "right": 2}))
}

#[tokio::test]
async fn one_wrong_leaf_under_a_recursive_choice_is_refused_in_output_and_arguments() {
    let mut parameters = object_of(json!({"tree": {"$ref": "#/$defs/tree"}}));
    parameters["$defs"] = json!({"tree": expression_schema("#/$defs/tree")});
    let (harness, _server) = with_http_tool(parameters).await;
    harness.call("send", json!({"tree": expression(json!("x"))})).await.expect("rejected");
    harness.call("send", json!({"tree": expression(json!(1))})).await.expect("ok");

    let request = json!({"user_input": "Parse", "output_schema": expression_schema("#")});
    harness.will(vec![says(&expression(json!("x")).to_string()); 3]);
    harness.app.post("/api/llm/ask", request.clone()).await.problem(502, "output_invalid");
    harness.will([says(&expression(json!(1)).to_string())]);
    assert_eq!(harness.app.call(request).await["output"], expression(json!(1)));
}

#[test]
fn a_costly_check_ends_in_a_refusal() {
    let texts = |count: usize| Value::from_iter((0..count).map(|n| format!("{}!{n}", "a".repeat(40))));
    let nested = |inner: Value| (0..12).fold(inner, |inner, _| json!({"anyOf": [{"type": "null"}, inner]}));
    let link = |n: u32| (format!("d{n}"), nested(json!({"$ref": format!("#/$defs/d{}", n + 1)})));
    let chain: Value =
        (0..28).map(link).chain([("d28".into(), json!({"type": "array", "items": {"$ref": "#/$defs/d0"}}))]).collect();
    let backtracking = r"^(a+)+\1$";
    for (schema, value) in [
        (json!({"items": {"not": {"pattern": backtracking}}}), texts(5_000)),
        (
            json!({"patternProperties": {backtracking: false}}),
            (0..50_000).map(|n| (format!("{}!{n}", "a".repeat(40)), 1)).collect(),
        ),
        (json!({"pattern": "a[ab]{5000}c"}), json!("ab".repeat(500_000))),
        (json!({"pattern": "^((?=.*x).)*$"}), json!("a".repeat(1_000_000) + "x")),
        (
            json!({"items": {"anyOf": ([vec![json!(false); 9_000], vec![json!(true)]].concat())}}),
            json!(vec![1; 500_000]),
        ),
        (json!({"$ref": "#/$defs/d0", "$defs": chain}), (0..120).fold(json!(1), |inner, _| json!([inner]))),
    ] {
        check_output_schema(&schema).unwrap();
        assert!(Validator::new(&schema).unwrap().check(&value).is_err(), "{:.80}", schema.to_string());
    }
    let patterns: Value = (0..500).map(|n| json!({"pattern": format!(r"\p{{L}}{{400}}{n}")})).collect();
    assert!(check_output_schema(&json!({"allOf": patterns})).unwrap_err().contains("patterns"));
}

#[test]
fn a_large_ordinary_value_is_checked_and_its_mistake_is_named() {
    let row = object_of(json!({
        "id": {"type": "string", "pattern": "^[0-9a-f]{8}-[0-9a-f]{4}$"},
        "code": {"type": "string", "pattern": r"^(?=.*\d)[A-Z\d]{4,12}$"},
        "kind": {"enum": ["a", "b"]},
    }));
    let note = json!({"type": "string", "pattern": "^.{1,20000}$"});
    let validator =
        Validator::new(&object_of(json!({"rows": {"items": row, "uniqueItems": true}, "note": note}))).unwrap();
    let rows: Value = (0..5_000).map(|n| json!({"id": format!("{n:08x}-00ff"), "code": "AB12", "kind": "a"})).collect();
    let mut value = json!({"rows": rows, "note": "n".repeat(15_000)});
    assert_eq!(validator.check(&value), Ok(()));
    value["rows"][4_000]["code"] = json!("ABCD");
    assert!(validator.check(&value).unwrap_err().starts_with("/rows/4000/code \"ABCD\" does not match"));
}
