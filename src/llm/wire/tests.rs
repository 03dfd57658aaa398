//! The decoder, on one fixture for each thing that providers do to a stream.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Decoder, ReplyBuilder, ReplyEnd, adapter};
use crate::{
    config::WireFormat,
    domain::{FailureKind, Finish, Usage},
    llm::failure::{Failure, Redactor},
};

const STOP: &str = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n";

struct Decoded {
    text: String,
    usage: Option<Usage>,
    end: ReplyEnd,
}

fn decode<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<Decoded, Failure> {
    decode_as(WireFormat::OpenAi, chunks)
}

fn decode_as<'a>(format: WireFormat, chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<Decoded, Failure> {
    let mut text = String::new();
    let mut keep = |piece: &str| text.push_str(piece);
    let mut decoder = Decoder::new(adapter(format), ReplyBuilder::new(&(), &mut keep));
    let read = chunks.into_iter().try_for_each(|chunk| decoder.push(chunk)).and_then(|()| decoder.flush());
    let end = read.and_then(|()| decoder.reply.end()).map_err(|error| error.classify(&Redactor::new(&[], "", None)))?;
    Ok(Decoded { usage: decoder.reply.usage, text, end })
}

fn event(delta: Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))
}

fn end_of(deltas: impl IntoIterator<Item = Value>) -> ReplyEnd {
    let body: String = deltas.into_iter().map(event).chain([STOP.into()]).collect();
    decode([body.as_bytes()]).unwrap().end
}

/// The calls that these deltas make, as `name(arguments)`.
fn calls_of(deltas: Value) -> Vec<String> {
    let calls = end_of(deltas.as_array().unwrap().iter().map(|call| json!({"tool_calls": [call]}))).calls;
    let ids: std::collections::HashSet<_> = calls.iter().map(|call| &call.id).filter(|id| !id.is_empty()).collect();
    assert_eq!(ids.len(), calls.len(), "each call has an id of its own");
    calls.iter().map(|call| format!("{}({})", call.name, call.arguments)).collect()
}

fn failure_of(body: &str) -> Option<FailureKind> {
    decode([body.as_bytes()]).err().map(|failure| failure.kind)
}

#[test]
fn text_survives_a_cut_at_every_byte_in_every_framing() {
    let events =
        format!(": keep-alive\n\n{}{}{STOP}", event(json!({"content": "żó"})), event(json!({"content": "日🙂"})));
    let bodies = [
        events.replace('\n', "\r\n"),
        events.replace("data: ", "data:"),
        events.replace("\"choices\":", "\"choices\":\ndata: "),
        format!("\u{feff}{}", events.trim_end()),
        events,
    ];
    let lines = "{\"message\":{\"content\":\"żó\"},\"done\":false}\n{\"message\":{\"content\":\"日🙂\"},\"done\":true}";
    let bodies = bodies.iter().map(|body| (WireFormat::OpenAi, body.as_bytes()));
    for (format, body) in bodies.chain([(WireFormat::Ollama, lines.as_bytes())]) {
        for cut in 0..body.len() {
            assert_eq!(decode_as(format, [&body[..cut], &body[cut..]]).unwrap().text, "żó日🙂");
        }
    }
}

#[test]
fn no_prefix_of_a_stream_is_a_reply_before_it_says_that_it_is_over() {
    let body = event(json!({"content": "Half"})) + STOP.trim_end();
    for length in 0..body.len() {
        assert_eq!(failure_of(&body[..length]), Some(FailureKind::BadReply), "{length}");
    }
}

