//! A model that does anything at all, with the default tools: no run may hang. `ERRAND_SOAK_RUNS` sets the length.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::support::{client::run_path, memory::notes, *};

const RUNS_PER_CONVERSATION: usize = 16;
const SERVICES: [&str; 5] = ["DUCKDUCKGO", "OPEN_METEO", "OPEN_METEO_GEOCODING", "BINANCE", "COINBASE"];

fn call(random: &mut StdRng) -> (&'static str, Value) {
    let number = random.random_range(0..50);
    match random.random_range(0..16) {
        0..5 => ("recall", json!({"query": format!("question {number}")})),
        5..7 => ("calculator", json!({"expression": format!("7 / {number}")})),
        7 => ("clock", json!({})),
        8 => ("python", json!({"code": format!("print(1 / {number})")})),
        9 => ("translate", json!({"text": "Hello", "target_language": "French"})),
        10 => ("web_search", json!({"query": "errand"})),
        11 => ("weather", json!({"city": "Oslo"})),
        12 => ("crypto_price", json!({"symbol": "BTC"})),
        // Nobody wrote this URL, so it is refused before any request is made.
        13 => ("fetch_url", json!({"url": "http://localhost/"})),
        14 => ("calculator", json!(r#"{"expression": "1 +"#)),
        _ => ("teleport", json!({})),
    }
}

fn plan(random: &mut StdRng) -> Script {
    let step = |id: i64| {
        let (tool, arguments) = call(random);
        let mut step = json!({"id": id, "description": "Do it", "tool": tool, "arguments": arguments});
        match random.random_range(0..6) {
            0 => step["tool"] = Value::Null,
            1 => step["depends_on"] = json!([random.random_range(1..=3)]),
            2 if id > 1 => step["arguments"] = json!({"expression": "{{step.1}} * 2"}),
            _ => {}
        }
        step
    };
    plans((1..=3).map(step).collect())
}

fn reply(asked: &Asked, random: &mut StdRng) -> Script {
    let has_tools = !asked.tools().is_empty();
    let script = match (random.random_range(0..40), asked.schema_name()) {
        (0, _) => Script::error(*[400, 422, 500, 503].choose(random).unwrap(), "no"),
        (1, _) => says("Half a").cut_off(),
        (2, _) => says(""),
        (3, _) => says("Cut").then_calls([call(random)]).finishing("length"),
        (_, Some("memory")) => notes("They asked questions.", &[]),
        (_, Some(_)) => reviews(["pass", "revise"].choose(random).unwrap(), "Again"),
        (4..18, _) if has_tools => calls_all((0..random.random_range(1..5)).map(|_| call(random)).collect::<Vec<_>>()),
        (18..23, _) if asked.is_planner() => plan(random),
        _ => says("That is the answer."),
    };
    script.paced(Duration::from_millis(random.random_range(0..3)))
}

#[tokio::test]
async fn no_run_hangs_whatever_the_model_replies() {
    let runs: usize = std::env::var("ERRAND_SOAK_RUNS").map_or(160, |runs| runs.parse().unwrap());
    let requests = AtomicU64::new(0);
    let model = Provider::answering(move |asked| {
        let mut seed = DefaultHasher::new();
        requests.fetch_add(1, Relaxed).hash(&mut seed);
        reply(asked, &mut StdRng::seed_from_u64(seed.finish()))
    })
    .await;
    let services = Mock::saying("{}").await;
    let point_at_mock = |setup: Setup, service: &str| setup.env(&format!("{service}_BASE_URL"), &services.url);
    let app = SERVICES.into_iter().fold(Setup::new(&model).await, point_at_mock).start().await;

    let run = async |n: usize| {
        let (conversation, mode) = (n % runs.div_ceil(RUNS_PER_CONVERSATION), ["plan", "plan", "react"][n % 3]);
        let fields =
            json!({"user_input": format!("question {n}"), "conversation_id": format!("c{conversation}"), "mode": mode});
        let mut events = app.stream(fields).await;
        if n.is_multiple_of(23) {
            let started = events.until("run_started").await;
            app.post(&format!("{}/cancel", run_path(&started)), json!({})).await.expect(200);
        }
        // A stream has heartbeats, so only a limit on the whole of it notices a hang.
        tokio::time::timeout(PATIENCE * 2, events.finish()).await.unwrap_or_else(|_| panic!("run {n} hangs"))
    };
    let mut counts = BTreeMap::<String, usize>::new();
    for run in stream::iter(0..runs).map(run).buffer_unordered(24).collect::<Vec<_>>().await {
        let calls = run["tool_calls"].as_array().unwrap();
        assert!(calls.iter().all(|call| call["output"].is_string()), "a call has no result: {run}");
        for name in calls.iter().map(|call| &call["tool"]).chain([&run["status"]]) {
            *counts.entry(name.as_str().unwrap().into()).or_default() += 1;
        }
    }
    println!("{runs} runs, {} model calls: {counts:?}", model.seen().len());
    assert!(
        DEFAULT_TOOLS.iter().all(|tool| counts.contains_key(*tool)) && counts["completed"] > runs / 2,
        "{counts:?}"
    );
    assert!(!app.log().contains("panicked"));
    app.get("/readyz").await.expect(200);
}
