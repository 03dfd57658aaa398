//! The ids of the request and the run that a task works for, which are added to each of its log lines. A `tracing`
//! span could carry them, but is entered and left on every poll.

use std::{cell::RefCell, sync::Arc};

use crate::domain::RunId;

tokio::task_local! {
    static CURRENT: RefCell<LogIds>;
}

#[derive(Clone, Default)]
pub struct LogIds {
    pub request: Option<Arc<str>>,
    pub run: Option<RunId>,
}

impl LogIds {
    pub fn current() -> Self {
        CURRENT.try_with(|ids| ids.borrow().clone()).unwrap_or_default()
    }

    pub fn scope<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(RefCell::new(self), future)
    }

    /// Adds `run` to the task's later log lines.
    pub(super) fn note_run(run: RunId) {
        CURRENT.try_with(|ids| ids.borrow_mut().run = Some(run)).ok();
    }
}
