//! One part or character that cannot be read costs only itself, on every way in.

use std::borrow::Cow;

use ::errand::domain::json::replace_lone_surrogates;
use axum::http::Method;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::{CALL, echo};
use crate::support::{protocols::Frames, *};

/// Each protocol's route, and the field that holds a message's parts.
const PROTOCOLS: [(&str, &str); 3] =
    [("/v1/chat/completions", "content"), ("/api/ai-sdk", "parts"), ("/api/ag-ui", "content")];

fn body(messages: Value) -> Value {
    json!({"stream": true, "threadId": "t", "messages": messages})
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[tokio::test]
async fn a_part_that_is_not_text_is_named_to_the_model() {
    let model = Provider::answering(|_| says("Fine.")).await;
    let app = Errand::with(&model).await;
    let parts = [
        (json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,BYTES"}}), "image_url"),
        (
            json!({"type": "file", "mediaType": "text/csv", "filename": "a.csv", "url": "blob:BYTES"}),
            "file text/csv a.csv",
        ),
        (
            json!({"type": "audio", "source": {"type": "data", "value": "BYTES", "mimeType": "audio/wav"}}),
            "audio audio/wav",
        ),
        (json!({"type": "text", "text": 7}), "text"),
        (json!(7), "a part without a type"),
    ];
    for (route, field) in PROTOCOLS {
        for (part, name) in &parts {
            let message = |role: &str, parts: Value| json!({"role": role, field: parts});
            let messages = json!([
                message("system", json!([part])),
                message("user", json!([text("Look"), part])),
                message(
                    "assistant",
                    json!([{"type": "step-start"}, {"type": "reasoning", "text": "Hm"}, text("Seen"), part])
                ),
                message("user", json!([part])),
            ]);
            Frames::post(&app, route, body(messages)).await.finish().await;

            let (asked, note) =
                (model.asked().pop().unwrap(), format!("[Not shown, because it cannot be read: {name}]"));
            assert_eq!(asked.contents("user"), [&format!("Look\n\n{note}"), &note]);
            assert_eq!(asked.contents("assistant"), [format!("Seen\n\n{note}")]);
            assert!(asked.contents("system")[0].contains(&note) && !asked.mentions("BYTES"));
        }
    }
}

#[tokio::test]
async fn an_odd_message_in_the_history_does_not_end_the_chat() {
    let model = Provider::answering(|_| says("Fine.")).await;
    let app = Errand::with(&model).await;
    for (route, field) in PROTOCOLS {
        let messages = json!([
            {"role": "user"},
            {"role": "user", "content": {"type": "input_text", "text": "One"}},
            {"role": "narrator", field: [text("Meanwhile")]},
            {},
            {"role": "user", field: vec![json!({"type": "file"}); 1000]},
            {"role": "user", field: ["Hi"]},
        ]);
        Frames::post(&app, route, body(messages)).await.finish().await;
        let asked = model.asked().pop().unwrap();
        assert!(
            ["One", r#"the role "narrator""#, "file, 980 more]"].iter().all(|text| asked.mentions(text)),
            "{asked:?}"
        );
        assert!(asked.last_user().ends_with("Hi"));
    }
}

#[tokio::test]
async fn half_a_surrogate_pair_becomes_the_replacement_character() {
    let model = echo().await;
    let app = Errand::with(&model).await;
    let post =
        |route: &str, body: Value| app.request(Method::POST, route).body(body.to_string().replace('~', r"\ud83c"));
    for (route, field) in PROTOCOLS {
        let messages = ["user", "assistant", "user"].map(|role| json!({"role": role, field: [text("Cut ~")]}));
        Frames::open(post(route, body(json!(messages)))).await.finish().await;
        assert_eq!(model.asked().pop().unwrap().contents("user"), ["Cut \u{fffd}"; 2]);
    }
    assert_eq!(Reply::of(post(CALL, json!({"user_input": "Cut ~"}))).await.expect(200)["answer"], "Cut \u{fffd}");
    let appended = json!({"messages": [{"role": "user", "content": "Cut ~"}]});
    Reply::of(post("/api/conversations/c/messages", appended)).await.expect(200);
    assert_eq!(app.messages("c").await[0].1, "Cut \u{fffd}");
    let form = [("user_input", "{}"), ("output_schema", r#"{"type": "object", "title": "\udf89"}"#)];
    assert_eq!(Reply::of(app.request(Method::POST, CALL).form(&form)).await.expect(200)["output"], json!({}));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn escapes_are_read_as_a_lossy_decoder_of_utf_16_reads_them(
        units in vec(select(&[0x5c, 0x75, 0xd7ff, 0xd800, 0xd83c, 0xdbff, 0xdc00, 0xdfff, 0xe000_u16][..]), 0..12),
        upper_case: bool,
    ) {
        // A backslash is followed by what would be a surrogate's escape, were the backslash not escaped itself.
        let escape = |&unit: &u16| match unit {
            0x5c => r"\\ud83c".to_owned(),
            _ if upper_case => format!(r"\u{unit:04X}"),
            _ => format!(r"\u{unit:04x}"),
        };
        let json = format!("\"{}\"", units.iter().map(escape).collect::<String>());
        let replaced = replace_lone_surrogates(json.as_bytes());
        let expected = String::from_utf16_lossy(&units).replace('\\', r"\ud83c");
        prop_assert_eq!(serde_json::from_slice::<String>(&replaced).unwrap(), expected);
        prop_assert_eq!(matches!(replaced, Cow::Borrowed(_)), String::from_utf16(&units).is_ok());
        for end in 0..json.len() {
            prop_assert_eq!(replace_lone_surrogates(&json.as_bytes()[..end]).len(), end);
        }
    }
}
