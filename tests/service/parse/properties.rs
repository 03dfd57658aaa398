use errand::llm::parse::{self, Protocol};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Map, Value, json};

use super::{pieces, read, read_native_call, tool, verdict};

/// Replies made of the fragments that the reader treats specially.
pub fn tangle() -> impl Strategy<Value = String> {
    let fragments = "Thought:|Action:|Action Input:|Final Answer:|Answer：|Observation:|PAUSE|calculator|clock|code|\
        <think>|</think>|<tool_call>|</tool_call>|<function=|<parameter=|</parameter>|</function>|[TOOL_CALLS]|[ARGS]|\
        \"name\"|\"arguments\"|{\"name\": \"clock\", \"arguments\": {}}|```|`|~~~|**|\"\"\"|\"|'|“|”|\\|\\u|{|}|{{|[|]|(|)|<|>|\
        :|=|,|.|#|//| |\n|\n|\n|\r\n|é|字|1|word";
    prop::collection::vec(select(fragments.split('|').collect::<Vec<_>>()), 0..24).prop_map(|parts| parts.concat())
}

fn object() -> impl Strategy<Value = Map<String, Value>> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        tangle().prop_map(Value::from),
    ];
    let members = |value| prop::collection::vec((".{0,6}", value), 0..4).prop_map(Map::from_iter);
    let value = scalar.prop_recursive(3, 12, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            members(inner).prop_map(Value::from)
        ]
    });
    members(value.boxed())
}

fn strict_prefixes(text: &str) -> impl Iterator<Item = &str> {
    text.char_indices().map(|(at, _)| &text[..at])
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_reply_is_read_the_same_in_any_pieces(reply in tangle(), size in 1..6_usize, cut_off: bool) {
        for protocol in [Protocol::Native, Protocol::Text] {
            prop_assert_eq!(read(&pieces(&reply, size), protocol, cut_off), read(&[&reply], protocol, cut_off));
        }
    }

    #[test]
    fn any_arguments_give_one_call_and_a_faulty_one_is_empty(raw in tangle()) {
        let calls = read_native_call("python", &raw, false).unwrap().calls;
        prop_assert_eq!(calls.len(), 1);
        prop_assert!(calls[0].fault.is_none() || calls[0].arguments.is_empty());
        prop_assert!(parse::json(&raw).is_none() || !raw.trim().is_empty());
    }

    #[test]
    fn valid_json_passes_through_unchanged(object in object()) {
        let (open, value) = (tool("any", &[], json!({})), Value::from(object.clone()));
        for text in [value.to_string(), format!("{value:#}")] {
            prop_assert_eq!(parse::arguments(&text, &open), Ok(object.clone()));
            prop_assert_eq!(parse::json(&text), Some(value.clone()));
        }
    }
}

// Every case here is read once for each of its prefixes.
proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn any_string_reaches_the_tool_and_no_strict_prefix_of_its_call_runs(code in tangle()) {
        let arguments = json!({ "code": code });
        let expected = json!({ "calls": [{ "tool": "python", "arguments": arguments }] });
        let envelope = json!({ "name": "python", "arguments": arguments });
        let runs = |outcome| verdict(&outcome).get("calls").is_some();

        let raw = arguments.to_string();
        prop_assert_eq!(&verdict(&read_native_call("python", &raw, false)), &expected);
        for prefix in strict_prefixes(&raw) {
            prop_assert!(!runs(read_native_call("python", prefix, false)), "{prefix}");
        }
        for reply in [
            format!("Action: python\nAction Input: {arguments}"),
            format!("<tool_call>{envelope}"),
            format!("[TOOL_CALLS]python[ARGS]{arguments}"),
            envelope.to_string(),
        ] {
            prop_assert_eq!(&verdict(&read(&[&reply], Protocol::Text, false).0), &expected, "{}", reply);
            for prefix in strict_prefixes(&reply) {
                prop_assert!(!runs(read(&[prefix], Protocol::Text, false).0), "{prefix}");
            }
        }
    }

    #[test]
    fn no_strict_prefix_of_a_json_reply_is_completed(object in object()) {
        let text = format!("Here it is: {}", Value::from(object));
        for prefix in strict_prefixes(&text) {
            prop_assert_eq!(parse::json(prefix), None, "{}", prefix);
        }
    }
}
