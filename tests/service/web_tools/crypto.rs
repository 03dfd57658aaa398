use super::*;

pub fn exchanges(seen: &Seen) -> Response {
    let traded = |price, hours_ago: i64| {
        let close_time = jiff::Timestamp::now().as_millisecond() - hours_ago * 3_600_000;
        reply(200, json!({"lastPrice": price, "priceChangePercent": "-0.790", "closeTime": close_time}))
    };
    let ticker = |price| traded(price, 0);
    match (seen.uri.path(), &*parameter(seen, "symbol")) {
        (_, "BTCUSDT") => ticker("97000.50000000"),
        (_, "SHIBUSDT") => ticker("0.00000812"),
        (_, "OLDUSDT") => ticker("0.00000000"),
        (_, "XMRUSDT") => traded("118.70000000", 25_000),
        (_, "NOPEUSDT") => traded("1.00000000", 3),
        (_, "ETHUSDT") => reply(451, json!({"code": 0, "msg": "Service unavailable from a restricted location"})),
        (_, "SOLUSDT") => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "600")]).into_response(),
        ("/api/v3/ticker/24hr", _) => reply(400, json!({"code": -1121, "msg": "Invalid symbol."})),
        ("/v2/prices/NOPE-USD/spot" | "/v2/prices/OLD-USD/spot", _) => reply(404, "Not found"),
        ("/v2/prices/SOL-USD/spot", _) => reply(503, "<html>Down</html>"),
        _ => reply(200, json!({"data": {"amount": "3119.875"}})),
    }
}

async fn started() -> (Mock, ToolHarness) {
    let mock = serving(exchanges).await;
    let harness = ToolHarness::start(|setup| services_at(setup, &mock.url)).await;
    (mock, harness)
}

async fn price(harness: &ToolHarness, symbol: &str) -> Called {
    harness.call("crypto_price", json!({"symbol": symbol})).await
}

#[tokio::test]
async fn a_price_keeps_its_digits_and_names_its_currency() {
    let (_mock, harness) = started().await;
    assert_eq!(
        price(&harness, "Shiba Inu").await.expect("ok"),
        r#"{"symbol":"SHIB","price":0.00000812,"currency":"USDT","change_24h_percent":-0.79,"source":"Binance"}"#
    );
    assert_eq!(
        harness.call("crypto_price", json!({"symbol": "btc", "currency": "inr"})).await.expect("ok"),
        r#"{"symbol":"BTC","price":3119.875,"currency":"INR","source":"Coinbase"}"#
    );
    price(&harness, "OLD").await.says("ok", "No price was found");
}

#[tokio::test]
async fn the_last_trade_of_a_delisted_pair_is_not_its_price() {
    let (_mock, harness) = started().await;
    price(&harness, "XMR").await.says("ok", r#""price":3119.875,"currency":"USD","source":"Coinbase""#);
    price(&harness, "NOPE").await.says("ok", "No price was found");
}

#[tokio::test]
async fn binance_is_not_asked_again_once_it_refuses_the_region_or_the_rate() {
    for (symbol, status, words) in [("ETH", "ok", "Coinbase"), ("SOL", "error", "unavailable")] {
        let (mock, harness) = started().await;
        price(&harness, symbol).await.says(status, words);
        price(&harness, "BTC").await.says("ok", "Coinbase");
        assert_eq!(paths(&mock).iter().filter(|path| path.starts_with("/api/v3")).count(), 1);
    }
}
