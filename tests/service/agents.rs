//! Named agents from `errand.toml`.

use crate::support::{tools::*, *};

const AGENTS: &str = r#"
[agents.tutor]
description = "Teaches."
instructions = "Explain it to a student."
tools = ["wolfram", "calculator"]
mode = "react"
require_tool = true

[agents.clerk]
tools = ["refund", "calculator"]
max_steps = 2
callers = ["shop"]

[agents.thrifty]
tools = ["calculator"]
token_budget = 100

[agents.careful]
tools = ["calculator"]
reflection = "always"

[tools.refund]
url = "${SHOP}/refunds"

[tools.stock]
url = "${SHOP}/stock"
"#;

async fn started(adjust: impl FnOnce(Setup) -> Setup) -> (Mock, ToolHarness) {
    let shop = Mock::saying("Fine").await;
    let harness = ToolHarness::start(|setup| adjust(setup.config(AGENTS).env("SHOP", &shop.url))).await;
    (shop, harness)
}

fn ask(agent: &str) -> Value {
    json!({"user_input": "Go", "agent": agent})
}

fn sum(expression: &str) -> Script {
    calls("calculator", json!({"expression": expression}))
}

#[tokio::test]
async fn default_has_the_built_in_tools_and_those_that_no_agent_lists() {
    let (shop, harness) = started(|setup| setup).await;
    let agents = harness.app.get("/api/agents").await.expect(200)["items"].take();
    assert_eq!(column(&agents, "name"), json!(["default", "careful", "clerk", "thrifty", "tutor"]));
    assert_eq!(agents[0]["tools"], json!(listed_tools_and(&["stock"])));
    assert_eq!((&agents[4]["description"], &agents[4]["tools"]), (&json!("Teaches."), &json!(["calculator"])));

    harness.call("refund", json!({})).await.expect("rejected");
    let widened = harness.app.post("/api/agent/call_agent", json!({"user_input": "Go", "tools": ["refund"]})).await;
    assert_eq!((widened.status, shop.seen().len()), (422, 0));
}

#[tokio::test]
async fn a_default_that_the_file_defines_has_what_it_lists() {
    let harness =
        ToolHarness::start(|setup| setup.config("[agents.default]\ntools = ['clock']\ninstructions = 'Be terse.'"))
            .await;
    harness.app.call("Go").await;

    let asked = &harness.model.asked()[0];
    assert_eq!(asked.tools(), ["clock", "submit_plan"]);
    assert!(asked.contents("system")[0].contains("Be terse."));
}

#[tokio::test]
async fn an_agent_brings_its_instructions_tools_and_mode_and_may_insist_on_a_call() {
    let (_shop, harness) = started(|setup| setup).await;
    harness.will([says("It is 5, I guess."), sum("2 + 2"), says("It is 4.")]);
    let run = harness.app.stream(ask("tutor")).await.finish().await;

    assert_eq!((&run["answer"], column(&run["tool_calls"], "output")), (&json!("It is 4."), json!(["4"])));
    let asked = &harness.model.asked()[0];
    assert_eq!(asked.tools(), ["calculator"]);
    assert!(asked.contents("system")[0].contains("Explain it to a student."));
}

#[tokio::test]
async fn an_agents_limits_replace_the_services() {
    let (_shop, harness) = started(|setup| setup).await;
    harness.will([sum("1"), sum("2")]);
    assert_eq!(harness.app.call(ask("clerk")).await["stop_reason"], "step_limit");
    harness.will([sum("1")]);
    assert_eq!(harness.app.call(ask("thrifty")).await["stop_reason"], "token_budget");
    harness.will([sum("1"), sum("2")]);
    assert_eq!(harness.app.call("Go").await["stop_reason"], "answered");
}

#[tokio::test]
async fn an_agent_may_have_every_step_reviewed() {
    let (_shop, harness) = started(|setup| setup).await;
    harness.will([sum("1"), reviews("pass", ""), says("One."), reviews("pass", "")]);
    harness.app.call(ask("careful")).await;

    let asked = harness.model.asked();
    assert_eq!(
        asked.iter().map(Asked::schema_name).collect::<Vec<_>>(),
        [None, Some("reflection"), None, Some("reflection")]
    );
}

#[tokio::test]
async fn an_agent_and_its_tools_exist_only_for_its_callers() {
    let key = |name: &str| format!("{name}-key-that-is-long-enough-to-be-taken");
    let keys = format!("shop:{},school:{}", key("shop"), key("school"));
    let (_shop, harness) = started(|setup| setup.env("ERRAND_API_KEYS", keys)).await;

    for (name, admitted) in [("shop", true), ("school", false)] {
        let caller = harness.app.with_header("authorization", &format!("Bearer {}", key(name)));
        assert_eq!(caller.post("/api/agent/call_agent", ask("clerk")).await.status == 200, admitted);
        assert_eq!(caller.get("/api/agents").await.expect(200).to_string().contains("clerk"), admitted);
        assert_eq!(caller.get("/api/tools").await.expect(200).to_string().contains("refund"), admitted);
    }
}
