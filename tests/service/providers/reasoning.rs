//! Models that reason, and replies that end in unusual ways.

use ::errand::{domain::Finish, llm::Model};

use super::{always, chain, hello, library_chain};
use crate::support::*;

#[tokio::test]
async fn content_may_be_a_list_of_parts() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "They greet."}]});
    let parts = json!([thinking, {"type": "reference", "reference_ids": [1]}, {"type": "text", "text": "Hello "}]);
    let model = always(says("").delta(json!({"content": parts})).then_says("there.")).await;
    let errand = Errand::with(&model).await;

    let mut events = errand.stream("Hello").await;

    assert_eq!(events.until("thought").await["text"], "They greet.");
    assert_eq!(events.finish().await["answer"], "Hello there.");
}

#[tokio::test]
async fn reasoning_that_must_be_passed_back_is_filled_in() {
    let model = Provider::answering(|asked| {
        let lacks_it = |message: &Value| message["role"] == "assistant" && !message["reasoning_content"].is_string();
        let add = [("calculator", json!({"expression": "1 + 1"}))];
        match asked.tool_results().len() {
            _ if asked.messages().iter().any(lacks_it) => {
                Script::error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
            }
            0 => says("").delta(json!({"reasoning_content": "Add."})).then_calls(add),
            1 => calls("calculator", json!({"expression": "2 + 2"})),
            _ => says("Done."),
        }
    })
    .await;
    let errand = Errand::with(&model).await;

    for requests in [4, 7] {
        errand.call(json!({"user_input": "Add", "conversation_id": "c"})).await;
        assert_eq!(model.seen().len(), requests);
    }
    let asked = &model.asked()[3];
    let sent: Vec<_> = asked.messages().iter().filter_map(|message| message["reasoning_content"].as_str()).collect();
    assert_eq!(sent, ["Add.", ""]);
}

#[tokio::test]
async fn a_model_that_has_no_tools_while_it_reasons_stops_reasoning_or_gets_them_as_text() {
    // The model's name, whether it can stop reasoning, and how often it refuses.
    let cases = [("my-luna", true, 1), ("my-sol", false, 2), ("gpt-6.1-sol", false, 0), ("gpt-6.9-sol", false, 2)];
    for (name, can_stop, refusals) in cases {
        let model =
            Provider::answering(move |asked| match (asked.0["reasoning_effort"] == "none", asked.tools().len()) {
                (true, _) if !can_stop => {
                    Script::error(400, "'reasoning_effort' does not support 'none' with this model.")
                }
                (false, 1..) => {
                    Script::error(400, "Function tools with reasoning_effort are not supported for this model.")
                }
                _ if asked.mentions("8128") => says("It is 8128."),
                (_, 0) => says("Action: calculator\nAction Input: {\"expression\": \"64 * 127\"}"),
                _ => calls("calculator", json!({"expression": "64 * 127"})),
            })
            .await;
        let errand = Setup::new(&model).await.env("OPENAI_MODEL", name).start().await;

        assert_eq!(errand.call("Multiply").await["answer"], "It is 8128.", "{name}");

        let asked = model.asked();
        assert_eq!((asked.len(), !asked[refusals].tools().is_empty()), (refusals + 2, can_stop), "{name}");
    }
}

#[tokio::test]
async fn only_a_known_finish_reason_is_an_answer() {
    let second = always(says("Whole.")).await;
    let first = Provider::answering(|asked| says("Half a ").finishing(asked.last_user().to_owned().leak())).await;
    for reason in ["abort", "aborted", "insufficient_system_resource", "something_new"] {
        let errand = chain(&first, &second).await.start().await;
        assert_eq!(errand.call(reason).await["answer"], "Whole.", "{reason}");
    }

    let known = [
        ("STOP", Finish::Complete),
        ("eos", Finish::Complete),
        ("model_length", Finish::Length),
        ("SAFETY", Finish::Refusal),
    ];
    for (reason, finish) in known {
        let model = always(says("Some text").finishing(reason)).await;
        assert_eq!(library_chain(&model).complete(&hello(), &()).await.unwrap().finish, finish);
    }
}
