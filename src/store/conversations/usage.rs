//! A conversation's running total of model usage.

use crate::{domain::Usage, store::db::Param};

pub(in crate::store) const COLUMNS: &str = "model_calls, input_tokens, output_tokens, cached_tokens, cost_nano_usd";

/// Assignments that add the [`COLUMNS`] of `v` to those of `c`.
pub(in crate::store) const ADD: &str = "model_calls = c.model_calls + v.model_calls,
    input_tokens = c.input_tokens + v.input_tokens,
    output_tokens = c.output_tokens + v.output_tokens,
    cached_tokens = c.cached_tokens + v.cached_tokens,
    cost_nano_usd = coalesce(c.cost_nano_usd + v.cost_nano_usd, c.cost_nano_usd, v.cost_nano_usd)";

/// The counts come from other people's servers, and a sum that overflowed would keep a run from finishing.
const MOST_AT_ONCE: u64 = 1 << 42;

/// Values for [`COLUMNS`].
pub(in crate::store) fn params(usage: &Usage) -> [Param<'static>; 5] {
    let counts = [usage.model_calls, usage.input_tokens, usage.output_tokens, usage.cached_tokens];
    let [calls, input, output, cached] = counts.map(Some);
    let cost = usage.cost_usd.map(|usd| (usd * 1e9).round() as u64);
    [calls, input, output, cached, cost].map(|count| Param::Int(count.map(|count| count.min(MOST_AT_ONCE) as i64)))
}

#[derive(sqlx::FromRow)]
pub(in crate::store) struct UsageRow {
    model_calls: i64,
    input_tokens: i64,
    output_tokens: i64,
    cached_tokens: i64,
    cost_nano_usd: Option<i64>,
}

impl From<UsageRow> for Usage {
    fn from(row: UsageRow) -> Self {
        Self {
            model_calls: row.model_calls as u64,
            input_tokens: row.input_tokens as u64,
            output_tokens: row.output_tokens as u64,
            cached_tokens: row.cached_tokens as u64,
            cost_usd: row.cost_nano_usd.map(|nanos| nanos as f64 / 1e9),
        }
    }
}
