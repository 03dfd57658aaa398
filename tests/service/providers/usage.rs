//! How often a failing provider is asked, and what failed and abandoned calls are said to have spent.

use std::{future::ready, sync::Mutex};

use ::errand::{
    domain::{RequestOutcome, Usage},
    llm::{Listener, Model},
};
use axum::response::IntoResponse;

use super::{always, hello, library_chain, outage};
use crate::support::*;

#[derive(Default)]
struct Tally(Mutex<(Usage, String)>);

impl Listener for Tally {
    fn request_ended(&self, _: &[u8], outcome: &RequestOutcome) {
        self.0.lock().unwrap().0 += outcome.usage;
    }

    fn text(&self, piece: &str) {
        self.0.lock().unwrap().1 += piece;
    }
}

impl Tally {
    fn usage(&self) -> Usage {
        self.0.lock().unwrap().0
    }
}

#[tokio::test]
async fn the_only_provider_is_asked_three_times_and_each_request_counts() {
    let failures = [
        (Script::error(500, "Oops"), false),
        (Script::error(422, "Odd"), false),
        (says(""), true),
        (says("Half of ").cut_off(), true),
        (says("Half of ").finishing("abort"), true),
    ];
    let check = async |(script, is_billed): (Script, bool)| {
        let (model, tally) = (always(script).await, Tally::default());
        library_chain(&model).complete(&hello(), &tally).await.unwrap_err();
        assert_eq!((model.seen().len(), tally.usage().model_calls), (3, 3));
        assert_eq!((tally.usage().input_tokens > 0, tally.usage().output_tokens > 0), (is_billed, is_billed));
    };
    futures_util::future::join_all(failures.map(check)).await;
}

#[tokio::test]
async fn waiting_for_an_overloaded_provider_does_not_start_its_retries_anew() {
    let busy = Mock::start(|_| ready(([("retry-after-ms", "1001")], Script::error(503, "Busy")).into_response())).await;
    let errand = Setup::bare().await.provider("OPENAI", &busy).start().await;

    assert_eq!(outage(&errand, "Hello").await["attempts"][0]["kind"], "server_error");
    assert_eq!(busy.seen().len(), 3);
}

#[tokio::test]
async fn the_reports_add_up_to_the_replys_usage() {
    let model = Provider::scripted([Script::error(500, "Oops"), says("Half of ").cut_off(), says("All.")]).await;
    let tally = Tally::default();

    let reply = library_chain(&model).complete(&hello(), &tally).await.unwrap();

    assert_eq!(reply.usage, tally.usage());
    assert_eq!((reply.usage.model_calls, reply.usage.output_tokens), (3, 2 + 10));
}

#[tokio::test]
async fn a_call_that_is_dropped_reports_an_estimate() {
    let model = always(says("Sixteen bytes.. ").then_waits(&Gate::default())).await;
    let (chain, prompt, tally) = (library_chain(&model), hello(), Tally::default());

    tokio::select! {
        _ = chain.complete(&prompt, &tally) => panic!("the reply has no end"),
        () = eventually("the text comes", async || tally.0.lock().unwrap().1.contains("bytes").then_some(())) => {}
    }

    assert_eq!((tally.usage().model_calls, tally.usage().output_tokens), (1, 4));
    assert!(tally.usage().input_tokens > 0);
}

#[tokio::test]
async fn failed_and_cancelled_runs_show_what_they_spent() {
    let model = Provider::answering(|asked| match asked.last_user() {
        "Fail" => Script::error(500, "Oops"),
        _ => says("Sixteen bytes.. ").then_waits(&Gate::default()),
    })
    .await;
    let errand = Errand::with(&model).await;

    let failed = errand.stream("Fail").await.finish().await;
    let mut events = errand.stream("Go on").await;
    events.until_text("Sixteen bytes..").await;
    errand.post(&format!("{}/cancel", client::run_path(&events.seen[0])), json!({})).await.expect(200);
    let cancelled = events.finish().await;

    let spent = |run: &Value| json!([run["status"], run["usage"]["model_calls"], run["usage"]["output_tokens"]]);
    assert_eq!([spent(&failed), spent(&cancelled)], [json!(["failed", 3, 0]), json!(["cancelled", 1, 4])]);
}
