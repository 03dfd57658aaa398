//! Usage waits in memory for the next group commit, so that counting it costs no commit of its own.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use crate::{
    domain::Usage,
    store::{
        conversations::usage,
        db::{Result, Session, each, row},
    },
};

/// A dimension, a name in it, and a day.
type RowKey = (&'static str, String, i64);
/// What is to be added to each row: a number of runs, and usage.
type Additions = BTreeMap<RowKey, (i64, Usage)>;

pub struct UnwrittenUsage {
    writer: i64,
    batches: Mutex<Batches>,
}

#[derive(Default)]
struct Batches {
    open: Additions,
    /// Those that have been sent, and are not known to be committed. They never change, so a repeat can be recognised.
    sealed: Vec<Arc<Additions>>,
    /// How many came before the sealed ones.
    committed: usize,
}

impl Default for UnwrittenUsage {
    fn default() -> Self {
        Self { writer: rand::random_range(1..i64::MAX), batches: Mutex::default() }
    }
}

impl UnwrittenUsage {
    fn batches(&self) -> MutexGuard<'_, Batches> {
        self.batches.lock().expect("never poisoned")
    }

    pub fn add(&self, additions: impl IntoIterator<Item = (RowKey, i64, Usage)>) {
        let open = &mut self.batches().open;
        for (key, runs, usage) in additions {
            let total = open.entry(key).or_default();
            total.0 += runs;
            total.1 += usage;
        }
    }

    pub fn is_empty(&self) -> bool {
        let batches = self.batches();
        batches.open.is_empty() && batches.sealed.is_empty()
    }

    /// Writes all that is unwritten. Until [`confirm`](Self::confirm) is called, the next call writes it again.
    pub async fn write(&self, tx: &mut Session) -> Result<()> {
        let (sealed, first) = {
            let Batches { open, sealed, committed } = &mut *self.batches();
            sealed.extend((!open.is_empty()).then(|| Arc::new(std::mem::take(open))));
            (sealed.clone(), *committed)
        };
        // SQLite has one writer at a time, and never leaves it unknown whether a commit went through.
        let writer = tx.dialect(0, self.writer);
        for (additions, batch) in sealed.iter().zip(first..) {
            let add = format!(
                "INSERT INTO ledger AS c (dimension, name, day, writer, batch, runs, {}) {{rows}}
                 ON CONFLICT (dimension, name, day, writer) DO UPDATE
                 SET batch = excluded.batch, runs = c.runs + excluded.runs, {}
                 WHERE c.writer = 0 OR c.batch < excluded.batch",
                usage::COLUMNS,
                usage::ADD.replace("v.", "excluded."),
            );
            let rows = additions.iter().map(|((dimension, name, day), (runs, used))| {
                let [calls, input, output, cached, cost] = usage::params(used);
                row![*dimension, &**name, *day, writer, batch, *runs, calls, input, output, cached, cost]
            });
            each(&add, rows).run(tx).await?;
        }
        Ok(())
    }

    /// The transaction of the latest [`write`](Self::write) has been committed.
    pub fn confirm(&self) {
        let mut batches = self.batches();
        batches.committed += std::mem::take(&mut batches.sealed).len();
    }
}
