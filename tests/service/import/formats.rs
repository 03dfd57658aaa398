//! Conversations as other chat programs write them.

use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::support::{memory::*, *};

async fn imported(setup: Setup) -> Errand {
    let ran = setup.run(&["import", "in"], "").await;
    assert!(ran.ok, "{ran:?}");
    setup.start().await
}

#[tokio::test]
async fn system_messages_tool_calls_and_lists_of_parts_are_read() {
    let (question, answer) = ("Where is it?\n\nOrder 7.", "On its way.");
    let parts = json!([{"type": "text", "text": "Where is it?"}, {"type": "text", "text": "Order 7."}]);
    let call = json!({"id": "a", "type": "function", "function": {"name": "order", "arguments": "{\"id\":7}"}});
    let openai = json!([
        {"role": "system", "content": "Talk like a pirate."},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": null, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "parcel ZX4417"},
        {"role": "assistant", "content": answer},
    ]);
    let anthropic = json!({"messages": [
        {"role": "user", "content": parts},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "order", "input": {"id": 7}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "parcel ZX4417"}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": answer}]},
    ]});
    let gemini =
        json!([{"role": "user", "parts": [{"text": question}]}, {"role": "model", "parts": [{"text": answer}]}]);
    let model = Provider::answering(|_| says("Noted.")).await;
    let setup = (Setup::new(&model).await)
        .file("in/openai/conversation.json", openai.to_string())
        .file("in/anthropic/conversation.json", anthropic.to_string())
        .file("in/gemini/conversation.json", gemini.to_string());
    let errand = imported(setup).await;

    for id in ["openai", "anthropic", "gemini"] {
        let expected = [("user".to_owned(), question.to_owned()), ("assistant".into(), answer.into())];
        assert_eq!(errand.messages(id).await, expected, "{id}");
    }
    for id in ["openai", "anthropic"] {
        let found = errand.get(&format!("/api/conversations/{id}/search?q=ZX4417&limit=1")).await.expect(200);
        assert_eq!(found["items"][0]["tool_results"], json!([{"call": "order {\"id\":7}", "text": "parcel ZX4417"}]));
    }
    errand.say("openai", "Thanks").await;
    assert!(quoted(&model.last_turn(), "tool_results").contains("system message:\nTalk like a pirate."));
    assert!(!model.last_turn().contents("system")[0].contains("pirate"));
    let again = errand.setup.run(&["import", "in"], "").await;
    assert_eq!(again.stdout, "conversations: 3, new messages: 0, failed: 0\n");
}

#[tokio::test]
async fn a_memory_covers_the_same_messages_when_a_system_message_is_set_aside() {
    let mut messages = dialogue(numbered(4));
    messages.insert(0, json!({"role": "developer", "content": "Be brief."}));
    let setup = (Setup::bare().await)
        .file("in/c/conversation.json", json!(messages).to_string())
        .file("in/c/memory.json", r#"{"summary": "Of <0> and <1>.", "last_summarized_index": 2}"#);
    assert_eq!(imported(setup).await.memory("c").await["last_summarized_index"], 1);
}

#[tokio::test]
async fn a_picture_or_half_an_emoji_costs_only_itself_and_the_id_may_come_last() {
    let file = r#"{"messages": [{"role": "user", "content": [
        {"type": "text", "text": "Look \ud83c"}, {"type": "image_url", "image_url": {"url": "data:,"}}
    ]}], "exact_id": "named"}"#;
    let errand = imported(Setup::bare().await.file("in/c/conversation.json", file)).await;
    assert_eq!(errand.messages("named").await[0].1, "Look \u{fffd}\n\n[image_url not imported]");
}

#[tokio::test]
async fn parts_are_read_beside_an_empty_content_and_as_gemini_writes_them() {
    let file = json!([
        {"role": "user", "content": "", "parts": [{"text": "What is this?"}, {"inlineData": {"data": "AA=="}}]},
        {"role": "model", "parts": [{"functionCall": {"name": "identify", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "identify", "response": {"bird": "wren"}}}]},
        {"role": "model", "parts": [{"text": "It is small.", "thought": true}, {"text": "A wren."}]},
    ]);
    let errand = imported(Setup::bare().await.file("in/c/conversation.json", file.to_string())).await;
    let texts: Vec<_> = errand.messages("c").await.into_iter().map(|(_, text)| text).collect();
    assert_eq!(texts, ["What is this?\n\n[inlineData not imported]", "A wren."]);
}

#[tokio::test]
async fn any_text_is_read_whole_in_either_encoding() {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(7), ..Config::default() });
    // Long enough that characters of every width lie across the reader's buffers.
    let texts = prop::collection::vec("(\\PC|[\"\\\\\n{}😀語]){0,400}", 100).new_tree(&mut runner).unwrap().current();
    let file = json!(dialogue(texts.clone())).to_string();
    let utf16: Vec<_> = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let setup = Setup::bare().await.file("in/a/conversation.json", file).file("in/b/conversation.json", utf16);
    let setup = setup.file("in/a/memory.json", json!({"summary": "語".repeat(99), "facts": texts}).to_string());
    let errand = imported(setup).await;
    assert_eq!(errand.memory("a").await["facts"], json!(texts));
    for id in ["a", "b"] {
        assert_eq!(errand.messages(id).await.into_iter().map(|(_, text)| text).collect::<Vec<_>>(), texts);
    }
}
