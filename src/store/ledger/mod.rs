//! The usage ledger: daily totals of every request to a provider, by owner, agent and model. It holds no content,
//! and outlasts the conversations that it counts.

mod report;
mod write;

use jiff::Timestamp;
use metrics::counter;
pub use report::{UsageGroup, UsageTotal};
pub(super) use write::UnwrittenUsage;

use super::{
    Store,
    conversations::usage::{self, UsageRow},
    db::{Result, sql},
};
use crate::domain::{Owner, Usage};

/// In place of an owner, for what belongs to none, such as embedding a collection.
const SERVICE: &str = "(service)";
const ERASED: &str = "(erased)";
const SECONDS_A_DAY: i64 = 86_400;

/// One request to a provider.
pub struct LedgerEntry<'a> {
    pub owner: Option<&'a Owner>,
    /// For work outside a run, a word in brackets, such as `(summaries)`.
    pub agent: &'a str,
    pub provider: &'a str,
    pub model: &'a str,
    pub usage: Usage,
    /// Whether it is a run's first request, and whether it gave a run its first reply from this model.
    pub counts_run: bool,
    pub counts_run_for_model: bool,
}

impl<'a> LedgerEntry<'a> {
    pub fn new(owner: Option<&'a Owner>, agent: &'a str, provider: &'a str, model: &'a str, usage: Usage) -> Self {
        Self { owner, agent, provider, model, usage, counts_run: false, counts_run_for_model: false }
    }
}

impl Store {
    /// It is written with this process's next commit, so a run's events are never stored ahead of their usage.
    pub fn record_usage(&self, entry: LedgerEntry) {
        let (day, usage) = (day_of(Timestamp::now()), entry.usage);
        let owner = entry.owner.map_or_else(|| SERVICE.into(), Owner::to_string);
        self.writer.usage.add([
            (("owner", owner, day), entry.counts_run.into(), usage),
            (("agent", entry.agent.into(), day), entry.counts_run.into(), usage),
            (("model", format!("{}/{}", entry.provider, entry.model), day), entry.counts_run_for_model.into(), usage),
        ]);
        count_in_metrics(entry.provider, usage);
    }

    /// Takes the owner's name out of the ledger. The totals stay.
    pub(super) async fn anonymize_usage(&self, owner: &Owner) -> Result<()> {
        self.flush_usage().await?;
        let mut tx = self.begin().await?;
        let take = format!(
            "DELETE FROM ledger WHERE dimension = 'owner' AND name = $1 RETURNING day, runs, {}",
            usage::COLUMNS
        );
        let (rows, erased): (Vec<DayRow>, _) =
            (sql(take).bind(owner.to_string()).all(&mut tx).await?, UnwrittenUsage::default());
        erased.add(rows.into_iter().map(|row| (("owner", ERASED.into(), row.day), row.runs, row.usage)));
        erased.write(&mut tx).await?;
        tx.commit().await
    }
}

#[derive(sqlx::FromRow)]
struct DayRow {
    day: i64,
    runs: i64,
    #[sqlx(flatten, try_from = "UsageRow")]
    usage: Usage,
}

fn day_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(SECONDS_A_DAY)
}

fn count_in_metrics(provider: &str, usage: Usage) {
    let Usage { model_calls, input_tokens, output_tokens, cached_tokens, cost_usd } = usage;
    let provider = std::sync::Arc::<str>::from(provider);
    counter!("errand_model_calls_total", "provider" => provider.clone()).increment(model_calls);
    for (kind, tokens) in [("input", input_tokens), ("output", output_tokens), ("cached", cached_tokens)] {
        counter!("errand_tokens_total", "provider" => provider.clone(), "kind" => kind).increment(tokens);
    }
    let microdollars = (cost_usd.unwrap_or_default() * 1e6).round() as u64;
    counter!("errand_cost_microdollars_total", "provider" => provider).increment(microdollars);
}
