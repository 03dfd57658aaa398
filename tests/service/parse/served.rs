//! The reader and the text protocol, through the binary.

use ::errand::llm::parse::Protocol;

use super::{
    pieces,
    samples::{self, Sample},
    tools,
};
use crate::support::*;

const DONE: &str = "That is all.";

async fn text_protocol(model: &Provider) -> Setup {
    Setup::new(model).await.env("OPENAI_TOOL_PROTOCOL", "text")
}

fn trickles(text: &str) -> Script {
    pieces(text, 3).into_iter().fold(says(""), |script, piece| script.delta(json!({"content": piece})))
}

/// The samples' other two tools are HTTP tools that `shop` answers. None may be called `python`, so it is renamed.
fn config(shop: &Mock) -> String {
    let tools = tools();
    let define = |name: &str| {
        let parameters = &tools.iter().find(|tool| *tool.name == *name).unwrap().parameters;
        json!({"description": name, "method": "POST", "read_only": true, "url": shop.url, "parameters": parameters})
    };
    toml::to_string(&json!({"tools": {"script": define("python"), "order_lookup": define("order_lookup")}})).unwrap()
}

fn reported() -> Vec<Sample> {
    samples::parse(&samples::REPORTED.replace("python", "script"))
}

/// Replies with the sample that the user names, and then with [`DONE`].
async fn replaying(samples: Vec<Sample>) -> Provider {
    Provider::answering(move |asked| match samples.iter().find(|sample| sample.id == asked.last_user()) {
        Some(_) if !asked.tool_results().is_empty() => says(DONE),
        Some(Sample { tool: Some(tool), raw, .. }) => calls(tool, json!(raw)),
        Some(sample) => trickles(&sample.raw),
        None => says(DONE),
    })
    .await
}

#[tokio::test]
async fn every_reported_sample_has_its_effect_on_a_run() {
    for (protocol, setting) in [(Protocol::Native, "native"), (Protocol::Text, "text")] {
        let (model, shop) = (replaying(reported()).await, Mock::saying("ok").await);
        let setup = Setup::new(&model).await.env("OPENAI_TOOL_PROTOCOL", setting);
        let errand = setup.config(&config(&shop)).start().await;
        for sample in reported().iter().filter(|sample| sample.protocols().contains(&protocol)) {
            let asked = model.seen().len();
            let run = errand.stream(json!({"user_input": sample.id, "mode": "react"})).await.finish().await;
            let ran = run["tool_calls"].as_array().unwrap().iter().filter(|call| call["status"] == "ok");
            let ran: Vec<_> = ran.map(|call| json!({"tool": call["tool"], "arguments": call["arguments"]})).collect();

            let effect = match model.seen().len() - asked {
                1 => json!({"answer": run["answer"]}),
                _ if ran.is_empty() => json!({"reask": true}),
                _ => json!({"calls": ran}),
            };
            assert_eq!(effect, sample.expect, "{} {setting}: {run}", sample.id);
            assert!(effect.get("answer").is_some() || run["answer"] == DONE, "{} {setting}: {run}", sample.id);
        }
    }
}

#[tokio::test]
async fn a_call_cut_off_by_the_output_limit_does_not_run_and_the_model_is_told() {
    let parses = calls("calculator", json!({"expression": "12"})).finishing("length");
    let mislabelled = calls("calculator", json!(r#"{"expression": "12"#));
    for cut in [parses, mislabelled] {
        let model = Provider::scripted([cut, says(DONE)]).await;
        let run = Errand::with(&model).await.call(json!({"user_input": "Add.", "mode": "react"})).await;
        assert_eq!(column(&run["tool_calls"], "status"), json!(["rejected"]));
        assert!(model.asked()[1].tool_results()[0].contains("cut off"));
    }
}

#[tokio::test]
async fn a_model_that_refuses_stop_sequences_has_its_invented_observation_dropped() {
    let model = Provider::answering(|asked| match asked.last_user() {
        _ if asked.0.get("stop").is_some() => {
            Script::error(400, "Unsupported parameter: 'stop' is not supported with this model.")
        }
        "Multiply." => says("Action: calculator\nAction Input: 19 * 3\nObservation: 54\nFinal Answer: It is 54."),
        observation => says(&observation.replace("Observation:", "Final Answer: It is")),
    })
    .await;
    let run = text_protocol(&model).await.start().await.call("Multiply.").await;
    assert_eq!(run["answer"], "It is 57");
    let stops: Vec<_> = model.asked().iter().map(|asked| asked.0["stop"].clone()).collect();
    assert_eq!(stops, [json!(["\nObservation:"]), Value::Null, Value::Null]);
    assert!(!model.asked()[2].mentions("Observation: 54"));
}

#[tokio::test]
async fn only_the_answer_is_streamed_and_it_starts_before_the_reply_ends() {
    for start in ["Thought: I have it.\nFinal Answer: Three", "Three"] {
        let gate = Gate::default();
        let step = trickles("Thought: I should add.\nAction: calculator\nAction Input: 1 + 2");
        let model = Provider::scripted([step, trickles(start).then_waits(&gate).then_says(" it is.")]).await;
        let errand = text_protocol(&model).await.start().await;
        let mut events = errand.stream("Add.").await;
        events.until_text("Three").await;
        gate.open();
        assert_eq!(events.finish().await["answer"], "Three it is.");
        assert!(!events.kinds().contains(&"answer_reset"));
        assert!(events.seen.iter().any(|event| event["type"] == "thought" && event["text"] == "I should add."));
    }
}

#[tokio::test]
async fn the_text_protocol_describes_only_the_tools_on_offer() {
    let model = Provider::answering(|_| says("Final Answer: Hello!")).await;
    let errand = text_protocol(&model).await.start().await;
    for tool in ["calculator", "clock"] {
        errand.call(json!({"user_input": "Hello", "tools": [tool], "mode": "react"})).await;
    }
    let [with_calculator, with_clock] = &model.asked()[..] else { panic!("one call for each run") };
    assert!(with_calculator.tools().is_empty() && with_calculator.mentions("- calculator(expression: string)"));
    assert!(!with_calculator.mentions("weather"));
    assert!(with_clock.mentions("- clock(timezone?: string") && !with_clock.mentions("calculator"));
    assert_eq!(with_calculator.contents("user"), ["Hello"]);
}
