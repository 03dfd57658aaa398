//! Choosing and configuring providers.

use super::{always, chain, health};
use crate::support::*;

#[tokio::test]
async fn a_request_may_put_a_provider_and_a_model_first() {
    let (first, second) = (always(says("One.")).await, always(says("Two.")).await);
    let errand = chain(&first, &second).await.start().await;
    let request = |model| json!({"user_input": "Hello", "model": model});

    let run = errand.call(request("openai/team/large")).await;

    assert_eq!(json!([run["provider"], run["model"]]), json!(["openai", "team/large"]));
    assert_eq!(second.asked()[0].0["model"], "team/large");
    assert_eq!(second.seen()[0].header("authorization"), Some("Bearer secret-key-of-OPENAI"));
    for unknown in ["gemini", "openai/"] {
        errand.post("/api/agent/call_agent", request(unknown)).await.expect(422);
    }
    assert_eq!(first.seen().len(), 0);
}

#[tokio::test]
async fn the_file_adds_a_provider_with_extras_for_each_model() {
    let lab = always(says("Fine.")).await;
    let config = format!(
        "[providers.lab]\nbase_url = '{}/v1/?version=2'\nmodel = 'small'\nextras = {{ seed = 1, temperature = 0.5 }}\n\
         [providers.lab.models.large]\nmax_output_tokens = 500\nextras = {{ seed = 2 }}",
        lab.url
    );
    let errand = Setup::bare().await.config(&config).start().await;

    errand.call("Hello").await;
    errand.call(json!({"user_input": "Hello", "model": "lab/large"})).await;

    let sent: Value =
        lab.asked().iter().map(|Asked(it)| json!([it["seed"], it["temperature"], it["max_tokens"]])).collect();
    assert_eq!(sent, json!([[1, 0.5, 8192], [2, 0.5, 500]]));
    assert_eq!(lab.seen()[0].uri, "/v1/chat/completions?version=2");
    assert_eq!(lab.seen()[0].header("authorization"), None);
}

#[tokio::test]
async fn with_no_key_the_chain_is_ollama() {
    let setup =
        Setup::bare().await.env("GROQ_API_BASE_URL", "https://api.groq.com/openai/v1/").env("GROQ_MODEL", "any");

    assert_eq!(health(&setup.start().await, "name").await, json!(["ollama"]));
}

#[tokio::test]
async fn the_proxy_carries_everything_but_loopback() {
    let (proxy, local) = (always(says("By proxy.")).await, always(says("Direct.")).await);
    let setup = Setup::new(&local).await.env("GROQ_API_BASE_URL", "http://provider.invalid/v1");
    let errand = setup.env("PROXY", &proxy.url).start().await;

    assert_eq!(errand.call("Hello").await["answer"], "By proxy.");
    assert_eq!(errand.call(json!({"user_input": "Hello", "model": "openai"})).await["answer"], "Direct.");
    assert_eq!(proxy.seen()[0].uri, "http://provider.invalid/v1/chat/completions");
}

#[tokio::test]
async fn a_bad_setting_stops_start_up_by_name() {
    let model = always(says("Unused.")).await;
    let setup = Setup::new(&model).await;
    let variables = [
        ("LLM_PROVIDERS", "openai,grog"),
        ("LLM_PROVIDERS", "groq"),
        ("OPENAI_API_BASE_URL", "localhost:8080"),
        ("OPENAI_API_KEY", "“quoted”"),
        ("OPENAI_TOOL_PROTOCOL", "xml"),
        ("OPENAI_CONTEXT_TOKENS", "8k"),
        ("LLM_IDLE_TIMEOUT_SECS", "-1"),
    ];
    for (name, value) in variables {
        let ran = setup.clone().env(name, value).run(&["serve"], "").await;
        assert!(!ran.ok && ran.stderr.contains(name), "{ran:?}");
    }
    let tables = [
        ("[providers.lab]\nmodel = 'm'", "providers.lab.base_url"),
        ("[providers.lab]\ndialect = 'esperanto'", "providers.lab.dialect"),
        ("[providers.openai]\nidle_timeout_secs = nan", "providers.openai.idle_timeout_secs"),
        ("[providers.openai.extras]\nstream = false", "providers.openai.extras.stream"),
    ];
    for (table, name) in tables {
        let ran = setup.clone().config(table).run(&["serve"], "").await;
        assert!(!ran.ok && ran.stderr.contains(name), "{ran:?}");
    }
}

#[test]
fn the_chain_knows_which_models_the_operator_chose() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("errand.toml");
    std::fs::write(&file, "[providers.ollama.models.large]").unwrap();
    let chain = |more: &[(&str, &str)]| {
        let env = [("ERRAND_CONFIG", file.to_str().unwrap())].iter().chain(more).copied().collect();
        ::errand::llm::Chain::from_config(&::errand::Config::from_env(env).unwrap()).unwrap()
    };

    let named = chain(&[("OLLAMA_MODEL", "small")]);
    let asked = ["ollama", "ollama/small", "ollama/large", "ollama/huge", "groq"];
    assert_eq!(asked.map(|model| named.is_configured_model(model)), [true, true, true, false, false]);
    assert_eq!(named.local_model().map(|(url, model)| (url.port(), model)), Some((Some(11434), Some("small"))));
    assert_eq!(chain(&[]).local_model().map(|(_, model)| model), Some(None));
    assert!(["GROQ_API_KEY", "OLLAMA_API_KEY"].iter().all(|key| chain(&[(key, "key")]).local_model().is_none()));
}
