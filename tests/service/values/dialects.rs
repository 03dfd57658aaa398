//! Schemas as real servers and operators write them.

use super::{mcp_server, object_of, with_http_tool};
use crate::support::{tools::ToolHarness, *};

#[tokio::test]
async fn an_mcp_tool_with_an_odd_schema_is_offered_called_and_checked_where_it_can_be() {
    let pasted = json!({"properties": {"n": {"$ref": "#/$defs/N"}}, "$defs": {"N": {"type": "integer"}}});
    let cases = [
        (json!({"type": "string", "required": true}), json!("x"), json!({})),
        (pasted, json!({"n": 1}), json!({"a": {"n": "one"}})),
        (json!({"type": "number", "minimum": 0, "exclusiveMinimum": true}), json!(1), json!({"a": 0})),
        (json!({"type": "array", "items": [{"type": "integer"}]}), json!([1, "b"]), json!({"a": ["b"]})),
        (json!({"type": "string", "pattern": r"^[\w-.]+$"}), json!("a-b.c"), json!({"a": "a b"})),
        (json!({"type": "string", "pattern": r"^\w+$"}), json!("Müller"), json!({"a": "a b"})),
        (json!({"type": "string", "pattern": r"(?P<x>[\Z"}), json!("x"), json!({"a": {}})),
        (json!({"type": "int", "maximum": 3, "description": null}), json!(1), json!({"a": 4})),
        (json!({"$ref": "#/components/schemas/Gone", "maximum": 3}), json!(1), json!({"a": 4})),
    ];
    let schemas = cases.each_ref().map(|(schema, ..)| object_of(json!({"a": schema})));
    let (_server, config) = mcp_server(&schemas).await;
    let harness = ToolHarness::start(|setup| setup.config(&config)).await;
    for (n, (schema, valid, invalid)) in cases.into_iter().enumerate() {
        let (tool, valid) = (format!("t{n}"), json!({"a": valid}));
        let [sent, refused] = harness.run("Go", [(&tool, valid.clone()), (&tool, invalid)]).await;
        assert_eq!((sent.expect("ok"), &*refused.status), (&*valid.to_string(), "rejected"), "{schema}");
    }
    for tool in harness.model.asked()[0].0["tools"].as_array().unwrap() {
        assert!(jsonschema::meta::is_valid(&tool["function"]["parameters"]), "{tool}");
    }
}

#[tokio::test]
async fn an_http_tool_takes_nullable_and_its_patterns_are_never_widened() {
    let (harness, _server) = with_http_tool(object_of(json!({
        "note": {"type": "string", "nullable": true},
        "size": {"allOf": [{"enum": ["S"]}], "nullable": true},
        "file": {"type": "string", "pattern": r"^[\w-.]+$"},
    })))
    .await;
    let arguments = json!({"note": null, "size": null, "file": "a-b.txt"});
    assert_eq!(harness.call("send", arguments.clone()).await.expect("ok"), arguments.to_string());
    for file in ["a/b", "ü/b"] {
        harness.call("send", json!({"file": file})).await.says("rejected", "does not match");
    }
}
