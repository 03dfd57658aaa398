//! Decodes a run's stored events, of any format that has been released.

use serde_json::Value;

use super::format_1;
use crate::{
    domain::{EVENT_FORMAT, Event, RunId},
    store::db::{Result, Session, StoreError, from_json, sql},
};

/// A run's events as far as they can be read.
#[derive(Default)]
pub(super) struct Log {
    pub events: Vec<Event>,
    /// Why the rest cannot.
    pub problem: Option<StoreError>,
}

impl Log {
    /// From `seq` on, which is where an earlier read ended.
    pub async fn read(db: &mut Session, run: RunId, seq: usize) -> Result<Self> {
        let select = sql("SELECT event_format, body FROM events WHERE run = $1 AND seq >= $2 ORDER BY seq");
        let mut log = Self::default();
        for (format, body) in select.bind(run).bind(seq).all::<(i64, String)>(db).await? {
            log.push(format, &body);
        }
        Ok(log)
    }

    /// Adds the next row.
    pub fn push(&mut self, format: i64, body: &str) {
        if self.problem.is_none() {
            match decode(format, body) {
                Ok(mut events) => self.events.append(&mut events),
                Err(problem) => self.problem = Some(problem),
            }
        }
    }
}

fn decode(format: i64, body: &str) -> Result<Vec<Event>> {
    match format {
        EVENT_FORMAT => from_json(body),
        1 => {
            let events = from_json::<Vec<Value>>(body)?.into_iter().map(format_1::convert);
            events.collect::<Result<_, _>>().map_err(|error| StoreError::Unreadable(error.to_string()))
        }
        newer => Err(StoreError::Unreadable(format!("its events have format {newer}"))),
    }
}
