//! `crypto_price`: a coin's price from Binance, or else from Coinbase.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::service::{Service, unavailable};
use crate::{
    config::ToolSettings,
    net::HttpClient,
    tools::{About, Output, Tool, ToolContext, ToolError, outbound::time_share},
};

const TIMEOUT: Duration = Duration::from_secs(8);
/// Binance goes on serving the last trade of a pair that it has halted or delisted.
const MAX_AGE: Duration = Duration::from_hours(1);

/// Names that models send in place of tickers.
const TICKERS: &[(&str, &str)] = &[
    ("AVALANCHE", "AVAX"),
    ("BINANCECOIN", "BNB"),
    ("BITCOIN", "BTC"),
    ("BITCOINCASH", "BCH"),
    ("CARDANO", "ADA"),
    ("CHAINLINK", "LINK"),
    ("DOGECOIN", "DOGE"),
    ("DOLLAR", "USD"),
    ("ETHER", "ETH"),
    ("ETHEREUM", "ETH"),
    ("ETHEREUMCLASSIC", "ETC"),
    ("EURO", "EUR"),
    ("LITECOIN", "LTC"),
    ("MONERO", "XMR"),
    ("POLKADOT", "DOT"),
    ("RIPPLE", "XRP"),
    ("SHIBAINU", "SHIB"),
    ("SOLANA", "SOL"),
    ("STELLAR", "XLM"),
    ("TETHER", "USDT"),
    ("TRON", "TRX"),
];

pub(super) struct CryptoPrice {
    binance: Service,
    coinbase: Service,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PriceArgs {
    symbol: String,
    currency: Option<String>,
}

struct Pair {
    coin: String,
    currency: String,
}

#[derive(Serialize)]
struct Quote<'a> {
    symbol: &'a str,
    price: Box<RawValue>,
    currency: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    change_24h_percent: Option<Box<RawValue>>,
    source: &'static str,
}

/// `None` if the exchange does not trade the pair.
type Listing<'a> = Result<Option<Quote<'a>>, ToolError>;

impl Tool for CryptoPrice {
    type Args = PriceArgs;

    fn about(&self) -> About {
        let description = "Current price of a coin such as BTC, by default in USD. JSON: price, currency.";
        About::read_only("crypto_price", description)
    }

    async fn call(&self, cx: &ToolContext<'_>, args: PriceArgs) -> Result<Output, ToolError> {
        let pair = Pair::read(&args.symbol, args.currency.as_deref())
            .ok_or_else(|| ToolError::Rejected("Give one ticker such as BTC, and a currency such as EUR.".into()))?;
        let quote = match self.binance(&pair, time_share(cx.deadline, 2, TIMEOUT)).await {
            Ok(Some(quote)) => quote,
            first => match (first, self.coinbase(&pair, time_share(cx.deadline, 1, TIMEOUT)).await) {
                (_, Ok(Some(quote))) => quote,
                (first, Err(second)) => return Err(unavailable("The price", first.err().into_iter().chain([second]))),
                (first, Ok(None)) => {
                    let unasked = first.err().map(|failure| format!(" It may be listed elsewhere, but {failure}"));
                    let Pair { coin, currency } = &pair;
                    let text = format!("No price was found for {coin} in {currency}: it is unknown, or not traded.");
                    return Ok((text + &unasked.unwrap_or_default()).into());
                }
            },
        };
        Ok(serde_json::to_string(&quote).expect("a quote is plain data").into())
    }
}

impl CryptoPrice {
    pub fn new(settings: &ToolSettings, client: &HttpClient) -> Self {
        Self {
            binance: Service::new("Binance", &settings.binance_url, client),
            coinbase: Service::new("Coinbase", &settings.coinbase_url, client),
        }
    }

