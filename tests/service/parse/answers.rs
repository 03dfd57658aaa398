//! Text that only looks like reasoning or a call is the answer, byte for byte.

use ::errand::llm::parse::Protocol;
use proptest::{prelude::*, sample::select};

use super::{
    pieces,
    properties::{seeded, tangle},
    read_with, tools,
};
use crate::support::{tools::ToolHarness, *};

fn answer(with_tools: bool, reply: &str, size: usize, protocol: Protocol) -> String {
    let tools = if with_tools { tools() } else { Vec::new() };
    let parsed = read_with(&tools, &pieces(reply, size), protocol, false).0.unwrap();
    assert!(parsed.calls.is_empty(), "{reply}");
    parsed.text
}

fn opens_with_reasoning(text: &str) -> bool {
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    ["<think>", "<thinking>", "<reasoning>", "[THINK]"].iter().any(|tag| start.starts_with(tag))
        || text.lines().find(|line| line.contains("</think>")).is_some_and(|line| line.trim() == "</think>")
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn without_tools_any_text_that_opens_with_no_reasoning_is_the_answer(
        start in select(&["", " ", "\n\t", "\u{feff}", "<function name=\"add\">", "Final Answer: ", "<Reasoning>"][..]),
        middle in select(&["", "\n<reasoning>", "\n</reasoning>\n", "\n<thinking>\n", "\n[/THINK]\n"][..]),
        (before, after) in (tangle(), prop_oneof![tangle(), any::<String>()]),
        size in 1..9_usize,
    ) {
        let text = [start, &before, middle, &after].concat();
        prop_assume!(!opens_with_reasoning(&text) && text.contains(|c: char| !c.is_whitespace() && c != '\u{feff}'));
        for protocol in [Protocol::Native, Protocol::Text] {
            prop_assert_eq!(&answer(false, &text, size, protocol), &text);
        }
    }

    #[test]
    fn what_follows_reasoning_is_the_answer(text in tangle(), size in 1..9_usize) {
        let text = format!("  A{text}");
        for reasoning in ["<think>\nHm.\n</think>\n\n", "Hm.\n</think>\n", "[THINK]Hm.[/THINK]\n"] {
            prop_assert_eq!(&answer(false, &format!("{reasoning}{text}"), size, Protocol::Native), &text);
        }
    }
}

#[test]
fn tags_that_no_template_wrote_stay_in_the_answer() {
    for text in [
        "<review>\n<reasoning>It is sound.</reasoning>\n<score>4</score>\n</review>",
        "<review>\n<reasoning>\nIt is sound.\n</reasoning>\n</review>",
        "Write this.\n\n    <thinking>\n    steps\n    </thinking>\n\nThen answer.",
        "It ends so.\n\n    </think>\n\nThen it answers.",
        "```markdown\nA prompt\n```xml\n<thinking>a</thinking>\n```\n</think>\n```\nDone.",
        "~~~\n</think>\n~~~",
        "Start with this tag.\n<thinking> and go on from there.",
        "<thinking> tags hold a model's notes.",
        "{\"stop\": \"end</think>\", \"n\": 1}",
        "<function name=\"add\">\n  <arg>1</arg>\n</function>",
        "{\"name\": \"train_model\", \"arguments\": {\"epochs\": 3}}",
        "```md\n```xml\n<tool_call>{\"name\": \"clock\"}</tool_call>\n```\n```",
        "Like so.\n\n    <tool_call>{\"name\": \"clock\"}</tool_call>",
    ] {
        for (with_tools, protocol) in [(false, Protocol::Native), (true, Protocol::Native), (true, Protocol::Text)] {
            for size in [1, 3, 1000] {
                assert_eq!(answer(with_tools, text, size, protocol), text);
            }
        }
    }
}

#[tokio::test]
async fn json_in_a_native_reply_runs_no_tool_with_effects() {
    let shop = Mock::saying("ok").await;
    let config = format!("[tools.refund]\nurl = '{}'", shop.url);
    let harness = ToolHarness::start(|setup| setup.config(&config)).await;
    let refund = json!({"name": "refund", "arguments": {"order": 7}});
    let sum = json!({"name": "calculator", "arguments": {"expression": "1 + 1"}});
    let step = json!({"id": 1, "description": "Refund", "tool": "refund", "arguments": {"order": 7}});
    let plan = json!({"name": "submit_plan", "arguments": {"goal": "Refund", "steps": [step]}});
    let shown = [refund.to_string(), format!("```json\n{refund:#}\n```\n"), json!([sum, refund]).to_string()];
    for text in shown.into_iter().chain([plan.to_string(), "refund(order=7)".into()]) {
        harness.will([says(&text)]);
        let run = harness.app.call("Do not run anything, show the JSON.").await;
        assert_eq!((&run["answer"], &run["tool_calls"]), (&json!(text), &json!([])));
    }
    assert!(shop.seen().is_empty());

    harness.will([says(&sum.to_string())]);
    assert_eq!(harness.app.call("Add.").await["tool_calls"][0]["output"], "2");
}

#[tokio::test]
async fn output_that_is_shaped_like_a_call_is_the_output() {
    for name in ["train_model", "calculator"] {
        let job = json!({"name": name, "arguments": {"expression": "1 + 1"}});
        let model = Provider::scripted([says(&job.to_string())]).await;
        let schema = json!({"type": "object", "required": ["name", "arguments"]});
        let run =
            Errand::with(&model).await.call(json!({"user_input": "A job, please.", "output_schema": schema})).await;
        assert_eq!((&run["output"], &run["tool_calls"]), (&job, &json!([])));
    }
}

#[test]
fn a_mention_of_the_think_tag_opens_no_block() {
    let sentence = "<think> is the tag that R1 uses.";
    for size in [1, 3, 1000] {
        assert_eq!(answer(false, sentence, size, Protocol::Native), sentence);
        assert_eq!(answer(false, "I should use <think> tags.\n</think>\n\nHello", size, Protocol::Native), "Hello");
    }
}
