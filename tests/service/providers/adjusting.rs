//! Requests are fitted before they are sent, and changed when they are refused.

use super::{
    always, chain, outage,
    vendors::{Turn, Vendor},
};
use crate::support::*;

/// Has five exchanges of about 1,000 tokens each, `note0` to `note4`, with another provider. Gives the next request.
async fn long_conversation(errand: &Errand) -> Value {
    let words = "word ".repeat(360);
    let talker = always(says("").delta(json!({"content": words}))).await;
    let other = errand.setup.clone().provider("GROK", &talker).env("LLM_PROVIDERS", "grok").start().await;
    for n in 0..5 {
        other.call(json!({"user_input": format!("note{n} {words}"), "conversation_id": "long"})).await;
    }
    json!({"user_input": "The question?", "conversation_id": "long"})
}

#[tokio::test]
async fn a_prompt_is_fitted_to_the_window_and_ollama_is_told_its_size() {
    let ollama = Vendor::start("ollama", |_| Turn::Says("Fine.")).await;
    let errand = ollama.join(Setup::bare().await).env("OLLAMA_CONTEXT_TOKENS", 4096).start().await;

    errand.call(long_conversation(&errand).await).await;

    let (seen, asked) = (ollama.server.seen().pop().unwrap(), &ollama.server.asked()[0]);
    assert_eq!(json!([seen.uri.path(), asked.0["options"]["num_ctx"]]), json!(["/api/chat", 4096]));
    assert!(seen.body.len() as u64 / 4 + asked.0["options"]["num_predict"].as_u64().unwrap() <= 4096);
    assert_eq!(column(&asked.0["messages"], "role").as_array().unwrap()[..2], ["system", "user"]);
    assert_eq!((asked.mentions("note0"), asked.mentions("note4")), (false, true));
    assert!(asked.last_user().contains("The question?"));
}

#[tokio::test]
async fn a_question_that_cannot_fit_is_passed_on_whole() {
    let (small, large) = (always(says("Cut.")).await, always(says("Whole.")).await);
    let errand = chain(&small, &large).await.env("GROQ_CONTEXT_TOKENS", 2048).start().await;
    let question = "word ".repeat(3000) + "end";

    let mut events = errand.stream(question.as_str()).await;

    assert_eq!(events.until("provider_failed").await["kind"], "context_overflow");
    assert_eq!(events.finish().await["answer"], "Whole.");
    assert!(small.seen().is_empty() && large.asked()[0].mentions(&question));
}

#[tokio::test]
async fn an_overflow_shortens_the_prompt_and_teaches_the_window() {
    let model = Provider::answering(|asked| {
        match asked.0.to_string().len() as u64 / 4 + asked.0["max_tokens"].as_u64().unwrap() {
            ..=4096 => says("Fine."),
            _ => Script::error(400, "This model's maximum context length is 4096 tokens."),
        }
    })
    .await;
    let errand = Errand::with(&model).await;
    let request = long_conversation(&errand).await;

    for requests in [2, 3] {
        assert_eq!(errand.call(request.clone()).await["answer"], "Fine.");
        assert_eq!(model.seen().len(), requests);
    }
}

#[tokio::test]
async fn a_prompt_is_shortened_only_once() {
    let model = always(Script::error(400, "context_length_exceeded")).await;
    let errand = Errand::with(&model).await;

    let problem = errand.post("/api/agent/call_agent", long_conversation(&errand).await).await.expect(502);

    assert_eq!((&problem["attempts"][0]["kind"], model.seen().len()), (&json!("context_overflow"), 2));
}

#[tokio::test]
async fn a_refused_output_limit_is_lowered_and_stays_so() {
    let refusals = [
        (402, "This request requires more credits, or fewer max_tokens. You can only afford 3000.", 3000),
        (413, "Request too large (TPM): Limit 8000, Requested 9120", 2048),
        (400, "max_tokens is too large: this model supports at most 4096", 4096),
    ];
    for (status, message, lowered) in refusals {
        let model = Provider::scripted([Script::error(status, message), says("One."), says("Two.")]).await;
        let errand = Errand::with(&model).await;

        errand.call("Hello").await;
        errand.call("Hello").await;

        let limits: Value = model.asked().iter().map(|asked| asked.0["max_tokens"].clone()).collect();
        assert_eq!(limits, json!([8192, lowered, lowered]));
    }
}

#[tokio::test]
async fn a_balance_too_low_for_any_reply_is_a_spent_quota() {
    let model = always(Script::error(402, "Use fewer max_tokens. You can only afford 12.")).await;

    let problem = outage(&Errand::with(&model).await, "Hello").await;

    assert_eq!((&problem["attempts"][0]["kind"], model.seen().len()), (&json!("quota"), 1));
}

#[tokio::test]
async fn what_a_server_refuses_is_learnt_once() {
    let model = Provider::answering(|asked| {
        let refusals = [
            ("tools", "tiny does not support tools"),
            ("stop", "Unsupported parameter: 'stop'"),
            ("stream_options", "Unknown field: stream_options"),
            ("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ];
        match refusals.iter().find(|(field, _)| asked.0.get(field).is_some()) {
            Some((_, message)) => Script::error(400, message),
            None if asked.last_user().contains("42") => says("Final Answer: It is 42."),
            None => says("Action: calculator\nAction Input: {\"expression\": \"6 * 7\"}"),
        }
    })
    .await;
    let errand = Errand::with(&model).await;

    for requests in [4 + 2, 4 + 2 + 2] {
        assert_eq!(errand.call("Multiply").await["answer"], "It is 42.");
        assert_eq!(model.seen().len(), requests);
    }
}

#[tokio::test]
async fn a_refused_schema_is_put_in_words_for_that_call_alone() {
    let model = Provider::answering(|asked| match asked.schema_name() {
        Some(_) => Script::error(400, "Invalid schema for response_format"),
        None if asked.mentions("JSON that satisfies this schema:\n{\"type\":\"array\"") => says("[1, 2]"),
        None => says("One and two."),
    })
    .await;
    let errand = Errand::with(&model).await;

    for refusals in [1, 2] {
        let run = errand.call(json!({"user_input": "Count", "output_schema": {"type": "array", "minItems": 2}})).await;
        assert_eq!(run["output"], json!([1, 2]));
        assert_eq!(model.asked().iter().filter_map(Asked::schema_name).count(), refusals);
    }
}
