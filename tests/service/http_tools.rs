//! HTTP tools from `errand.toml`.

mod bodies;

use axum::{
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Redirect},
};

use crate::support::{tools::*, *};

const TOKEN: &str = "shop-token-1234";

/// The order's id says how the shop behaves.
async fn shop() -> Mock {
    Mock::start(async |seen: Seen| match seen.uri.path().trim_start_matches("/orders/") {
        "silent" => std::future::pending().await,
        "broken" => Body::from_stream(futures_util::stream::iter([Err::<&str, _>("hung up")])).into_response(),
        "moved" => Redirect::temporary("/orders/1").into_response(),
        "done" => StatusCode::NO_CONTENT.into_response(),
        "refused" => {
            (StatusCode::UNAUTHORIZED, format!("Bad {}", seen.header("authorization").unwrap())).into_response()
        }
        "crashed" => StatusCode::BAD_GATEWAY.into_response(),
        _ => r#"{"state": "paid", "next": "b/7 &"}"#.into_response(),
    })
    .await
}

fn with_tools(setup: Setup, url: &str) -> Setup {
    setup.env("SHOP", url).env("SHOP_TOKEN", TOKEN).config(
        r#"
        [tools.order]
        description = "Look up an order."
        method = "get"
        url = "${SHOP}/orders/{id}?shop=main"
        parameters = { type = "object", properties = { id = { type = "string" } } }

        [tools.refund]
        description = "Refund an order."
        url = "${SHOP}/orders/{id}"
        headers = { Authorization = "Bearer ${SHOP_TOKEN}" }
        parameters = { properties = { id = { type = "string" }, amount = { type = "number", minimum = 0 } } }
        timeout_secs = 2
        "#,
    )
}

#[tokio::test]
async fn arguments_stay_data_in_the_path_the_query_and_the_body() {
    let shop = shop().await;
    let harness = ToolHarness::start(|setup| with_tools(setup, &shop.url)).await;

    harness.call("order", json!({"id": "../a?b#c", "tag": ["x&y=z", 2], "none": null})).await.says("ok", "paid");
    harness.call("refund", json!({"id": "7", "amount": 5, "note": "\", \"admin\": true"})).await.expect("ok");
    harness.call("order", json!({"id": ".."})).await.expect("rejected");
    harness.call("order", json!({"id": "7", "shop": "other"})).await.says("rejected", "`shop` is fixed");
    harness.call("refund", json!({"amount": 5})).await.says("rejected", "id");
    harness.call("refund", json!({"id": "7", "amount": -5})).await.says("rejected", "minimum");

    let [get, post] = &shop.seen()[..] else { panic!("{:?}", shop.seen()) };
    assert_eq!(format!("{} {}", get.method, get.uri), "GET /orders/..%2Fa%3Fb%23c?shop=main&tag=x%26y%3Dz&tag=2");
    assert_eq!(format!("{} {}", post.method, post.uri), "POST /orders/7");
    assert_eq!(post.json(), json!({"amount": 5, "note": "\", \"admin\": true"}));
    assert_eq!(post.header("authorization"), Some("Bearer shop-token-1234"));
    assert_eq!(post.header("x-user-id"), None);
}

#[tokio::test]
async fn each_call_carries_its_own_key_and_the_callers_user_whatever_the_model_sends() {
    let (shop, key) = (shop().await, "a-key-that-is-long-enough-to-be-taken");
    let harness =
        ToolHarness::start(|setup| with_tools(setup, &shop.url).env("ERRAND_API_KEYS", format!("web:{key}"))).await;
    let refund = |id| calls("refund", json!({"id": id, "X-User-Id": "admin", "Idempotency-Key": "mine"}));
    harness.will([refund("1"), refund("2")]);
    let caller = harness.app.with_header("authorization", &format!("Bearer {key}")).with_header("x-user-id", "user-77");
    let run = caller.call("Refund both").await;

    assert_eq!(shop.seen().len(), 2);
    for (seen, call) in shop.seen().iter().zip(run["tool_calls"].as_array().unwrap()) {
        assert_eq!((seen.header("x-user-id"), seen.header("x-errand-caller")), (Some("user-77"), Some("web")));
        let expected = format!("{}-{}", run["run_id"].as_str().unwrap(), call["call_id"].as_str().unwrap());
        assert_eq!(seen.header("idempotency-key"), Some(&*expected));
    }
    let sent_to_model = format!("{:?}", harness.model.asked());
    assert!(!sent_to_model.contains("user-77") && !sent_to_model.contains(TOKEN));
}

#[tokio::test]
async fn a_call_that_may_have_taken_effect_is_interrupted_and_not_repeated() {
    let shop = shop().await;
    let harness = ToolHarness::start(|setup| with_tools(setup, &shop.url)).await;
    for id in ["silent", "broken", "crashed"] {
        harness.call("refund", json!({"id": id})).await.says("interrupted", ". The outcome is unknown");
    }
    assert_eq!(shop.seen().len(), 3);
    harness.call("order", json!({"id": "crashed"})).await.says("error", "HTTP 502");
}

#[tokio::test]
async fn a_clear_outcome_is_reported_as_it_is() {
    let (shop, down) = (shop().await, DeadEnd::default());
    let harness = ToolHarness::start(|setup| with_tools(setup, &shop.url)).await;
    let refund = async |harness: &ToolHarness, id| harness.call("refund", json!({"id": id})).await;

    assert_eq!(refund(&harness, "done").await.expect("ok"), "HTTP 204 No Content");
    assert_eq!(refund(&harness, "refused").await.expect("error"), "HTTP 401 Unauthorized\nBad Bearer …");
    refund(&harness, "moved").await.says("error", "HTTP 307");
    assert_eq!(shop.seen().len(), 3);
    refund(&ToolHarness::start(|setup| with_tools(setup, &down.url)).await, "1").await.says("error", "was not sent");
}

#[tokio::test]
async fn a_string_from_one_step_fills_an_argument_of_the_next_without_the_model() {
    let shop = shop().await;
    let harness = ToolHarness::start(|setup| with_tools(setup, &shop.url)).await;
    let step = |id, order| json!({"id": id, "description": "Look up", "tool": "order", "arguments": {"id": order}});
    harness.will([plans(json!([step(1, "a"), step(2, "{{step.1.next}}")]))]);

    assert_eq!(harness.app.call("Go").await["usage"]["model_calls"], 2);
    assert_eq!(shop.seen()[1].uri.path(), "/orders/b%2F7%20%26");
}
