//! A request is fitted to the window of the provider that is asked, as that provider counts it.

use super::{always, chain};
use crate::support::*;

/// Like vLLM, it refuses a prompt and an output limit that exceed its window together.
async fn small_server(bytes_a_token: f64, script: impl Fn(&Asked) -> Script + Send + Sync + 'static) -> Provider {
    Provider::answering(move |asked| {
        let prompt = (asked.0.to_string().len() as f64 / bytes_a_token) as u64;
        match asked.0["max_tokens"].as_u64().unwrap() {
            limit if prompt + limit <= 8192 => script(asked),
            limit => Script::error(400, &format!(
                "This model's maximum context length is 8192 tokens. You asked for {limit} and sent {prompt} tokens."
            )),
        }
    })
    .await
}

#[tokio::test]
async fn the_output_limit_gives_way_when_the_server_counts_more_tokens() {
    for (bytes_a_token, window) in [(2.4, ""), (2.4, "8192"), (1.2, ""), (0.8, "8192")] {
        let model = small_server(bytes_a_token, |_| says("Hello.")).await;
        let errand = Setup::new(&model).await.env("OPENAI_CONTEXT_TOKENS", window).start().await;

        assert_eq!(errand.call("Hello").await["answer"], "Hello.");
        let requests = model.seen().len();
        errand.call("Hello").await;

        assert_eq!(model.seen().len(), requests + 1, "it is remembered");
    }
}

#[tokio::test]
async fn evidence_is_fitted_to_the_provider_that_is_asked() {
    let shop = Mock::start(|seen| std::future::ready(format!("Report {} {}", seen.uri, "words ".repeat(2350)))).await;
    let tool = format!(
        "[tools.report]\ndescription = 'A report.'\nmethod = 'GET'\nurl = '{}'\n\
         parameters = {{ type = 'object', properties = {{ n = {{ type = 'integer' }} }} }}",
        shop.url
    );
    for window in ["8192", ""] {
        let large = always(Script::error(401, "Down")).await;
        let small = small_server(3.5, |asked| match asked.schema_name() {
            Some(_) => reviews("pass", ""),
            None if asked.is_planner() && asked.tool_results().is_empty() => {
                let fetch = |n| json!({"id": n, "description": "Fetch", "tool": "report", "arguments": {"n": n}});
                plans(
                    json!([fetch(1), fetch(2), fetch(3), {"id": 4, "description": "Compare", "depends_on": [1, 2, 3]}]),
                )
            }
            None => says("They agree."),
        })
        .await;
        let errand = chain(&large, &small).await.env("OPENAI_CONTEXT_TOKENS", window).config(&tool).start().await;

        let run = errand.call("Compare the reports").await;

        assert_eq!(run["answer"], "They agree.");
        assert_eq!(
            column(&run["plans"][0]["steps"], "status"),
            json!(["completed", "completed", "completed", "completed"])
        );
        for asked in small.asked().iter().filter(|asked| asked.mentions("Report /")) {
            assert!((1..=3).all(|n| asked.mentions(&format!("Report /?n={n} words"))), "each has its share");
        }
        assert!(small.asked().iter().any(|asked| asked.last_user().contains("Your step:\nCompare")));
    }
}

#[tokio::test]
async fn the_providers_count_outranks_the_estimate() {
    let model = Provider::answering(|asked| match asked.0["max_tokens"].as_u64().unwrap() {
        ..=6768 => says("Fine."),
        limit => Script::error(400, &format!(
            "'max_tokens' is too large: {limit}. This model's maximum context length is 32768 tokens and your request has 26000 input tokens"
        )),
    })
    .await;
    let errand = Errand::with(&model).await;

    for _ in 0..2 {
        assert_eq!(errand.call("word ".repeat(24000).as_str()).await["answer"], "Fine.");
    }

    let limits: Value = model.asked().iter().map(|asked| asked.0["max_tokens"].clone()).collect();
    assert_eq!(limits, json!([8192, 6768, 8192, 6768]));
}

#[tokio::test]
async fn a_pasted_error_does_not_hide_the_real_one_and_teaches_nothing() {
    for window in [4097, 8192] {
        let model = small_server(3.5, |_| says("Fine.")).await;
        let errand = Errand::with(&model).await;
        let pasted = format!("Explain: This model's maximum context length is {window} tokens.");

        for input in [&*pasted, "Hello?"] {
            assert_eq!(errand.call(json!({"user_input": input, "conversation_id": "c"})).await["answer"], "Fine.");
        }

        assert_eq!(model.asked()[2].0["max_tokens"], 8192);
    }
}

#[tokio::test]
async fn a_limit_that_was_guessed_for_a_long_prompt_is_not_kept() {
    let model = Provider::scripted([Script::error(400, "max_tokens is too large"), says("One."), says("Two.")]).await;
    let errand = Errand::with(&model).await;

    errand.call("word ".repeat(9000).as_str()).await;
    errand.call("Hello").await;

    let limits: Value = model.asked().iter().map(|asked| asked.0["max_tokens"].clone()).collect();
    assert_eq!(limits, json!([8192, 2048, 8192]));
}
