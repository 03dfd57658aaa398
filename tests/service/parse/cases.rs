use errand::llm::parse::{self, Protocol, RawCall, ReplyParser};
use serde_json::json;

use super::{Recorder, pieces, read, read_native_call, tool, tools, verdict};

#[test]
fn an_answer_streams_from_its_first_word() {
    for (protocol, start, shown) in [
        (Protocol::Native, "Hello", "Hello"),
        (Protocol::Native, "Action: go", "Action: go"),
        (Protocol::Native, "```python\nprint", "```python\nprint"),
        (Protocol::Native, "{\"city\"", "{\"city\""),
        (Protocol::Text, "The", "The"),
        (Protocol::Text, "Thought: easy\nFinal Answer: Four", "Four"),
        (Protocol::Text, "<think>easy</think>\nFour", "Four"),
    ] {
        let (tools, listener) = (tools(), Recorder::default());
        ReplyParser::new(&tools, protocol, &listener).push(start);
        assert_eq!(listener.heard().text, shown);
    }
}

#[test]
fn reasoning_is_reported_in_whole_thoughts() {
    let reply = "<think>\nIs it hard?\n</think>\nThought: No.\nAction: clock";
    assert_eq!(read(&pieces(reply, 2), Protocol::Text, false).1.thoughts, ["Is it hard?", "No."]);
}

#[test]
fn the_call_that_the_output_limit_fell_in_is_refused_though_it_parses() {
    let refused = read_native_call("calculator", r#"{"expression": "12"}"#, true).unwrap().calls.remove(0);
    assert!(refused.fault.unwrap().contains("cut off") && refused.arguments.is_empty());

    let call = "Action: calculator\nAction Input: 12";
    assert_eq!(verdict(&read(&[call], Protocol::Text, true).0), json!({ "reask": true }));
    let ended = verdict(&read(&[call, "\nObservation: 1"], Protocol::Text, true).0);
    assert_eq!(ended["calls"][0]["arguments"], json!({ "expression": "12" }));
}

#[test]
fn a_call_that_is_both_native_and_in_the_text_runs_once() {
    let tools = tools();
    let mut reader = ReplyParser::new(&tools, Protocol::Native, &());
    reader.push("One moment.\n<tool_call>{\"name\": \"clock\", \"arguments\": {}}</tool_call>");
    let reading = reader.finish(vec![RawCall { id: "c1".into(), name: "clock".into(), arguments: "{}".into() }], false);
    let reading = reading.unwrap();
    assert_eq!((reading.text.as_str(), reading.calls.len(), reading.calls[0].id.as_str()), ("One moment.", 1, "c1"));
}

#[test]
fn nested_arguments_are_coerced_and_references_to_steps_are_kept() {
    let step = json!({ "type": "object", "properties": {
        "id": { "type": "integer" },
        "depends_on": { "type": "array", "items": { "type": "integer" } },
        "tool": { "anyOf": [{ "type": "string", "enum": ["clock"] }] },
        "arguments": { "type": "object" },
    }});
    let plan = tool("submit_plan", &["steps"], json!({ "steps": { "type": "array", "items": step } }));
    let raw = r#"{"steps": [{"id": "1", "tool": "Clock", "depends_on": null, "arguments": "{\"a\": \"{{step.2}} + 1\"}"},
                            {"id": "two", "depends_on": "1", "arguments": {"n": {{step.1.total}}}}]}"#;
    let expected = json!({ "steps": [
        { "id": 1, "tool": "clock", "arguments": { "a": "{{step.2}} + 1" } },
        { "id": "two", "depends_on": [1], "arguments": { "n": "{{step.1.total}}" } },
    ]});
    assert_eq!(json!(parse::arguments(raw, &plan).unwrap()), expected);
}

#[test]
fn a_parameter_with_a_wrappers_name_is_not_unwrapped() {
    let run = tool("run", &[], json!({ "input": { "type": "object" } }));
    assert_eq!(json!(parse::arguments(r#"{"input": {"a": 1}}"#, &run).unwrap()), json!({ "input": { "a": 1 } }));
}

#[test]
fn a_name_that_could_mean_two_tools_means_neither() {
    let tools = [tool("get_user", &[], json!({})), tool("getUser", &[], json!({}))];
    assert_eq!(parse::find_tool("getUser", &tools), Some(&tools[1]));
    assert_eq!(parse::find_tool("Get-User", &tools), None);
}

#[test]
fn the_one_json_value_is_found_among_prose() {
    for (reply, expected) in [
        ("42", Some(json!(42))),
        ("As [1] says: {'ok': True,} Done [2].", Some(json!({ "ok": true }))),
        ("The list is [1, 2].", Some(json!([1, 2]))),
        ("Not {\"a\": 1} but:\n```json\n{\"a\": 2}\n```", Some(json!({ "a": 2 }))),
        ("Either {\"a\": 1} or {\"a\": 2}", None),
        ("{\"a\": {\"b\": 1}, \"c\": ", None),
        ("No JSON here.", None),
    ] {
        assert_eq!(parse::json(reply), expected, "{reply}");
    }
}

/// Work that grew with the square of the length would not end, and unbounded recursion would overflow the stack.
#[test]
fn long_and_repetitive_replies_are_read_to_their_end() {
    for unit in
        [" ", "\n", "[", "{", "<", " <", "`", "\"", "\\", "a,", "Action: x\nAnswer: y\n", "<tool_call>", "</think>"]
    {
        for start in ["", "Hi\n", "Action: python\nAction Input: code = ", "<tool_call>"] {
            let reply = [start, &unit.repeat(60_000 / unit.len())].concat();
            assert_eq!(read(&pieces(&reply, 7), Protocol::Text, false), read(&[&reply], Protocol::Text, false));
        }
    }
}
