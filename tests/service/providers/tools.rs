//! A tool that a provider cannot take costs only itself.

use super::{always, health};
use crate::support::*;

fn tool(name: &str, server: &Mock, parameters: &str) -> String {
    format!(
        "[tools.{name}]\ndescription = 'A tool.'\nmethod = 'GET'\nurl = '{}'\nparameters = {parameters}\n",
        server.url
    )
}

fn parameters(asked: &Asked, name: &str) -> Value {
    let at = asked.tools().iter().position(|tool| *tool == name);
    at.map_or(Value::Null, |at| asked.0["tools"][at]["function"]["parameters"].clone())
}

#[tokio::test]
async fn a_simplified_schema_is_still_enforced_in_full() {
    let shop = Mock::saying("Found.").await;
    let properties = "properties = { id = { type = 'string', pattern = '^(?!0)[0-9]+$' }, mail = { type = 'string' } }";
    for keyword in ["anyOf", "oneOf", "allOf"] {
        let schema = format!(
            "{{ type = 'object', {properties}, {keyword} = [{{ required = ['id'] }}, {{ required = ['id', 'mail'], maxProperties = {} }}] }}",
            if keyword == "allOf" { 2 } else { 0 }
        );
        let attempts = [json!({}), json!({"id": "07", "mail": "m"}), json!({"id": "7", "mail": "m"})];
        let model = Provider::scripted([calls_all(attempts.map(|it| ("find", it))), says("Done.")]).await;
        let errand = Setup::new(&model).await.config(&tool("find", &shop, &schema)).start().await;

        let run = errand.call(json!({"user_input": "Find it", "mode": "react"})).await;

        assert_eq!(column(&run["tool_calls"], "status"), json!(["rejected", "rejected", "ok"]), "{keyword}");
        assert_eq!(model.refusals(), [""; 0]);
        assert_eq!(
            parameters(&model.asked()[0], "find")["properties"]["id"]["description"],
            r#"(pattern: "^(?!0)[0-9]+$")"#
        );
    }
}

#[tokio::test]
async fn a_refused_tool_is_simplified_and_then_left_out() {
    let model = Provider::answering(|asked| match asked.tools().iter().position(|name| *name == "hopeless") {
        _ if parameters(asked, "picky").to_string().contains("minLength") => {
            Script::error(400, "Invalid schema for function 'picky': minLength is not permitted")
        }
        Some(at) => Script::error(400, &format!("tools.{at}.custom.input_schema: not valid")),
        None => says("Hello."),
    })
    .await;
    let schema = "{ type = 'object', properties = { id = { type = 'string', minLength = 2 } } }";
    let tools = ["picky", "hopeless", "sound"].map(|name| tool(name, &model, schema)).concat();
    let errand = Setup::new(&model).await.config(&tools).start().await;

    for requests in [4, 5] {
        assert_eq!(errand.call("Hello").await["answer"], "Hello.");
        assert_eq!(model.seen().len(), requests);
    }

    let asked = model.asked().pop().unwrap();
    let ids = ["picky", "hopeless", "sound"].map(|name| parameters(&asked, name)["properties"]["id"].clone());
    assert_eq!(ids, [json!({"type": "string"}), Value::Null, json!({"type": "string", "minLength": 2})]);
    let is_warning = |line: &str| line.contains("left out") && line.contains("hopeless");
    eventually("it is named", async || errand.log().lines().any(is_warning).then_some(())).await;
}

#[tokio::test]
async fn a_refusal_that_names_no_tool_simplifies_all_and_then_sends_them_as_text() {
    for (refused, offers_tools) in [("uniqueItems", true), ("parameters", false)] {
        let model = Provider::answering(move |asked| match asked.0["tools"].to_string().contains(refused) {
            true => Script::error(400, "Failed to initialize samplers: failed to parse grammar"),
            false => says("Hello."),
        })
        .await;
        let schema = "{ type = 'object', properties = { ids = { type = 'array', uniqueItems = true } } }";
        let errand = Setup::new(&model).await.config(&tool("find", &model, schema)).start().await;

        assert_eq!(errand.call("Hello").await["answer"], "Hello.");

        let asked = model.asked().pop().unwrap();
        assert_eq!((asked.tools().contains(&"find"), asked.mentions("- find(")), (offers_tools, !offers_tools));
    }
}

#[tokio::test]
async fn too_many_tools_are_named_and_the_wanted_ones_stay() {
    let model = always(says("Hello.")).await;
    let tools: String = (100..240).map(|n| tool(&format!("tool_{n}"), &model, "{ type = 'object' }")).collect();
    let errand = Setup::new(&model).await.config(&tools).start().await;

    errand.call("Hello").await;
    errand.call("Use tool_239").await;

    let asked = model.asked();
    assert_eq!((asked.len(), asked[2].tools().len()), (3, 128));
    assert!(["calculator", "tool_239", "submit_plan"].iter().all(|name| asked[2].tools().contains(name)));
    assert!(health(&errand, "last_failure").await[0]["reason"].as_str().unwrap().contains("128"));
    let is_warning = |line: &str| line.contains("too many tools") && line.contains("tool_238");
    eventually("they are named", async || errand.log().lines().any(is_warning).then_some(())).await;
}

#[tokio::test]
async fn a_second_refused_tool_switches_to_the_text_protocol() {
    let model = Provider::answering(|asked| match asked.tools().is_empty() {
        true => says("Hello."),
        false => Script::error(400, "Unknown parameter: 'tools[0].function'."),
    })
    .await;
    let errand = Errand::with(&model).await;

    for requests in [5, 6] {
        assert_eq!(errand.call("Hello").await["answer"], "Hello.");
        assert_eq!(model.seen().len(), requests);
    }
}
