//! Any value that satisfies a tool's schema reaches the tool equal, by every route.

use std::sync::Arc;

use ::errand::{
    domain::ToolSpec,
    llm::parse::{self, Protocol, RawCall, ReplyParser},
};
use proptest::{
    prelude::*,
    sample::select,
    strategy::ValueTree,
    test_runner::{RngSeed, TestRunner},
};

use super::{mcp_server, object_of, step};
use crate::support::{tools::ToolHarness, *};

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() }
}

/// Names that a repair would take for a wrapper, and ordinary ones.
fn name() -> impl Strategy<Value = &'static str> {
    select(&["a", "zip", "", "arguments", "input", "name", "properties", "function"][..])
}

/// Values that a repair could mistake for others.
fn value() -> impl Strategy<Value = Value> {
    let texts = &["01067", "5", "1.10", "true", "null", "None", "", " a ", "RED", "[1]", "{\"a\": 1}", "C:\\new\n"][..];
    let scalar = prop_oneof![
        3 => select(texts).prop_map(Value::from),
        2 => select(vec![json!(null), json!(true), json!(5), json!(3.0), json!(u64::MAX), json!(i64::MIN)]),
        1 => any::<f64>().prop_map(Value::from),
    ];
    scalar.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((name(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn schema() -> impl Strategy<Value = Value> {
    let types = select(&["string", "integer", "number", "boolean", "null", "array", "object"][..]);
    let leaf = prop_oneof![
        3 => types.prop_map(|kind| json!({"type": kind})),
        1 => select(vec![json!({}), json!({"enum": ["red", 5]}), json!({"minimum": 1}), json!({"not": {"type": "array"}})]),
    ];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            3 => (select(&["anyOf", "oneOf"][..]), inner.clone(), inner.clone()).prop_map(|(key, a, b)| json!({key: [a, b]})),
            1 => inner.clone().prop_map(|items| json!({"items": items})),
            1 => (name(), inner).prop_map(|(name, inner)| json!({"properties": {name: inner}})),
        ]
    })
}

/// A tool's schema, and arguments that satisfy it.
fn valid_call() -> impl Strategy<Value = (Value, Value)> {
    (prop::collection::vec((name(), schema(), value()), 1..4), name(), value()).prop_map(
        |(members, undeclared, extra)| {
            let schema = object_of(members.iter().map(|(name, schema, _)| (*name, schema.clone())).collect());
            let members = members.into_iter().map(|(name, _, value)| (name, value)).chain([(undeclared, extra)]);
            let arguments = members.filter(|(name, value)| jsonschema::is_valid(&schema, &json!({*name: value})));
            let arguments = arguments.collect();
            (schema, arguments)
        },
    )
}

fn spec(parameters: Value) -> Arc<ToolSpec> {
    Arc::new(ToolSpec {
        name: "send".into(),
        description: String::new(),
        parameters,
        has_effects: false,
        is_lookup: true,
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn valid_arguments_are_parsed_unchanged_in_every_syntax((schema, arguments) in valid_call()) {
        let (tools, envelope) = ([spec(schema)], json!({"name": "send", "arguments": arguments}));
        let native = RawCall { id: "c1".into(), name: "send".into(), arguments: arguments.to_string() };
        for (text, calls) in [
            (String::new(), vec![native]),
            (format!("Action: send\nAction Input: {arguments:#}"), vec![]),
            (format!("<tool_call>{envelope}</tool_call>"), vec![]),
            (envelope.to_string(), vec![]),
        ] {
            let mut parser = ReplyParser::new(&tools, Protocol::Text, &());
            parser.push(&text);
            let parsed = parser.finish(calls, false).unwrap();
            prop_assert_eq!(json!(parsed.calls[0].arguments).to_string(), arguments.to_string(), "{}", text);
        }
    }
}

#[tokio::test]
async fn valid_arguments_reach_http_and_mcp_tools_and_the_stored_run_unchanged() {
    let mut runner = TestRunner::new(seeded());
    let (schemas, values): (Vec<_>, Vec<_>) =
        (0..8).map(|_| valid_call().new_tree(&mut runner).unwrap().current()).unzip();
    let (echo, (_mcp, config)) = (Mock::start(async |seen| seen.body).await, mcp_server(&schemas).await);
    let table = |(n, schema)| (format!("h{n}"), json!({"url": echo.url, "parameters": schema}));
    let config =
        config + &toml::to_string(&json!({"tools": Value::from_iter(schemas.iter().enumerate().map(table))})).unwrap();
    for protocol in ["native", "text"] {
        let harness = ToolHarness::start(|setup| setup.config(&config).env("OPENAI_TOOL_PROTOCOL", protocol)).await;
        let ask = |tool: &str, arguments: Value| match protocol {
            "text" => says(&format!("Action: {tool}\nAction Input: {arguments}")),
            _ => calls(tool, arguments),
        };
        for (n, arguments) in values.iter().enumerate() {
            let (http, mcp) = (format!("h{n}"), format!("t{n}"));
            let plan = json!({"goal": "Send", "steps": [step(1, &http, arguments), step(2, &mcp, arguments)]});
            harness.will([ask(&http, arguments.clone()), ask(&mcp, arguments.clone()), ask("submit_plan", plan)]);
            let run = harness.app.call("Go").await;
            let stored = harness.app.get(&client::run_path(&run)).await.expect(200);
            assert_eq!(column(&stored["tool_calls"], "arguments"), json!(vec![arguments; 4]), "{run}");
            assert_eq!(column(&stored["tool_calls"], "output"), json!(vec![arguments.to_string(); 4]));
        }
    }
}

#[test]
fn a_repair_of_one_argument_leaves_the_valid_ones_alone() {
    let tagged = |kind, value| object_of(json!({"kind": {"const": kind}, "value": {"type": value}}));
    let tool = spec(object_of(json!({
        "count": {"type": "integer"},
        "zip": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
        "filter": {"oneOf": [tagged("name", "string"), tagged("age", "integer")]},
        "colour": {"anyOf": [{"enum": ["red"]}, {"type": "string"}]},
        "size": {"enum": ["S", null]},
        "note": {"type": "string", "nullable": true},
        "any": {},
    })));
    let filter = json!({"kind": "age", "value": 5});
    let mut arguments = json!({"count": "2", "zip": "01067", "filter": filter, "colour": "RED", "size": null, "note": null, "any": null});
    let repaired = parse::arguments(&arguments.to_string(), &tool).unwrap();
    arguments["count"] = json!(2);
    assert_eq!(json!(repaired), arguments);
}
