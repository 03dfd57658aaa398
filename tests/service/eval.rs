//! `errand eval`.

use crate::support::*;

const TASKS: &str = r#"{"id": "product", "question": "What is 48213 * 977?", "expect": [47104101]}
{"id": "capital", "question": "Which city, and how big?", "expect": ["Lima", 11]}
"#;

async fn model() -> Provider {
    Provider::answering(|asked| match asked.tool_results()[..] {
        _ if asked.mentions("Which city") => says("LIMA has 110 districts."),
        [] => calls("calculator", json!({"expression": "48213 * 977"})),
        _ => says("It is 47,104,101."),
    })
    .await
}

#[tokio::test]
async fn reports_accuracy_calls_and_tokens() {
    let model = model().await;
    let setup = Setup::new(&model).await.file("tasks.jsonl", TASKS);

    let ran = setup.run(&["eval", "tasks.jsonl"], "").await;
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert!(!ran.ok && ran.stderr.contains("1 of 2 tasks passed") && lines.len() == 3, "{ran:?}");
    assert!(lines[0].starts_with("pass  product") && lines[0].contains("2 calls"), "{ran:?}");
    assert!(
        lines[1].starts_with("FAIL  capital") && lines[1].ends_with("no 11 in: LIMA has 110 districts."),
        "{ran:?}"
    );
    assert!(lines[2].starts_with("accuracy 1/2 (50%), 3 model calls, 330 tokens (300 in, 30 out)"), "{ran:?}");
    assert!(!model.asked()[2].mentions("48213"), "each task has a conversation of its own");

    let report: Value = serde_json::from_str(&setup.run(&["eval", "tasks.jsonl", "--json"], "").await.stdout).unwrap();
    assert_eq!((&report["accuracy"], &report["model_calls"]), (&json!(0.5), &json!(3)));
    assert_eq!(column(&report["tasks"], "missing"), json!([[], ["11"]]));
}

#[tokio::test]
async fn a_file_saved_another_way_scores_the_same() {
    let model = model().await;
    let windows = format!("\u{feff}\r\n{}\r\n", TASKS.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let typed = TASKS.replace("[47104101]", "\"47,104,101\"").replace(", \"", ",\n  \"");
    let list = format!("[{}]", TASKS.replacen('\n', ",", 1));
    for file in [windows.into_bytes(), list.into_bytes(), utf16, typed.into_bytes()] {
        let ran = Setup::new(&model).await.file("tasks.jsonl", file).run(&["eval", "tasks.jsonl"], "").await;
        assert!(ran.stdout.contains("accuracy 1/2"), "{ran:?}");
    }
}

#[tokio::test]
async fn a_bad_file_is_refused_before_any_task_runs() {
    let model = model().await;
    for (file, cause) in [
        (String::new(), "no tasks"),
        (format!("{TASKS}{{\"question\": \"Why?\"}}"), "task 3: it has no `expect`"),
        (format!("{TASKS}{{\"question\": \"Why?\", \"expect\": []}}"), "task 3: `expect` is empty"),
        (format!("{TASKS}{{\"question\": \" \", \"expect\": 1}}"), "task 3: `question` is blank"),
        (format!("{TASKS}question,expect"), "line 3"),
    ] {
        let ran = Setup::new(&model).await.file("tasks.jsonl", file).run(&["eval", "tasks.jsonl"], "").await;
        assert!(!ran.ok && ran.stderr.contains("tasks.jsonl") && ran.stderr.contains(cause), "{ran:?}");
    }
    assert!(model.asked().is_empty());
}

#[tokio::test]
async fn fails_when_no_run_could_finish() {
    let model = Provider::answering(|_| Script::error(401, "bad key")).await;
    let ran = Setup::new(&model).await.file("tasks.jsonl", TASKS).run(&["eval", "tasks.jsonl"], "").await;
    assert!(!ran.ok && ran.stderr.contains("every run failed") && ran.stdout.contains("accuracy 0/2"), "{ran:?}");
}
