//! Reading the ledger.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{SECONDS_A_DAY, day_of};
use crate::{
    domain::{Owner, Usage},
    store::{
        Store,
        conversations::usage::{self, UsageRow},
        db::{Page, Result, sql},
    },
};

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UsageGroup {
    Owner,
    Agent,
    Model,
    #[default]
    Day,
}

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct UsageTotal {
    /// An owner, an agent, `provider/model`, or a date in UTC.
    pub key: String,
    /// Those that asked a model. For a model, those in which it replied.
    pub runs: i64,
    #[serde(flatten)]
    #[sqlx(flatten, try_from = "UsageRow")]
    pub usage: Usage,
}

fn sums() -> String {
    let sum = |column: &str| format!("CAST(sum({column}) AS BIGINT) AS {column}");
    ["runs"].into_iter().chain(usage::COLUMNS.split(", ")).map(sum).collect::<Vec<_>>().join(", ")
}

impl Store {
    /// In the order of their keys, over each day that reaches into the time from `since` to `until`.
    pub async fn usage(
        &self,
        group: UsageGroup,
        (since, until): (Option<Timestamp>, Option<Timestamp>),
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<UsageTotal, String>> {
        self.flush_usage().await?;
        let db = &mut self.read().await?;
        let date =
            db.dialect("date(day * 86400, 'unixepoch')", "to_char(DATE '1970-01-01' + CAST(day AS INT), 'YYYY-MM-DD')");
        let (dimension, key) = match group {
            UsageGroup::Owner => ("owner", "name"),
            UsageGroup::Agent => ("agent", "name"),
            UsageGroup::Model => ("model", "name"),
            UsageGroup::Day => ("agent", date),
        };
        let totals = sql(format!(
            "SELECT {key} AS key, {} FROM ledger WHERE dimension = '{dimension}' AND {key} > $1 AND day >= $2 AND day * 86400 < $3
             GROUP BY 1 ORDER BY 1 LIMIT $4",
            sums()
        ));
        let (first_day, end) = (since.map_or(0, day_of), until.map_or(i64::MAX, Timestamp::as_second));
        let totals = totals.bind(after.unwrap_or_default()).bind(first_day).bind(end).bind(limit + 1);
        Ok(Page::of(totals.all(db).await?, limit, |last: &UsageTotal| last.key.clone()))
    }

    /// What the owner has spent today in all processes, and how much of the day is left.
    pub async fn spent_today(&self, owner: &Owner) -> Result<(Usage, Duration)> {
        let now = Timestamp::now();
        let select =
            format!("SELECT {} FROM ledger WHERE dimension = 'owner' AND name = $1 AND day = $2", usage::COLUMNS);
        let rows: Vec<UsageRow> =
            sql(select).bind(owner.to_string()).bind(day_of(now)).all(&mut self.read().await?).await?;
        let mut spent = Usage::default();
        rows.into_iter().for_each(|row| spent += row.into());
        Ok((spent, Duration::from_secs(((day_of(now) + 1) * SECONDS_A_DAY - now.as_second()).unsigned_abs())))
    }
}
