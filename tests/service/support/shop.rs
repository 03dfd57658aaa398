//! A service with a tool that has a side effect, for tests that count how often it ran.

use std::ops::Deref;

use serde_json::{Value, json};

use super::{Gate, Mock, Script, calls};

pub struct Shop {
    server: Mock,
    /// Open unless the shop was started `stalling`.
    pub gate: Gate,
}

impl Shop {
    pub async fn open() -> Self {
        let shop = Self::stalling().await;
        shop.gate.open();
        shop
    }

    pub async fn stalling() -> Self {
        let gate = Gate::default();
        let held = gate.clone();
        let server = Mock::start(move |_| {
            let held = held.clone();
            async move {
                held.pass().await;
                "refunded"
            }
        });
        Self { server: server.await, gate }
    }

    /// The `errand.toml` table for the tool `refund`, with `extra` lines.
    pub fn tool(&self, extra: &str) -> String {
        let properties = r#"{ order = { type = "string" }, note = { type = "string" } }"#;
        let parameters = format!(r#"{{ type = "object", required = ["order"], properties = {properties} }}"#);
        format!(
            "[tools.refund]\ndescription = 'Refund.'\nmethod = 'POST'\nurl = '{}/'\nparameters = {parameters}\n{extra}",
            self.url
        )
    }

    /// How many refunds `run` has caused.
    pub fn refunds_by(&self, run: &Value) -> usize {
        let id = run["run_id"].as_str().unwrap();
        self.seen().iter().filter(|seen| seen.header("idempotency-key").unwrap().contains(id)).count()
    }
}

impl Deref for Shop {
    type Target = Mock;

    fn deref(&self) -> &Mock {
        &self.server
    }
}

pub fn refunds(order: &str) -> Script {
    calls("refund", json!({"order": order}))
}
