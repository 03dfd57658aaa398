//! Results that are too long for the model, or are not text.

use super::*;

async fn receiving(body: Vec<u8>, media_type: &'static str, max_mib: u32) -> (ToolHarness, Mock) {
    let server = Mock::start(move |_| std::future::ready(([("content-type", media_type)], body.clone()))).await;
    let config = format!("[tools.export]\nurl = '{}'", server.url);
    (ToolHarness::start(|setup| setup.config(&config).env("ERRAND_MAX_FILE_MIB", max_mib)).await, server)
}

#[tokio::test]
async fn a_long_result_is_kept_whole_for_the_next_call_and_the_user() {
    let body = json!({"padding": "x".repeat(3 << 20), "last": 42}).to_string();
    let (harness, _server) = receiving(body.clone().into(), "application/json", 50).await;
    let called = harness.turn(&[], "export", json!({})).await;
    let name = &called.file_names[0];
    assert!(name.starts_with("export-") && name.ends_with(".json"), "{name}");
    called.says("ok", &format!("more bytes not shown]\n[The whole result is in the file {name:?}.]"));
    assert!(download(&harness.app, &called.artifacts[0]).await == body.as_bytes());
    let offered: Vec<_> = harness.model.asked().iter().map(|asked| asked.tools().contains(&"read_file")).collect();
    assert_eq!(offered, [false, true]);

    let part = harness.turn(&[], "read_file", json!({"name": name, "part": body.len().div_ceil(14_000)})).await;
    assert!(part.expect("ok").ends_with(r#""last":42}"#) && part.artifacts.is_empty());
}

#[tokio::test]
async fn a_document_from_a_tool_can_be_read() {
    let (harness, _server) = receiving(document("policy.pdf"), "application/pdf", 50).await;
    let called = harness.turn(&[], "export", json!({})).await;
    let name = &called.file_names[0];
    assert!(name.ends_with(".pdf") && called.expect("ok").contains(name), "{called:?}");
    harness.turn(&[], "read_file", json!({"name": name})).await.says("ok", "Returns are free");
}

#[tokio::test]
async fn a_result_that_cannot_be_kept_is_still_shown_in_part() {
    let (harness, _server) = receiving(vec![b'x'; 2 << 20], "text/plain", 1).await;
    let called = harness.turn(&[], "export", json!({})).await;
    called.says("ok", "could not be kept");
    assert!(called.output.starts_with("xxxx") && called.artifacts.is_empty());
}
