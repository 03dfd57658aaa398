//! Chunks that look broken and are not, and the reverse.

use ::errand::llm::Model;

use super::{always, hello, library_chain};
use crate::support::*;

async fn sending(choice: &str) -> Provider {
    always(Script::raw(200, "text/event-stream", [format!("data: {{\"choices\":[{choice}]}}\n\ndata: [DONE]\n\n")]))
        .await
}

#[tokio::test]
async fn half_a_surrogate_pair_costs_one_character() {
    for arguments in [r#""{\"a\":\"\ud83c\"}""#, r#""{\"a\":\"\\ud83c\"}""#, r#"{"a":"\udf89"}"#] {
        let choice = r#"{"delta":{"content":"Hi \ud83c","tool_calls":[{"function":{"name":"f","arguments":ARGS}}]}}"#;
        let model = sending(&choice.replace("ARGS", arguments)).await;

        let reply = library_chain(&model).complete(&hello(), &()).await.unwrap();

        assert_eq!(json!([&*reply.text, reply.calls[0].arguments]), json!(["Hi \u{fffd}", {"a": "\u{fffd}"}]));
    }
}

#[tokio::test]
async fn a_reply_that_the_upstream_broke_off_is_no_answer() {
    for (native, is_answer) in [("abort", false), ("RECITATION", false), ("STOP", true), ("finished", true)] {
        let choice = json!({"delta": {"content": "Half"}, "finish_reason": "stop", "native_finish_reason": native});
        let model = sending(&choice.to_string()).await;

        assert_eq!(library_chain(&model).complete(&hello(), &()).await.is_ok(), is_answer, "{native}");
    }
}