#[test]
fn parallel_calls_stay_apart_however_they_are_numbered() {
    let function = |name, arguments| json!({"name": name, "arguments": arguments});
    let (a, b) = (function("f", r#"{"n":1}"#), function("f", r#"{"n":2}"#));
    let streams = [
        json!([{"index": 0, "id": "x", "function": a}, {"index": 0, "id": "y", "function": b}]),
        json!([{"index": 0, "id": "x", "function": a}, {"index": 1, "id": "x", "function": b}]),
        json!([{"id": "x", "function": a}, {"id": "x", "function": b}]),
        json!([{"id": "", "function": a}, {"id": "", "function": b}]),
        json!([{"index": 0, "function": a}, {"index": 0, "function": b}]),
        json!([{"index": 4_000_000_000u64, "function": a}, {"function": {"name": "f", "arguments": {"n": 2}}}]),
        json!([
            {"index": 0, "id": "x", "function": function("f", "")}, {"index": 1, "id": "y", "function": function("f", "{\"n\"")},
            {"index": 0, "function": {"arguments": "{\"n\":1}"}}, {"index": 1, "function": {"arguments": ":2}"}},
        ]),
        json!([
            {"index": 0, "id": "x", "function": function("f", "{\"n\"")}, {"index": 0, "id": "x", "function": function("f", ":1}")},
            {"index": 0, "id": "x", "function": function("f", "")}, {"index": 1, "id": "y", "function": b},
        ]),
        json!([
            {"index": 0, "id": "x", "function": a},
            {"index": 0, "function": {"name": "f"}}, {"index": 0, "function": {"arguments": "{\"n\":2}"}},
        ]),
    ];
    for stream in streams {
        assert_eq!(calls_of(stream.clone()), [r#"f({"n":1})"#, r#"f({"n":2})"#], "{stream}");
    }
    assert_eq!(calls_of(json!([{"function": {"name": "now"}}, {"function": a}])), ["now()", r#"f({"n":1})"#]);
}

#[test]
fn signatures_and_reasoning_fragments_are_kept_whole() {
    let detail = |fields: Value| json!({"reasoning_details": [fields]});
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let end = end_of([
        detail(json!({"type": "reasoning.text", "index": 0, "text": "Need ", "signature": ""})),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "it."})),
        detail(json!({"type": "reasoning.text", "index": 0, "signature": "s"})),
        detail(json!({"type": "reasoning.encrypted", "index": 0, "data": "a"})),
        detail(json!({"type": "reasoning.encrypted", "index": 0, "data": "b"})),
        json!({"tool_calls": [{"id": "x", "function": {"name": "f", "arguments": "{}"}}]}),
        json!({"tool_calls": [{"extra_content": signature}]}),
    ]);
    let details = json!([
        {"type": "reasoning.text", "index": 0, "text": "Need it.", "signature": "s"},
        {"type": "reasoning.encrypted", "index": 0, "data": "a"},
        {"type": "reasoning.encrypted", "index": 0, "data": "b"},
    ]);
    assert_eq!(end.echo, Some(json!({"message": {"reasoning_details": details}, "calls": {"x": signature}})));
}

#[test]
fn an_error_anywhere_in_a_stream_fails_it() {
    let cases = [
        ("event: error\ndata: {\"error\":{\"code\":\"tool_use_failed\",\"status_code\":400}}", FailureKind::BadReply),
        ("data: {\"error\":{\"code\":502},\"choices\":[{\"delta\":{\"content\":\"\"}}]}", FailureKind::ServerError),
        ("data: {\"choices\":[{\"finish_reason\":\"error\"}]}", FailureKind::ServerError),
        ("data: {\"error\":{\"code\":429}}", FailureKind::RateLimit),
        ("data: {\"x_groq\":{\"error\":\"over capacity\"}}", FailureKind::ServerError),
        ("{\"error\":\"the model runner has stopped\"}", FailureKind::ServerError),
        ("data: {\"choices\":[{\"finish_reason\":\"filter: MALFORMED_FUNCTION_CALL\"}]}", FailureKind::BadReply),
        ("data: {\"choices\":[{\"delta\":{\"content\":\"lo", FailureKind::BadReply),
    ];
    for (fault, kind) in cases {
        let body = format!("{}{STOP}{fault}\n\ndata: [DONE]\n\n", event(json!({"content": "Hi"})));
        assert_eq!(failure_of(&body), Some(kind), "{fault}");
    }
}

#[test]
fn the_upstream_reason_reveals_a_cut_and_a_later_null_does_not_hide_it() {
    let body = "data: {\"choices\":[{\"finish_reason\":\"tool_calls\",\"native_finish_reason\":\"max_output_tokens\"}]}\n\n\
        data: {\"choices\":[{\"delta\":{},\"finish_reason\":null}]}\n\n";
    assert_eq!(decode([body.as_bytes()]).unwrap().end.finish, Finish::Length);
}

#[test]
fn the_last_usage_wins_and_counts_hidden_reasoning() {
    let last = json!({"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 8}, "cost_in_usd_ticks": 5_000_000});
    let early = json!({"x_groq": {"usage": {"prompt_tokens": 30, "completion_tokens": 1}}});
    let body = format!("data: {early}\n\n{STOP}data: {}\n\n", json!({"choices": [], "usage": last}));
    let usage = Usage { model_calls: 0, input_tokens: 30, output_tokens: 70, cached_tokens: 8, cost_usd: Some(0.0005) };
    assert_eq!(decode([body.as_bytes()]).unwrap().usage, Some(usage));
}

/// JSON of any shape, made of the names that the decoder looks for.
fn chunk_like() -> impl Strategy<Value = Value> {
    let name = "choices|delta|message|content|tool_calls|function|name|arguments|id|index|usage|error|done|\
        finish_reason|reasoning_details|type|text|extra_content|total_tokens|prompt_tokens";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        ".{0,6}".prop_map(Value::from)
    ];
    leaf.prop_recursive(6, 40, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((name, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_stream_decodes_the_same_at_any_chunking(
        values in prop::collection::vec(chunk_like(), 0..4),
        noise in any::<Vec<u8>>(),
        size in 1..40usize,
    ) {
        let events = values.iter().map(|value| {
            let deltas = event(json!({"tool_calls": [value]})) + &event(json!({"reasoning_details": [value]}));
            format!("{deltas}{}data: {value}\n\n", event(value.clone()))
        });
        let body = [events.collect::<String>().as_bytes(), STOP.as_bytes(), &noise].concat();
        let gist = |decoded: Decoded| (decoded.text, decoded.end.calls.len());
        for format in [WireFormat::OpenAi, WireFormat::Ollama] {
            prop_assert_eq!(decode_as(format, body.chunks(size)).map(gist), decode_as(format, [&body[..]]).map(gist));
        }
    }

    #[test]
    fn text_and_arguments_pass_through_unchanged(pieces in prop::collection::vec(".{0,8}", 1..8), size in 1..40usize) {
        let deltas = pieces.iter().map(|piece| {
            event(json!({"content": piece, "tool_calls": [{"index": 0, "function": {"arguments": piece}}]}))
        });
        let body = deltas.collect::<String>() + STOP;
        let decoded = decode(body.as_bytes().chunks(size)).unwrap();
        prop_assert_eq!(&decoded.text, &pieces.concat());
        prop_assert_eq!(&decoded.end.calls[0].arguments, &pieces.concat());
    }
}
