//! `errand doctor`.

use std::future::ready;

use axum::Json;

use super::always;
use crate::support::*;

async fn replying(body: Value) -> Mock {
    Mock::start(move |_| ready(Json(body.clone()))).await
}

/// The mark and the words on the line about `subject`.
fn finding<'a>(stdout: &'a str, subject: &str) -> (&'a str, &'a str) {
    let line = stdout.lines().find(|line| line.split_whitespace().nth(1) == Some(subject));
    let (mark, words) = line.and_then(|line| line.split_once(subject)).unwrap_or_else(|| panic!("{subject}: {stdout}"));
    (mark.trim(), words.trim())
}

#[tokio::test]
async fn a_sound_setup_passes_without_a_model_call() {
    let gemini = replying(json!({"data": [{"id": "models/other"}, {"id": "models/scripted"}]})).await;
    let ollama = replying(json!({"capabilities": ["completion"]})).await;

    let ran = Setup::bare().await.provider("GEMINI", &gemini).provider("OLLAMA", &ollama).run(&["doctor"], "").await;

    assert!(ran.ok, "{ran:?}");
    assert_eq!(finding(&ran.stdout, "settings"), ("ok", &*format!("tools: {}", listed_tools_and(&[]).join(", "))));
    assert_eq!(finding(&ran.stdout, "ollama"), ("ok", "scripted, with tools through the text protocol"));
    let paths: Vec<_> = [gemini.seen(), ollama.seen()].concat().iter().map(|seen| seen.uri.to_string()).collect();
    assert_eq!(paths, ["/v1/models", "/api/show"]);
}

#[tokio::test]
async fn each_failure_comes_with_advice() {
    let groq = always(Script::error(401, "Who?")).await;
    let ollama = Mock::start(|_| ready(Script::error(404, "not found"))).await;
    let openai = replying(json!({"data": [{"id": "one"}, {"id": "two"}]})).await;
    let setup = Setup::bare().await.provider("GROQ", &groq).provider("OLLAMA", &ollama).provider("OPENAI", &openai);

    let setup = setup.env("ERRAND_TOOLS", "python").env("ERRAND_PYTHON", "./no-such-python");

    let ran = setup.env("DATABASE_URL", "mysql://db").run(&["doctor"], "").await;

    assert!(!ran.ok);
    let advice = [
        ("database", "sqlite://"),
        ("sandbox", "ERRAND_PYTHON"),
        ("groq", "GROQ_API_KEY"),
        ("openai", "OPENAI_MODEL"),
        ("ollama", "ollama pull scripted"),
    ];
    for (subject, hint) in advice {
        let (mark, words) = finding(&ran.stdout, subject);
        assert!(mark == "FAIL" && words.contains(hint), "{ran:?}");
    }
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let model = replying(json!({})).await;
    let setup = Setup::bare().await.provider("OPENAI", &model);
    for name in ["AGENT_MODE", "LLM_PROVIDERS", "ERRAND_TOOLS"] {
        let ran = setup.clone().env(name, "wrong").run(&["doctor"], "").await;
        let (mark, words) = finding(&ran.stdout, "settings");
        assert!(!ran.ok && mark == "FAIL" && words.contains(name), "{ran:?}");
    }
}

#[tokio::test]
async fn a_deployment_under_its_own_name_is_not_called_unknown() {
    let azure = replying(json!({"data": [{"id": "gpt-6-luna"}, {"id": "text-embedding-3-small"}]})).await;

    let ran = Setup::bare().await.provider("OPENAI", &azure).run(&["doctor"], "").await;

    assert_eq!(finding(&ran.stdout, "openai").0, "ok", "{ran:?}");
}