    async fn binance<'a>(&self, Pair { coin, currency }: &'a Pair, timeout: Duration) -> Listing<'a> {
        let service = &self.binance;
        // Binance trades against Tether, not dollars.
        let currency = if currency == "USD" { "USDT" } else { currency };
        let query = json!({ "symbol": format!("{coin}{currency}") });
        let reply = service.get("/api/v3/ticker/24hr", &query, timeout).await?;
        let ticker: Value = match reply.status.as_u16() {
            400 => return Ok(None),
            // Calling on through a rate limit gets the address banned.
            418 | 429 => return Err(service.pause(Duration::from_mins(2), "too many requests")),
            451 => return Err(service.pause(Duration::from_hours(6), "it does not serve this region")),
            _ => service.json(&reply)?,
        };
        let oldest = (Timestamp::now() - MAX_AGE).as_millisecond();
        if ticker["closeTime"].as_i64().is_some_and(|closed| closed < oldest) {
            return Ok(None);
        }
        let change_24h_percent = decimal(&ticker["priceChangePercent"]);
        let price = price(service, &ticker["lastPrice"])?;
        Ok(price.map(|price| Quote { symbol: coin, price, currency, change_24h_percent, source: "Binance" }))
    }

    async fn coinbase<'a>(&self, Pair { coin, currency }: &'a Pair, timeout: Duration) -> Listing<'a> {
        let service = &self.coinbase;
        let reply = service.get(&format!("/v2/prices/{coin}-{currency}/spot"), &json!({}), timeout).await?;
        if matches!(reply.status.as_u16(), 400 | 404) {
            return Ok(None);
        }
        let price = price(service, &service.json::<Value>(&reply)?["data"]["amount"])?;
        Ok(price.map(|price| Quote { symbol: coin, price, currency, change_24h_percent: None, source: "Coinbase" }))
    }
}

impl Pair {
    /// Takes `btc`, `Bitcoin`, `BTC/EUR`, `BTC-EUR` and `BTCUSDT`. A `currency` outranks the one in `symbol`.
    fn read(symbol: &str, currency: Option<&str>) -> Option<Self> {
        let symbol = symbol.trim().trim_start_matches('$').to_uppercase();
        let joined = || {
            let split = |quote| Some((symbol.strip_suffix(quote).filter(|coin| coin.len() >= 3)?, quote));
            ["USDT", "USDC", "USD", "EUR"].into_iter().find_map(split)
        };
        let (coin, quote) = symbol.split_once(['/', '-', '_']).or_else(joined).unwrap_or((&symbol, "USD"));
        Some(Self {
            coin: ticker(coin)?,
            currency: ticker(currency.filter(|given| !given.is_empty()).unwrap_or(quote))?,
        })
    }
}

fn ticker(name: &str) -> Option<String> {
    let name = name.replace(' ', "").to_uppercase();
    let ticker = TICKERS.iter().find(|(known, _)| *known == name).map_or(&*name, |(_, ticker)| ticker);
    ((1..=20).contains(&ticker.len()) && ticker.bytes().all(|c| c.is_ascii_alphanumeric())).then(|| ticker.to_owned())
}

/// A pair that is no longer traded has a price of 0.
fn price(service: &Service, field: &Value) -> Result<Option<Box<RawValue>>, ToolError> {
    let price = decimal(field).ok_or_else(|| service.failed("its reply held no price"))?;
    Ok((price.get() != "0").then_some(price))
}

/// A JSON number with the exchange's own digits: as a float, a small coin's price would be shown as `8.12e-6`.
fn decimal(field: &Value) -> Option<Box<RawValue>> {
    let text = field.as_str().filter(|text| text.bytes().all(|c| c.is_ascii_digit() || b"-.".contains(&c)))?;
    let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    RawValue::from_string(text.into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_is_read_as_models_write_it() {
        let read = |symbol, currency| Pair::read(symbol, currency).map(|pair| pair.coin + " " + &pair.currency);
        for (symbol, currency, pair) in [
            (" btc", None, "BTC USD"),
            ("Bitcoin Cash", Some("euro"), "BCH EUR"),
            ("ETH/EUR", None, "ETH EUR"),
            ("ethusdt", None, "ETH USDT"),
            ("BTC-USD", Some("inr"), "BTC INR"),
            ("USDT", None, "USDT USD"),
            ("FDUSD", Some(""), "FDUSD USD"),
        ] {
            assert_eq!(read(symbol, currency).as_deref(), Some(pair));
        }
        for symbol in ["", "../x", "BTC,ETH", "BTC?a=1"] {
            assert_eq!(read(symbol, None), None, "{symbol}");
        }
    }

    #[test]
    fn a_price_keeps_its_digits() {
        for (sent, shown) in
            [("0.00000812", "0.00000812"), ("3100.00000000", "3100"), ("100", "100"), ("-0.790", "-0.79")]
        {
            assert_eq!(decimal(&sent.into()).unwrap().get(), shown);
        }
    }
}
