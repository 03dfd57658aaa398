//! Each provider gets requests that it accepts, whoever wrote the history.

use futures_util::future::join_all;

use super::vendors::{Turn, VENDORS, Vendor};
use crate::support::*;

/// The first provider makes a round of calls, the second makes two, and the first comes back to answer.
async fn hand_over_and_back(first: &'static str, second: &'static str) {
    let first = Vendor::start(first, |asked| match asked.tool_results().len() / 2 {
        0 => Turn::Calls,
        3 => Turn::Says("Done."),
        _ => Turn::Fails,
    });
    let second = Vendor::start(second, |asked| if asked.tool_results().len() < 6 { Turn::Calls } else { Turn::Fails });
    let (first, second) = (first.await, second.await);
    let setup = second.join(first.join(Setup::bare().await));
    let errand = setup.env("LLM_PROVIDERS", format!("{},{}", first.name, second.name)).start().await;

    let reply = errand.post("/api/agent/call_agent", json!({"user_input": "Add them up"})).await;

    for vendor in [&first, &second] {
        assert_eq!(*vendor.refusals.lock().unwrap(), [""; 0], "from {} to {}", first.name, second.name);
        assert_eq!(vendor.server.refusals(), [""; 0]);
    }
    let run = reply.expect(200);
    let requests = first.server.asked().len() + second.server.asked().len();
    let expected = json!(["Done.", first.name, requests]);
    assert_eq!(json!([run["answer"], run["provider"], run["usage"]["model_calls"]]), expected);
    assert_eq!(column(&run["tool_calls"], "output"), json!(["0", "1", "10", "11", "20", "21"]));
    if first.name == "gemini" {
        let last = first.server.asked().pop().unwrap();
        let signatures = last.messages().iter().filter_map(|message| {
            message["tool_calls"][0]["extra_content"]["google"]["thought_signature"].as_str()?.get(..8)
        });
        assert_eq!(signatures.collect::<Vec<_>>(), ["gemini-0", "skip_tho", "skip_tho"]);
    }
}

#[tokio::test]
async fn a_tool_loop_survives_failover_between_every_ordered_pair() {
    for first in VENDORS {
        let others = VENDORS.into_iter().filter(|second| *second != first);
        join_all(others.map(|second| hand_over_and_back(first, second))).await;
    }
}

#[tokio::test]
async fn every_provider_accepts_the_schemas_for_reviews_and_outputs() {
    let schema = json!({"type": "object", "required": ["sum"], "properties": {"sum": {"type": "integer"}}});
    for name in VENDORS {
        let vendor = Vendor::start(name, |asked| {
            let format = asked.0.get("format").or(asked.0.get("response_format")).map(Value::to_string);
            match format {
                Some(format) if format.contains("\"sum\"") => Turn::Says(r#"{"sum": 1}"#),
                Some(_) => Turn::Says(r#"{"status":"pass","score":1,"summary":"Fine.","issues":[],"corrections":[]}"#),
                None if asked.tool_results().is_empty() => Turn::Calls,
                None => Turn::Says("It is 1."),
            }
        })
        .await;
        let errand = vendor.join(Setup::bare().await).start().await;

        let run = errand.call(json!({"user_input": "Add", "reflection": "always", "output_schema": schema})).await;

        assert_eq!(*vendor.refusals.lock().unwrap(), [""; 0]);
        assert_eq!(
            json!([run["output"], run["plans"][0]["steps"][0]["reflection"]["summary"]]),
            json!([{"sum": 1}, "Fine."])
        );
    }
}

#[tokio::test]
async fn reasoning_is_one_thought_before_the_answer() {
    let reasoning = says("").delta(json!({"reasoning": "They greet, "})).delta(json!({"reasoning": "so greet."}));
    let model = Provider::scripted([reasoning.then_says("Hello there.")]).await;
    let errand = Errand::with(&model).await;

    let mut events = errand.stream("Hello").await;

    assert_eq!(events.until("thought").await["text"], "They greet, so greet.");
    assert_eq!(events.finish().await["answer"], "Hello there.");
    assert_eq!(events.kinds(), ["run_started", "thought", "token", "run_finished"]);
}

#[tokio::test]
async fn characters_survive_a_stream_that_comes_a_byte_at_a_time() {
    let body = "data:{\"choices\":[{\"delta\":{\"content\":\"żó日🙂\"},\"finish_reason\":\"stop\"}]}\r\n\r\n";
    let bytes = Script::raw(200, "text/event-stream", body.as_bytes().chunks(1));
    let model = Provider::scripted([bytes.paced(std::time::Duration::from_millis(1))]).await;

    assert_eq!(Errand::with(&model).await.call("Hello").await["answer"], "żó日🙂");
}

#[tokio::test]
async fn a_whole_json_body_is_a_stream_of_one() {
    let body = json!({"choices": [{"message": {"content": "Hi."}}], "usage": {"prompt_tokens": 7, "cost": 3.2e-6}});
    let model = Provider::scripted([Script::raw(200, "application/json; charset=utf-8", [format!("{body:#}")])]).await;

    let run = Errand::with(&model).await.call("Hello").await;

    assert_eq!(
        json!([run["answer"], run["usage"]["input_tokens"], run["usage"]["cost_usd"]]),
        json!(["Hi.", 7, 3.2e-6])
    );
}
